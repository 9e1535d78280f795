//! Scalar graphs of any size, for the growth of compile time.

use roneo::Var;

/// How many inputs each takes.
pub const INPUTS: usize = 64;

/// One chain of about `ops` ops, each waiting for the last.
pub fn deep<'t>(x: &[Var<'t, f32>], ops: usize) -> Var<'t, f32> {
    (0..ops / 2).fold(x[0], |value, i| value * x[i % 61] + x[i % 59])
}

/// Independent terms that are all made before any is used, and a tree of sums: about `ops` ops.
pub fn wide<'t>(x: &[Var<'t, f32>], ops: usize) -> Var<'t, f32> {
    let term = |i: usize| (x[i % 61] + (i + 1) as f32 / ops as f32) * x[i % 59];
    let mut terms: Vec<_> = (0..ops / 3).map(term).collect();
    while terms.len() > 1 {
        terms = terms.chunks(2).filter_map(|pair| pair.iter().copied().reduce(|a, b| a + b)).collect();
    }
    terms[0]
}
