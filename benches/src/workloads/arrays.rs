//! Three of the kernels as a user would write them with arrays. Sums take another order, so the last bits differ.

use roneo::{Graph, Var};

use super::scalar::NETWORK;
use super::{WORKLOADS, Workload};

/// A scalar kernel on arrays.
#[derive(Clone, Copy)]
pub struct ArrayForm {
    /// The kernel that it agrees with.
    pub scalar: Workload,
    /// The kernel, from a vector to a vector.
    pub traced: for<'t> fn(Var<'t, f32>) -> Var<'t, f32>,
}

/// The kernels that have an array form.
pub const ARRAY_FORMS: [ArrayForm; 3] = [
    ArrayForm { scalar: WORKLOADS[3], traced: kalman_step },
    ArrayForm { scalar: WORKLOADS[4], traced: policy_network },
    ArrayForm { scalar: WORKLOADS[6], traced: shifted_dots },
];

impl ArrayForm {
    /// Its graph, from the vector `x` to the vector `y`.
    pub fn graph(&self) -> roneo::Result<Graph> {
        roneo::trace(|t| t.output("y", (self.traced)(t.input_array("x", &[self.scalar.inputs]))))
    }
}

fn kalman_step(x: Var<'_, f32>) -> Var<'_, f32> {
    let [f, p, h] = [0..144, 144..288, 288..324].map(|range| x.at(range).reshape(&[-1, 12]));
    let (mut state, mut p) = (f.matmul(x.at(324..336)), f.matmul(p).matmul(f.t()));
    for (row, z) in h.split::<3>().into_iter().zip(x.at(336..).split::<3>()) {
        let ph = p.matmul(row);
        let gain = ph * (1.0 / (row.dot(ph) + 5000.0));
        state += gain * (z - row.dot(state));
        p -= gain.outer(ph);
    }
    x.tracer().concatenate([state, p.ravel()], 0)
}

fn policy_network(x: Var<'_, f32>) -> Var<'_, f32> {
    NETWORK.iter().fold(x, |x, layer| {
        let (t, inputs) = (x.tracer(), layer[0].len() - 1);
        let weights: Vec<f32> = layer.iter().flat_map(|neuron| &neuron[..inputs]).copied().collect();
        let biases: Vec<f32> = layer.iter().map(|neuron| neuron[inputs]).collect();
        let sums = t.constant(weights).reshape(&[-1, inputs as isize]).matmul(x) + biases;
        if layer.len() > 4 { sums.maximum(0.0) } else { sums }
    })
}

fn shifted_dots(x: Var<'_, f32>) -> Var<'_, f32> {
    let (a, b) = (x.at(..200), x.at(200..));
    (1..10).fold(a.dot(b), |total, shift| total + (a + shift).dot(b)).ravel()
}
