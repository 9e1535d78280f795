//! The methods whose numerics the Python tests hold against NumPy. The expected values are NumPy's.

use roneo::trace::Boundary;

use crate::harness::{Function, apply, assert_close};

#[test]
fn rust_reaches_the_rest_of_the_library() {
    let cases: &[(Function, &[f64])] = &[
        (|t, x| t.einsum("ij,kj->ik", [x, x]), &[5.0, -5.0, -5.0, 25.0]),
        (|_, x| x.inner(x) + x.tensordot(x, &[0], &[0]), &[15.0, 5.0, 5.0, 45.0]),
        (|t, x| t.array([x.vdot(x), x.vecdot(x, 0).at(1)]), &[30.0, 20.0]),
        (|_, x| x.at(0).kron(x.at(1)), &[3.0, 4.0, -6.0, -8.0]),
        (|_, x| (x / 3.0).round(2), &[0.33, -0.67, 1.0, 1.33]),
        (|_, x| (x / 2.0).sinc().at(0), &[std::f64::consts::FRAC_2_PI, 0.0]),
        (|_, x| x.isclose(2.0, 0.25, 0.5).astype(), &[1.0, 0.0, 1.0, 0.0]),
        (|_, x| x.sqrt().nan_to_num().at(0), &[1.0, 0.0]),
        (|_, x| x.average(0, [3.0, 1.0]), &[1.5, -0.5]),
        (|_, x| x.trapezoid(1, 0.5) + x.trapezoid(0, [1.0, 4.0]), &[5.75, 4.75]),
        (
            |t, x| {
                t.array([
                    x.sum_where(.., x.gt(0.0)),
                    x.prod_where(.., x.gt(0.0)),
                    x.mean_where(.., x.gt(2.0)),
                ])
            },
            &[8.0, 12.0, 3.5],
        ),
        (|_, x| x.min_where(1, x.gt(2.0), 9.0) + x.max_where(1, x.lt(0.0), -9.0), &[7.0, -6.0]),
        (
            |t, x| t.array([x.ptp(..), x.gt(0.0).count_nonzero(..).astype(), x.array_equal(x.t()).astype()]),
            &[6.0, 3.0, 0.0],
        ),
        (|_, x| x.ravel().extend(0, [2, 1], Boundary::Reflect), &[3.0, -2.0, 1.0, -2.0, 3.0, 4.0, 3.0]),
        (|_, x| x.at(1).repeat_each(&[1, 2], 0), &[3.0, 4.0, 4.0]),
    ];
    for (function, expected) in cases {
        assert_close(&apply([[1.0, -2.0], [3.0, 4.0]], *function), expected, 1e-15);
    }
}
