//! Short vectors of scalars.

use std::array::from_fn;
use std::ops::Mul;

use super::Number;

pub fn dot<N: Number + Mul<W, Output = N>, W: Copy>(a: &[N], b: &[W]) -> N {
    a.iter().zip(b).skip(1).fold(a[0] * b[0], |total, (p, q)| total + *p * *q)
}

pub fn add<N: Number, const L: usize>(a: [N; L], b: [N; L]) -> [N; L] {
    from_fn(|i| a[i] + b[i])
}

pub fn subtract<N: Number, const L: usize>(a: [N; L], b: [N; L]) -> [N; L] {
    from_fn(|i| a[i] - b[i])
}

pub fn scale<N: Number + Mul<W, Output = N>, W: Copy, const L: usize>(a: [N; L], factor: W) -> [N; L] {
    a.map(|p| p * factor)
}

pub fn times<N: Number>(a: [N; 3], b: [f32; 3]) -> [N; 3] {
    from_fn(|i| a[i] * b[i])
}

pub fn cross<N: Number>(a: [N; 3], b: [N; 3]) -> [N; 3] {
    [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]]
}

/// `L` values from `start` on.
pub fn part<N: Copy, const L: usize>(x: &[N], start: usize) -> [N; L] {
    from_fn(|i| x[start + i])
}
