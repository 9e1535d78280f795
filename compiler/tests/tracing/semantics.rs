//! The documented results, both computed at run time and folded.

use roneo::builder::Arg;
use roneo::library::{self, Reduction};
use roneo::{Builder, Tensor};

use crate::harness::{Function, apply, assert_close, finish, reals, run, with_inputs};

/// An operand: a typed value, or a literal.
enum Given {
    Typed(Tensor),
    Weak(Arg),
}

fn typed(value: impl Into<Tensor>) -> Given {
    Given::Typed(value.into())
}

fn weak(literal: impl Into<Arg>) -> Given {
    Given::Weak(literal.into())
}

/// Checks an op on inputs, on constants, and with its last operand alone constant.
#[track_caller]
fn check<const N: usize>(op: &str, operands: [Given; N], expected: impl Into<Tensor>) {
    let values: Vec<Tensor> = operands
        .iter()
        .filter_map(|it| if let Given::Typed(value) = it { Some(value.clone()) } else { None })
        .collect();
    let expected = format!("{:?}", expected.into());
    for first_constant in [N, 0, N - 1] {
        let (mut builder, inputs) = with_inputs(&values);
        let mut inputs = inputs.into_iter();
        let arg = |(position, operand): (usize, &Given)| match operand {
            Given::Typed(_) if position < first_constant => inputs.next().unwrap().into(),
            Given::Typed(value) => builder.constant(value).unwrap().into(),
            Given::Weak(literal) => *literal,
        };
        let args: Vec<Arg> = operands.iter().enumerate().map(arg).collect();
        let result = builder.call(op, &args).unwrap();
        assert_eq!(format!("{:?}", run(&finish(&mut builder, &[result]), &values)[0]), expected);
    }
}

#[test]
fn promotion_keeps_floats_narrow_and_comparisons_exact() {
    check("multiply", [typed(3i32), typed(0.5f32)], 1.5f32);
    check("divide", [typed(3i32), typed(2i32)], 1.5f32);
    check("sin", [typed(0i32)], 0f32);
    check("multiply", [typed(3i32), weak(1.0)], 3f32);
    check("add", [typed(200u8), weak(100)], 44u8);
    check("add", [typed(true), typed(true)], 2i32);
    check("subtract", [typed(false), typed(true)], -1i32);
    check("greater", [typed(16_777_217i32), typed(16_777_216f32)], true);
    check("less", [typed(-1i64), typed(0u64)], true);
    check("less", [typed(5u8), weak(300)], true);
    check("where", [typed(0.5f32), typed(1i8), weak(2)], 1i8);
}

#[test]
fn two_scalars_of_one_type_take_the_signature_that_promotion_gives() {
    let mut builder = Builder::new().unwrap();
    let ops = builder.ops().clone();
    for dtype in roneo::DType::ALL {
        let [a, b] =
            [&[][..], &[1]].map(|shape| builder.input(&format!("{dtype} {shape:?}"), dtype, shape).unwrap());
        for op in ops.ops.iter().filter(|op| op.operands.len() == 2) {
            let mut result = |x: roneo::graph::NodeId| {
                builder.call(&op.name, &[a.into(), x.into()]).ok().map(|y| builder.dtype(y))
            };
            let of_scalars = result(a);
            // Scalar bools count, and masks do not.
            let is_mask_sum = (&op.name[..], dtype) == ("add", roneo::DType::Bool);
            assert_eq!(
                if is_mask_sum { Some(dtype) } else { of_scalars },
                result(b),
                "{} on {dtype}",
                op.name
            );
        }
    }
}

#[test]
fn nothing_traps() {
    check("add", [typed(i32::MAX), typed(1i32)], i32::MIN);
    check("floor_divide", [typed(7i32), typed(0i32)], 0i32);
    check("remainder", [typed(7i32), typed(0i32)], 0i32);
    check("reciprocal", [typed(0i32)], 0i32);
    check("floor_divide", [typed(i32::MIN), typed(-1i32)], i32::MIN);
    check("remainder", [typed(i32::MIN), typed(-1i32)], 0i32);
    check("remainder", [typed(-7i32), weak(2)], 1i32);
    check("remainder", [typed(-5.5f32), weak(2.0)], 0.5f32);
    check("floor_divide", [typed(1f64), weak(0.1)], 9f64);
    check("left_shift", [typed(1i32), typed(33i32)], 0i32);
    check("right_shift", [typed(-8i32), typed(-1i32)], -1i32);
    check("power", [typed(2i32), weak(-2)], 0.25f32);
    check("power", [typed(2i32), typed(-2i32)], 0i32);
    check("power", [typed(-1i32), typed(-3i32)], -1i32);
    check("power", [typed(3i32), weak(7)], 2187i32);
    let saturated = apply([1e30, -2.9, f64::NAN], |_, x| x.astype::<i32>().astype());
    assert_close(&saturated, &[i32::MAX.into(), -2.0, 0.0], 0.0);
    let picked = apply([-1.0, 1e12, -1e12, 1.0], |t, x| t.constant([10.0, 20.0, 30.0]).at(x.astype::<i64>()));
    assert_close(&picked, &[30.0, 30.0, 10.0, 20.0], 0.0);
}

#[test]
fn rewrites_are_exact() {
    check("multiply", [typed(f32::NAN), weak(0)], f32::NAN);
    check("multiply", [typed(-1f32), weak(0)], -0f32);
    check("add", [typed(-0f32), weak(0.0)], 0f32);
    check("subtract", [typed(-0f32), weak(0.0)], -0f32);
    check("divide", [weak(1), typed(-0f32)], f32::NEG_INFINITY);
    check("divide", [typed(1e-45f32), typed(1e-45f32)], 1f32);
    check("maximum", [typed(f32::NAN), weak(f64::NEG_INFINITY)], f32::NAN);
    check("fmax", [typed(f32::NAN), weak(f64::NEG_INFINITY)], f32::NEG_INFINITY);
    check("minimum", [typed(0f32), typed(-0f32)], -0f32);
    check("clip", [typed(f32::INFINITY), weak(0), weak(1)], 1f32);
    check("signbit", [typed(-f32::NAN)], false);
    assert_close(&apply(-4.0, |_, x| x.gt(0.0).select(x.sqrt(), 0.0)), &[0.0], 0.0);
    assert_close(&apply(f64::INFINITY, |_, x| x * 0.0 + (x * 2.0).grad(x)), &[f64::NAN], 0.0);
}

#[test]
fn a_million_tenths_sum_accurately() {
    let mut builder = Builder::new().unwrap();
    let tenths = builder.bare_array(&vec![0.1; 1_000_000].into()).unwrap();
    let sum = library::reduce(&mut builder, Reduction::Sum, tenths, None, false).unwrap();
    assert_close(&run(&finish(&mut builder, &[sum]), &[])[0], &[100_000.0], 1e-5);
}

#[test]
fn singular_and_indefinite_matrices_give_nan() {
    let functions: [Function; 3] = [|_, a| a.cholesky(), |_, a| a.inv(), |_, a| a.solve(a.at(0))];
    for side in [1, 2, 4, 6, 9] {
        let mut elements: Vec<f64> = (0..side * side).map(|at| f64::from(at % (side + 1) == 0)).collect();
        elements[side / 2 * (side + 1)] = 0.0;
        let singular = Tensor::new(&elements, &[side, side]).unwrap();
        for function in functions {
            assert!(reals(&apply(singular.clone(), function)).iter().all(|x| x.is_nan()), "side {side}");
        }
        assert_close(&apply(singular, |_, a| a.det()), &[0.0], 0.0);
    }
}

#[test]
fn nan_sorts_last_and_wins_reductions() {
    const NAN: f64 = f64::NAN;
    assert_close(&apply([3.0, NAN, 1.0], |_, x| x.sort(0)), &[1.0, 3.0, NAN], 0.0);
    assert_close(&apply([3.0, NAN, 1.0], |_, x| x.tile(&[4]).sort(0).at(6..10)), &[3.0, 3.0, NAN, NAN], 0.0);
    assert_close(&apply([NAN, 3.0, NAN, 1.0], |_, x| x.argsort(0).astype()), &[3.0, 1.0, 0.0, 2.0], 0.0);
    assert_close(
        &apply([3.0, NAN, 1.0], |t, x| t.array([x.median(), x.min(), x.argmin().astype()])),
        &[NAN, NAN, 1.0],
        0.0,
    );
}

#[test]
fn tables_are_exact_at_their_points_and_stay_in_bounds() {
    let points = [0.0, 0.1, 0.2, 0.30000000000000004, 0.4, -1e300, f64::INFINITY, f64::NAN];
    let found = apply(points, |t, x| x.interp(t.arange::<f64>(5) * 0.1, [5.0, 1.0, 7.0, 2.0, 9.0]));
    assert_close(&found, &[5.0, 1.0, 7.0, 2.0, 9.0, 5.0, 9.0, f64::NAN], 0.0);
}

#[test]
fn constants_print_as_numpy_does() {
    roneo::trace(|t| {
        assert_eq!((t.arange::<f32>(4) / 4.0).reshape(&[2, 2]).to_string(), "[[0.   0.25]\n [0.5  0.75]]");
        assert_eq!(t.arange::<i32>(2000).to_string(), "[   0    1    2 ... 1997 1998 1999]");
        assert_eq!(t.constant([f64::NAN, -f64::INFINITY, 1e-9]).to_string(), "[   nan   -inf 1.e-09]");
        assert_eq!(t.input_array::<f32>("x", &[3]).to_string(), "Var(float32, shape=(3,))");
    })
    .unwrap();
}

#[test]
fn bare_floats_are_as_wide_as_the_widest_source() {
    use roneo::builder::{Precision, select};

    let tenth = |x: Tensor, precision: Option<Precision>| {
        let (mut b, inputs) = crate::harness::with_inputs(std::slice::from_ref(&x));
        precision.into_iter().for_each(|precision| b.set_precision(precision));
        let y = b.eval(select(inputs[0].above(0), 0.1, 0.3)).unwrap();
        crate::harness::run(&crate::harness::finish(&mut b, &[y]), &[x]).remove(0)
    };
    assert_eq!(tenth(1f64.into(), None), 0.1f64.into());
    assert_eq!(tenth(1f32.into(), None), 0.1f32.into());
    assert_eq!(tenth(1f64.into(), Some(Precision::Single)), 0.1f32.into());
    assert_eq!(tenth(1i32.into(), Some(Precision::Double)), 0.1f64.into());
}
