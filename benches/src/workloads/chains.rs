//! Elementwise chains on two vectors, some ending in a reduction.

use roneo::{Graph, Var};

/// One chain.
#[derive(Clone, Copy)]
pub struct Chain {
    /// Its name.
    pub name: &'static str,
    /// What it does to each pair of elements.
    pub each: for<'t> fn(Var<'t, f32>, Var<'t, f32>) -> Var<'t, f32>,
    /// The op that then combines all elements, if any: `add` or `maximum`.
    pub reduction: Option<&'static str>,
}

/// Every chain.
pub const CHAINS: [Chain; 5] = [
    Chain { name: "polynomial", each: |a, b| ((a * 0.5 + b) * a - 2.0) * (a - b), reduction: None },
    Chain {
        name: "soft_threshold",
        each: |a, b| {
            let norm = (a * a + b * b).sqrt();
            norm.gt(0.5).select(a * (norm - 0.5), 0.0)
        },
        reduction: None,
    },
    Chain { name: "damped_wave", each: |a, b| (-a).exp() * (b * 6.0).sin(), reduction: None },
    Chain { name: "squared_distance", each: |a, b| (a - b) * (a - b), reduction: Some("add") },
    Chain { name: "largest_gap", each: |a, b| (a - b).abs(), reduction: Some("maximum") },
];

impl Chain {
    /// Its graph, from the vectors `a` and `b` to `y`.
    pub fn graph(&self, length: usize) -> roneo::Result<Graph> {
        roneo::trace(|t| {
            let each = (self.each)(t.input_array("a", &[length]), t.input_array("b", &[length]));
            let reduced = self.reduction.map(|op| if op == "add" { each.sum() } else { each.max() });
            t.output("y", reduced.unwrap_or(each));
        })
    }
}
