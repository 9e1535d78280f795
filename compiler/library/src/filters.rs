//! Linear filters and resampling, as in `scipy.signal`.

use roneo_builder::{Arg, Builder, axis_of, require};
use roneo_ir::graph::limits::check_shape;
use roneo_ir::graph::{NodeId, Shape};
use roneo_ir::{Result, ShapeText};
use roneo_types::DType;

use crate::algebra::{Array, on_floats};
use crate::fourier::sines;

/// A filter's state is kept as scalars if it has at most this many.
const UNROLLED_STATE: usize = 16;

/// The given state, or zeros, for a signal whose axis is replaced by `length` and that has some `leading` axes more.
fn first_state(
    builder: &mut Builder,
    x: NodeId,
    axis: isize,
    (leading, length): (&[usize], usize),
    given: Option<NodeId>,
) -> Result<NodeId> {
    let mut shape = builder.dims(x);
    shape[axis_of(axis, builder.rank(x))?] = length;
    let shape = Shape::from_iter(leading.iter().copied().chain(shape));
    let Some(state) = given else { return builder.zeros(&shape, builder.dtype(x)) };
    let (found, position) = (builder.shape(state), leading.len() + axis_of(axis, builder.rank(x))?);
    let fits = found.len() == shape.len()
        && (0..shape.len())
            .all(|i| found[i] == shape[i] || (found[i] == 1 && i != position && i >= leading.len()));
    require!(fits, "the filter's state needs shape {}, not {}", ShapeText(&shape), ShapeText(found));
    builder.broadcast_to(state, &shape)
}

/// One sample of each signal through the transposed direct form II. Gives the output and the next state.
fn filter_step<'c>([b, a]: [Array<'c>; 2], x: Array<'c>, state: Array<'c>) -> [Array<'c>; 2] {
    let y = state.at(0) + x * b.at(0);
    [y, state.skip(0, 1).pad(0, 0, 1) + b.skip(0, 1).outer(x) - a.skip(0, 1).outer(y)]
}

/// Runs `step` on each row of `x`, with the state as scalars if it is small.
fn through_time<'c>(
    x: Array<'c>,
    state: Array<'c>,
    step: impl Fn(Array<'c>, Array<'c>) -> [Array<'c>; 2],
) -> [Array<'c>; 2] {
    let cx = x.cx;
    cx.unrolled_if(state.size() <= UNROLLED_STATE, || {
        let body = |time, [state]: [Array<'c>; 1]| {
            let [y, state] = step(cx.unrolled_if(false, || x.at(time)), state);
            ([state], [y])
        };
        let ([state], [y]) = if x.dim(0) == 1 {
            cx.scan(1, false, [state], body)
        } else {
            cx.rolled_scan(x.dim(0), false, [state], body)
        };
        [y, state]
    })
}

/// Filters along an axis by the ratio of two polynomials in the delay. Gives the output and the last state. The state
/// is like `x`, with the filter's order as the length of that axis. It starts from zeros unless it is given.
pub fn lfilter(
    builder: &mut Builder,
    [numerator, denominator]: [NodeId; 2],
    x: NodeId,
    axis: isize,
    state: Option<NodeId>,
) -> Result<[NodeId; 2]> {
    for shape in [numerator, denominator].map(|it| builder.shape(it)) {
        require!(
            matches!(shape, [] | [(1..)]),
            "`lfilter` needs vectors of coefficients, not shape {}",
            ShapeText(shape)
        );
    }
    let taps = builder.size(numerator).max(builder.size(denominator));
    let state = first_state(builder, x, axis, (&[], taps - 1), state)?;
    on_floats(builder, [numerator, denominator, x, state], |all @ [b, a, x, state]| {
        let (lines, is_finite) = (x.lines(axis), a.size() == 1);
        let first = state.lines(axis).complex_if(all.iter().any(|x| x.is_complex()));
        let [b, a] =
            [b, a].map(|it| (it.ravel() / a.ravel().at(0)).pad(0, 0, taps.saturating_sub(it.size())));
        let [y, last] = if is_finite && lines.dim(0) >= taps - 1 {
            convolved(b, lines, first)
        } else {
            through_time(lines, first, |x, state| filter_step([b, a], x, state))
        };
        [x.with_lines(axis, y), x.with_lines(axis, last)]
    })
}

/// A filter with no feedback, on signals that are no shorter than its state.
fn convolved<'c>(b: Array<'c>, x: Array<'c>, state: Array<'c>) -> [Array<'c>; 2] {
    let (length, order) = (x.dim(0), state.dim(0));
    let sums = |x: Array<'c>| x.windows(order + 1).move_axis(0, 1).dot(b.flip(0)).t();
    let y = sums(x.pad(0, order, 0)) + state.pad(0, 0, length.saturating_sub(order));
    let end = x.skip(0, length.saturating_sub(order)).pad(0, 0, order + 1);
    [y, sums(end).slice(0, 0, order).complex_if(state.is_complex())]
}

/// The same by a cascade of second-order sections, each a row `b0, b1, b2, 1, a1, a2`. The state has a first axis more,
/// for the sections, and an order of two.
pub fn sosfilt(
    builder: &mut Builder,
    sections: NodeId,
    x: NodeId,
    axis: isize,
    state: Option<NodeId>,
) -> Result<[NodeId; 2]> {
    let shape = builder.dims(sections);
    require!(
        matches!(shape[..], [(1..), 6]),
        "`sosfilt` needs rows of six coefficients, not shape {}",
        ShapeText(&shape)
    );
    let state = first_state(builder, x, axis, (&shape[..1], 2), state)?;
    let (count, position) = (shape[0], axis_of(axis, builder.rank(x))? as isize + 1);
    let leading = builder.narrow(sections, 1, 3, 1)?;
    if let Some(leading) = builder.astype(leading, DType::F64).and_then(|it| builder.evaluate(it))? {
        require!(leading.uniform() == Some(1.0.into()), "the fourth coefficient of each section must be one");
    }
    on_floats(builder, [sections, x, state], |all @ [sections, x, state]| {
        let (cx, is_complex) = (x.cx, all.iter().any(|x| x.is_complex()));
        let (lines, states) = (x.lines(axis).complex_if(is_complex), state.move_axis(position, 1));
        let firsts = states.reshape(&[count, 2, lines.dim(1)]).complex_if(is_complex);
        let step = |k, x, state| filter_step([0, 3].map(|at| sections.at(k).slice(0, at, at + 3)), x, state);
        // Sections overlap in time if a sample passes through all of them. Many take their turns at the whole signal.
        let [y, lasts] = if firsts.size() <= UNROLLED_STATE {
            through_time(lines, firsts, |x, states| {
                let ([y], [states]) = cx.scan(count, false, [x], |k, [x]| {
                    let [y, state] = step(k, x, states.at(k));
                    ([y], [state])
                });
                [y, states]
            })
        } else {
            let ([y], [states]) = cx.scan(count, false, [lines], |k, [x]| {
                let [y, state] =
                    through_time(x, firsts.at(k), |x, state| cx.unrolled_if(false, || step(k, x, state)));
                ([y], [state])
            });
            [y, states]
        };
        [x.with_lines(axis, y), lasts.reshape(&states.shape()).move_axis(1, position)]
    })
}

/// The filter of [`resample_poly`].
#[derive(Clone, Copy, Debug)]
pub enum LowPass {
    /// SciPy's design, with a Kaiser window of this shape. Its default is 5.
    Kaiser(f64),
    /// These coefficients, at the raised rate.
    Taps(NodeId),
}

/// The modified Bessel function of order zero, at the root of four times `quarter_square`.
fn bessel(quarter_square: f64) -> f64 {
    let terms = (1..1000).scan(1.0, |term, k: i32| {
        *term *= quarter_square / f64::from(k * k);
        Some(*term)
    });
    1.0 + terms.take_while(|term| *term > 1e-20).sum::<f64>()
}

/// Resamples along an axis by the ratio `up / down`, with no delay. Past its ends, the signal is `fill`.
pub fn resample_poly(
    builder: &mut Builder,
    x: NodeId,
    [up, down]: [usize; 2],
    axis: isize,
    filter: LowPass,
    fill: Arg,
) -> Result<NodeId> {
    require!(up.min(down) > 0, "`resample_poly` needs `up` and `down` of one or more");
    let (mut common, mut rest) = (up, down);
    while rest > 0 {
        (common, rest) = (rest, common % rest);
    }
    let (up, down, length) = (up / common, down / common, builder.shape(x)[axis_of(axis, builder.rank(x))?]);
    if up == down {
        return Ok(x);
    }
    let (slower, dtype) = (up.max(down), builder.inexact_type(builder.dtype(x)));
    check_shape(&[slower, 32], DType::F64)?;
    let taps = match filter {
        LowPass::Taps(taps) => taps,
        LowPass::Kaiser(_) => builder.zeros(&[20 * slower + 1], dtype)?,
    };
    let shape = ShapeText(builder.shape(taps));
    require!(matches!(shape.0, [(1..)]), "`resample_poly` needs a vector of coefficients, not shape {shape}");
    let (count, fill) = (builder.size(taps), builder.astype(fill, dtype)?);
    let [y] = on_floats(builder, [x, taps, fill], |[x, mut taps, fill]| {
        let (cx, middle) = (x.cx, (count - 1) / 2);
        if let LowPass::Kaiser(beta) = filter {
            let offsets = -(middle as i64)..=middle as i64;
            let sines = sines(cx, offsets.clone(), 2 * slower).known().unwrap_or_default();
            let tap = |(k, sine): (i64, f64)| {
                let window = bessel(beta * beta / 4.0 * (1.0 - (k as f64 / middle as f64).powi(2)));
                window * if k == 0 { std::f64::consts::PI / slower as f64 } else { sine / k as f64 }
            };
            let design: Vec<f64> = offsets.zip(sines).map(tap).collect();
            let sum: f64 = design.iter().sum();
            taps = cx.table(design.iter().map(|tap| tap / sum).collect());
        }
        // Output `q up + p` is the product of every `up`th tap and the samples that end at `q down + centre(p) / up`.
        let (width, outputs, centre) =
            (count.div_ceil(up), (length * up).div_ceil(down), |p| p * down + middle);
        let (rounds, reach) = (outputs.div_ceil(up), centre(up - 1) / up + 1);
        let phases = (taps * up as f64).pad(0, 0, width * up - count).reshape(&[width, up]).flip(0).t();
        let [starts, kinds] = [|c, up| c / up, |c, up| c % up]
            .map(|part: fn(usize, usize) -> usize| cx.indices((0..up).map(|p| part(centre(p), up))));
        [x.along(axis, |x| {
            let (signals, after) = (x.dim(1), (rounds * down + reach).saturating_sub(length));
            let padded = cx.concatenate(
                &[fill.broadcast(&[width - 1, signals]), x, fill.broadcast(&[after, signals])],
                0,
            );
            let strides = [signals, 1, down * signals, signals].map(|stride| stride as isize);
            let windows = padded.map_parts(|b, x| b.view(x, 0, &strides, &[reach, signals, rounds, width]));
            let ([], [y]) =
                cx.scan(up, false, [], |p, []| ([], [windows.at(starts.at(p)).dot(phases.at(kinds.at(p)))]));
            y.move_axis(2, 0).reshape(&[rounds * up, signals]).slice(0, 0, outputs)
        })]
    })?;
    Ok(y)
}
