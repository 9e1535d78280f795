//! The discrete Fourier transform at any length, in O(n log n).
//!
//! It is Stockham's form, which needs no reordering: a stage for each factor of the length, each a pass over whole
//! arrays. A large prime factor goes by Bluestein's convolution. The transform is linear, so it needs no rule.

use std::f64::consts::PI;

use roneo_builder::{Builder, axis_of, require};
use roneo_ir::graph::NodeId;
use roneo_ir::graph::limits::check_shape;
use roneo_ir::{Error, Result};
use roneo_types::DType;

use crate::algebra::{Array, Context, on_floats};

/// A transform of at most this many elements in all is straight code.
const UNROLLED: usize = 32;
/// Up to this prime, a stage is a formula. Up to the next, it is a matrix product.
const WRITTEN_PRIME: usize = 5;
const MULTIPLIED_PRIME: usize = 61;
/// With fewer signals than fill a vector, each is folded into a matrix whose columns are transformed together.
const FULL_VECTOR: usize = 8;

/// Which transform: NumPy's `fft`, `ifft`, `rfft` or `irfft`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Fourier {
    Forward,
    Inverse,
    RealForward,
    RealInverse,
}

/// Which direction is divided by the length: NumPy's `norm`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Scaling {
    /// The inverse.
    #[default]
    Backward,
    /// Both, by its root.
    Ortho,
    /// The forward one.
    Forward,
}

/// The transform along an axis. The signal is first cut, or padded with zeros, to suit `length`.
pub fn fft(
    builder: &mut Builder,
    x: NodeId,
    kind: Fourier,
    length: Option<usize>,
    axis: isize,
    scaling: Scaling,
) -> Result<NodeId> {
    let given = builder.shape(x)[axis_of(axis, builder.rank(x))?];
    let n = length.unwrap_or(if kind == Fourier::RealInverse { 2 * given.saturating_sub(1) } else { given });
    require!(n > 0, "a Fourier transform needs a length of one or more");
    check_shape(&[n], DType::C128)?;
    if kind == Fourier::RealForward && builder.is_complex(x) {
        return Err(Error::Type("`rfft` takes real numbers; use `fft`".into()));
    }
    let wanted = if kind == Fourier::RealInverse { n / 2 + 1 } else { n };
    let factor = match (scaling, kind) {
        (Scaling::Ortho, _) => (n as f64).sqrt().recip(),
        (Scaling::Backward, Fourier::Inverse | Fourier::RealInverse)
        | (Scaling::Forward, Fourier::Forward | Fourier::RealForward) => (n as f64).recip(),
        _ => 1.0,
    };
    let [result] = on_floats(builder, [x], |[x]| {
        let kept = given.min(wanted);
        [x.along(axis, |x| {
            x.cx.unrolled_if(n * x.dim(1) <= UNROLLED, || {
                let x = x.slice(0, 0, kept).pad(0, 0, wanted - kept);
                let y = match kind {
                    Fourier::Forward => transform(x).complex_if(true),
                    Fourier::Inverse => inverse(x),
                    Fourier::RealForward => of_real(x).complex_if(true),
                    Fourier::RealInverse => to_real(x, n),
                };
                y * factor
            })
        })]
    })?;
    Ok(result)
}

/// `sin(2 pi k / n)` for each `k`, by Roneo's own sine. The angles are reduced as integers, so symmetries are exact.
pub(crate) fn sines<'c>(cx: &'c Context<'c>, multiples: impl Iterator<Item = i64>, n: usize) -> Array<'c> {
    let n = n as i64;
    let angle = |k: i64| {
        let halves = (2 * k + n / 2).rem_euclid(2 * n) - n / 2;
        PI * ((if 2 * halves > n { n - halves } else { halves }) as f64 / n as f64)
    };
    let angles: Vec<f64> = multiples.map(angle).collect();
    cx.build(|builder| {
        builder.constant(&angles.into()).and_then(|angles| builder.call("sin", &[angles.into()]))
    })
}

/// `exp(-2 pi i k / n)` for each `k`.
fn roots<'c>(cx: &'c Context<'c>, powers: impl Iterator<Item = usize> + Clone, n: usize) -> Array<'c> {
    let powers = powers.map(|k| (k % n) as i64);
    let [re, im] = [n as i64, 0].map(|quarter| sines(cx, powers.clone().map(|k| quarter - 4 * k), 4 * n));
    re.to_float().with_im(im.to_float())
}

/// The matrix of `exp(-2 pi i row column / n)`.
fn root_matrix<'c>(cx: &'c Context<'c>, rows: usize, columns: usize, n: usize) -> Array<'c> {
    roots(cx, (0..rows * columns).map(|at| at / columns * (at % columns)), n).reshape(&[rows, columns])
}

/// The least factor, but four before two.
fn radix(n: usize) -> usize {
    [4].into_iter().chain(2..=n.isqrt()).find(|factor| n.is_multiple_of(*factor)).unwrap_or(n)
}

/// The transform of each column.
fn transform(x: Array<'_>) -> Array<'_> {
    let (cx, n, signals) = (x.cx, x.dim(0), x.dim(1));
    // As near a square as can be, but fours are not split in twos.
    let is_side = |side: &usize| {
        n.is_multiple_of(*side)
            && [*side, n / side].iter().any(|part| part.trailing_zeros().is_multiple_of(2))
    };
    let side = (FULL_VECTOR..=n.isqrt()).rev().find(is_side).filter(|_| signals < FULL_VECTOR);
    let Some(side) = side else { return stages(x) };
    let first = stages(x.reshape(&[side, n / side * signals])).reshape(&[side, n / side, signals]);
    let turned = (first * root_matrix(cx, side, n / side, n).column()).move_axis(0, 1);
    stages(turned.reshape(&[n / side, side * signals])).reshape(&[n, signals])
}

fn stages<'c>(x: Array<'c>) -> Array<'c> {
    let (cx, shape, signals) = (x.cx, x.shape(), x.dim(1));
    let mut x = x.reshape(&[x.dim(0), 1, signals]);
    while x.dim(0) > 1 {
        let (n, groups, radix) = (x.dim(0), x.dim(1), radix(x.dim(0)));
        let (split, joined) = ([radix, n / radix, groups, signals], [n / radix, radix * groups, signals]);
        let twiddles = root_matrix(cx, radix, n / radix, n).column().column();
        x = if radix <= WRITTEN_PRIME {
            let turned = |k: usize, y: Array<'c>| if k == 0 || n == radix { y } else { y * twiddles.at(k) };
            let results = butterfly(&Vec::from_iter((0..radix).map(|j| x.reshape(&split).at(j))), turned);
            if signals < FULL_VECTOR || n == radix { cx.stack(&results, 1) } else { side_by_side(&results) }
        } else {
            let columns = x.reshape(&[radix, x.size() / radix]);
            let y = if radix <= MULTIPLIED_PRIME {
                root_matrix(cx, radix, radix, radix).dot(columns)
            } else {
                by_convolution(columns)
            };
            if n == radix { y.reshape(&split) } else { y.reshape(&split) * twiddles }.move_axis(0, 1)
        }
        .reshape(&joined);
    }
    x.reshape(&shape)
}

/// A stack along the second axis, in which each row's real parts lie next to its imaginary ones. That halves the pointers
/// that a CPU with short offsets needs.
fn side_by_side<'c>(arrays: &[Array<'c>]) -> Array<'c> {
    let cx = arrays[0].cx;
    let rows = Vec::from_iter(arrays.iter().map(|y| cx.stack(&[y.re(), y.im()], 2)));
    let halves = cx.stack(&rows, 1).move_axis(3, 0);
    halves.at(0).with_im(halves.at(1))
}

/// The transform of a few arrays. `finish` takes each result, with its number, as soon as it is made.
fn butterfly<'c>(x: &[Array<'c>], finish: impl Fn(usize, Array<'c>) -> Array<'c>) -> Vec<Array<'c>> {
    match *x {
        [a, b] => vec![finish(0, a + b), finish(1, a - b)],
        [a, b, c, d] => {
            // Results that share their terms come together, and so share a pass.
            let (p, q) = (a + c, b + d);
            let even = [finish(0, p + q), finish(2, p - q)];
            let (r, s) = (a - c, (b - d).times_i());
            vec![even[0], finish(1, r - s), even[1], finish(3, r + s)]
        }
        _ => {
            let (n, turns) = (x.len(), roots(x[0].cx, 0..x.len(), x.len()));
            let pairs: Vec<_> = (1..=n / 2).map(|j| (j, x[j] + x[n - j], x[j] - x[n - j])).collect();
            let mut y = vec![finish(0, pairs.iter().fold(x[0], |sum, pair| sum + pair.1)); n];
            for k in 1..=n / 2 {
                let (mut even, mut odd) = (x[0], x[0].zeros_like());
                for &(j, sum, difference) in &pairs {
                    let turn = turns.at(j * k % n);
                    (even, odd) = (even + sum * turn.re(), odd + difference * turn.im());
                }
                (y[k], y[n - k]) = (finish(k, even + odd.times_i()), finish(n - k, even - odd.times_i()));
            }
            y
        }
    }
}

/// Bluestein's method: with `j k = (j² + k² - (k - j)²) / 2`, the transform is a convolution, of any length that is long enough.
fn by_convolution(x: Array<'_>) -> Array<'_> {
    let (cx, n) = (x.cx, x.dim(0));
    let size = [2, 3, 5]
        .map(|odd| odd * (2 * n - 1).div_ceil(odd).next_power_of_two())
        .into_iter()
        .min()
        .unwrap_or(n);
    let chirp = roots(cx, (0..n).map(|k| k * k), 2 * n).column();
    let kernel = cx.concatenate(&[chirp.pad(0, 0, size + 1 - 2 * n), chirp.skip(0, 1).flip(0)], 0).conj();
    let [spectrum] = cx.opaque([kernel], |[kernel]| [transform(kernel) / kernel.size() as f64]);
    inverse(transform((x * chirp).pad(0, 0, size - n)) * spectrum).slice(0, 0, n) * chirp
}

/// The inverse, times the length: the transform with real and imaginary parts exchanged.
fn inverse(x: Array<'_>) -> Array<'_> {
    let y = transform(x.im().with_im(x.re()));
    y.im().with_im(y.re())
}

/// The first half of a real signal's transform. Its even and odd samples are taken as one complex signal.
fn of_real(x: Array<'_>) -> Array<'_> {
    let (cx, n, half) = (x.cx, x.dim(0), x.dim(0) / 2);
    if n % 2 == 1 {
        return transform(x).slice(0, 0, half + 1);
    }
    let pairs = x.reshape(&[half, 2, x.dim(1)]).move_axis(1, 0);
    let z = transform(pairs.at(0).with_im(pairs.at(1)));
    let (ends, own) = (z.slice(0, 0, 1), z.skip(0, 1));
    let (mirrored, turns) = (own.flip(0).conj(), roots(cx, 1..half, n).column());
    let inner = (own + mirrored) * 0.5 - (own - mirrored) * (turns.times_i() * 0.5);
    cx.concatenate(&[ends.re() + ends.im(), inner, ends.re() - ends.im()], 0)
}

/// The reverse, times the length.
fn to_real(x: Array<'_>, n: usize) -> Array<'_> {
    let (cx, half, first) = (x.cx, n / 2, x.slice(0, 0, 1).re());
    if n % 2 == 1 {
        return inverse(cx.concatenate(&[first, x.skip(0, 1), x.skip(0, 1).flip(0).conj()], 0)).re();
    }
    let (own, last) = (x.slice(0, 1, half), x.skip(0, half).re());
    let (mirrored, turns) = (own.flip(0).conj(), roots(cx, 1..half, n).column());
    let inner = own + mirrored + (own - mirrored) * turns.conj().times_i();
    let z = inverse(cx.concatenate(&[(first + last).with_im(first - last), inner], 0));
    cx.stack(&[z.re(), z.im()], 1).reshape(&[n, x.dim(1)])
}
