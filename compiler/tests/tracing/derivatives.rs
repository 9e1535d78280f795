//! Derivatives against finite differences, to second order, and where they must be exact.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use roneo::builder::{Arg, Builder, call};
use roneo::graph::NodeId;
use roneo::library::{self, Reduction};
use roneo::trace::Norm;
use roneo::{Complex64, DType, Tensor, Trace, Var};

use crate::harness::{Function, apply, assert_close, finish, graph_of, reals, run, with_inputs, work};

const STEP: f64 = 1e-6;

/// Checks every kind of derivative of a `float64` result along a random direction in its `float64` inputs.
#[track_caller]
pub fn check_derivatives(b: &mut Builder, inputs: &[(NodeId, Tensor)], y: NodeId) {
    let mut rng = SmallRng::seed_from_u64(0);
    let mut random = |shape: &[usize]| {
        let numbers: Vec<f64> = (0..shape.iter().product()).map(|_| rng.random_range(-1.0..1.0)).collect();
        Tensor::new(&numbers, shape).unwrap()
    };
    let moves: Vec<Option<Tensor>> =
        inputs.iter().map(|(_, x)| (x.dtype() == DType::F64).then(|| random(x.shape()))).collect();
    let moving =
        inputs.iter().zip(&moves).filter_map(|((x, _), v)| Some((*x, b.constant(v.as_ref()?).unwrap())));
    let directions: Vec<(NodeId, NodeId)> = moving.collect();
    let xs: Vec<NodeId> = directions.iter().map(|(x, _)| *x).collect();
    let weights = b.constant(&random(b.shape(y))).unwrap();
    let sum = |b: &mut Builder, terms: &[(NodeId, NodeId)]| {
        terms.iter().fold(b.node(0.0).unwrap(), |total, (p, q)| {
            let products = b.eval(*p * *q).unwrap();
            let sum = library::reduce(b, Reduction::Sum, products, None, false).unwrap();
            b.eval(total + sum).unwrap()
        })
    };
    let reverse = |b: &mut Builder, of: NodeId| {
        let gradients = b.grad(of, &xs).unwrap();
        sum(b, &gradients.into_iter().zip(&directions).map(|(g, (_, v))| (g, *v)).collect::<Vec<_>>())
    };

    // The sine makes a second derivative even of a linear program.
    let bent = b.eval(call("sin", [y * 0.1])).unwrap();
    let f = sum(b, &[(bent, weights)]);
    let (backward, forward) = (reverse(b, f), b.jvp(f, &directions).unwrap());
    let mut terms = Vec::new();
    for (x, v) in &directions {
        let (jacobian, both) = (b.jacobian(bent, *x).unwrap(), library::outer(b, weights, *v).unwrap());
        assert_eq!(b.shape(jacobian), [b.shape(y), b.shape(*x)].concat());
        terms.push((b.ravel(jacobian).unwrap(), b.ravel(both).unwrap()));
    }
    let firsts = [backward, forward, sum(b, &terms)];
    let seconds = [
        reverse(b, backward),
        reverse(b, forward),
        b.jvp(backward, &directions).unwrap(),
        b.jvp(forward, &directions).unwrap(),
    ];

    let at = |step: f64| -> Vec<Tensor> {
        let moved = |x: &Tensor, v: &Tensor| {
            reals(x).iter().zip(reals(v)).map(|(x, v)| x + step * v).collect::<Vec<_>>()
        };
        let shift = |((_, x), v): (&(_, Tensor), &Option<Tensor>)| {
            v.as_ref().map_or(x.clone(), |v| Tensor::new(&moved(x, v), x.shape()).unwrap())
        };
        inputs.iter().zip(&moves).map(shift).collect()
    };
    let plain = finish(b, &[f, backward]);
    let (after, before) = (run(&plain, &at(STEP)), run(&plain, &at(-STEP)));
    let slope = |output: usize| (reals(&after[output])[0] - reals(&before[output])[0]) / (2.0 * STEP);
    assert!(slope(0).is_finite() && slope(1).is_finite());
    let (firsts, seconds) =
        (b.stack(&firsts.map(Arg::Node), 0).unwrap(), b.stack(&seconds.map(Arg::Node), 0).unwrap());
    let found = run(&finish(b, &[firsts, seconds]), &at(0.0));
    assert_close(&found[0], &[slope(0); 3], 1e-6);
    assert_close(&found[1], &[slope(1); 4], 1e-5);
}

#[test]
fn every_op_has_the_derivatives_of_finite_differences() {
    let (ops, mut checked) = (roneo::Builder::new().unwrap().ops().clone(), 0);
    for op in ops.ops.iter().filter(|op| op.results.is_empty() && !op.name.ends_with("cast")) {
        for signature in op.signatures.iter().filter(|it| matches!(it.output, DType::F64 | DType::C128)) {
            if signature
                .inputs
                .iter()
                .any(|dtype| matches!(dtype, DType::F32 | DType::C64 | DType::I64 | DType::U64))
            {
                continue;
            }
            let reach = if op.name == "arccosh" { [1.3, 2.9, 7.0] } else { [0.37, 0.83, -0.21] };
            let positive =
                ["log", "sqrt", "power", "float_power"].iter().any(|name| op.name.starts_with(name));
            let point = |position: usize| {
                Tensor::from(
                    [0, 1, 2]
                        .map(|i| reach[(i + position) % 3])
                        .map(|x: f64| if positive { x.abs() } else { x }),
                )
            };
            let values: Vec<Tensor> = (0..4).map(point).collect();
            let (mut b, inputs) = with_inputs(&values);
            let operand = |(position, dtype): (usize, &DType)| match dtype {
                DType::F64 => inputs[position].into(),
                DType::C128 => {
                    b.call("complex", &[inputs[position].into(), inputs[position + 1].into()]).unwrap().into()
                }
                DType::Bool => b.constant(&[true, false, true].into()).unwrap().into(),
                _ => Arg::from(3),
            };
            let operands: Vec<Arg> = signature.inputs.iter().enumerate().map(operand).collect();
            let y = b.call(&op.name, &operands).unwrap();
            let y = b.eval(call("real", [y * Complex64::new(0.6, 0.8)])).unwrap();
            println!("{} {signature:?}", op.name);
            check_derivatives(&mut b, &inputs.into_iter().zip(values).collect::<Vec<_>>(), y);
            checked += 1;
        }
    }
    assert!(checked > 90, "{checked}");
}

/// Holds the Jacobian, a forward and a reverse pass, and the Hessian against finite differences.
#[track_caller]
fn check(x: &[f64], function: Function) {
    let graph = roneo::trace(|t| {
        let (x, direction) = (t.input_array::<f64>("x", &[x.len()]), t.linspace(0.3, 1.0, x.len()));
        let y = function(t, x).sum();
        t.output("y", y);
        t.output("gradient", y.grad(x));
        t.output("forward", t.array((0..x.size()).map(|i| y.jvp(x, t.eye::<f64>(x.size()).at(i)))));
        t.output("hessian", y.hessian(x).matmul(direction));
        t.output("twice back", y.grad(x).vjp(x, direction));
        t.output("back over forward", y.jvp(x, direction).grad(x));
    });
    let (graph, found) = (graph.as_ref().unwrap(), run(graph.as_ref().unwrap(), &[x.into()]));
    let slope = |output: usize, along: &dyn Fn(usize) -> f64| -> Vec<f64> {
        let at = |step: f64| {
            reals(
                &run(graph, &[(0..x.len()).map(|i| x[i] + step * along(i)).collect::<Vec<_>>().into()])
                    [output],
            )
        };
        at(STEP).iter().zip(at(-STEP)).map(|(after, before)| (after - before) / (2.0 * STEP)).collect()
    };
    let gradient: Vec<f64> = (0..x.len()).map(|k| slope(0, &|i| f64::from(i == k))[0]).collect();
    found[1..3].iter().for_each(|found| assert_close(found, &gradient, 1e-7));
    let curvature = slope(1, &|i| 0.3 + 0.7 * i as f64 / (x.len() - 1) as f64);
    found[3..].iter().for_each(|found| assert_close(found, &curvature, 1e-6));
}

#[test]
fn derivatives_pass_through_loops_scans_and_conds() {
    let x = [0.3, -0.8, 1.1];
    check(&x, |t, x| t.repeat(5, x, |i, v| (v * x.at(0)).sin() + i.astype() * x.flip(0) * 0.1));
    check(&x, |t, x| t.scan(x.at(1), x, |sum, item| (sum * item.cos() + item, (sum / (item + 3.0)).exp())).1);
    check(&x, |t, x| t.repeat_until(50, x.at(2), |_, v| (v * 0.6 + x.at(0) * v.sin(), v.lt(0.8))));
    check(&x, |t, x| {
        t.repeat(3, x, |_, outer| t.repeat(2, outer, |j, v| v.set(j, v.dot(outer).tanh() * x.at(j))))
    });
    check(&x, |t, x| {
        t.repeat(4, x.at(0), |i, v| t.cond((i % 2).eq(0), || v * x.at(1).exp(), || v.square() + x.at(2)))
    });
    check(&x, |t, x| t.cond(x.at(1).gt(0.0), || x.sqrt(), || t.repeat(2, x, |_, v| v * x)));
    // A shift register: the change reaches one more carry in each iteration, and an integer rides along.
    check(&x, |t, x| {
        let first = (
            [x.at(0), x.at(1)].map(|it| it * 1.5).to_vec(),
            vec![t.constant::<f64>(0.5); 7],
            t.constant(0i32),
        );
        let (_, late, _) = t.repeat(9, first, |_, (early, late, count)| {
            let shifted = [early[1] * early[0]].into_iter().chain(late[..6].iter().map(|it| it.sin()));
            (vec![early[1].cos(), early[0] + x.at(count % 3)], shifted.collect(), count + 1)
        });
        late[6]
    });
    // Descent on an inner gradient, differentiated again from outside.
    check(&x, |t, x| t.repeat(3, x * 0.5, |_, v| v - 0.1 * (v.sin() - x).square().sum().grad(v)));
}

#[test]
fn derivatives_pass_through_geometry() {
    use roneo::Quaternion;
    let x = [0.3, -0.8, 1.1, 0.5];
    check(&x, |_, x| Quaternion(x).rotate(x.at(1..).sin()) * Quaternion(x).normalize().to_euler());
    check(&x, |_, x| x.at(..3).rotate_vector(x.at(1..), x.at(0)) * x.at(..3).angle_between(x.at(1..)));
}

/// The derivative at one point, which both modes must agree on.
#[track_caller]
fn slope(x: f64, function: Function) -> f64 {
    let graph = roneo::trace(|t| {
        let (scalar, vector) = (t.input("scalar"), t.input_array("vector", &[9]));
        let (y, ys) = (function(t, scalar), function(t, vector));
        t.output(
            "all",
            t.array([
                y.grad(scalar),
                y.jvp(scalar, 1.0),
                ys.sum().grad(vector).at(4),
                ys.jvp(vector, 1.0).at(4),
            ]),
        );
    });
    let found = run(&graph.unwrap(), &[x.into(), [x; 9].into()]).remove(0);
    assert_close(&found, &[reals(&found)[0]; 4], 0.0);
    reals(&found)[0]
}

#[test]
fn the_side_that_is_not_picked_contributes_nothing() {
    assert_eq!(slope(-4.0, |_, x| x.gt(0.0).select(x.sqrt(), 0.0)), 0.0);
    assert_eq!(slope(4.0, |_, x| x.gt(0.0).select(x.sqrt(), 0.0)), 0.25);
    assert_eq!(slope(-4.0, |_, x| x.gt(0.0).select(x.log() * x.sqrt(), 3.0 * x)), 3.0);
    assert_eq!(slope(0.0, |_, x| x.eq(0.0).select(0.0, x * x.log())), 0.0);
    assert_eq!(slope(-1.0, |_, x| x.maximum(0.0).sqrt()), 0.0);
    assert_eq!(slope(-1.0, |_, x| x.relu().sqrt() + x), 1.0);
    assert_eq!(slope(-4.0, |t, x| x.gt(0.0).select(t.repeat(3, x, |_, v| v.sqrt()), x)), 1.0);
    assert_eq!(slope(-4.0, |t, x| t.repeat(3, x, |_, v| v.gt(0.0).select(v.sqrt(), v * 2.0))), 8.0);
    assert_close(&apply(-4.0, |_, x| x.gt(0.0).select(x.sqrt(), x * x).hessian(x)), &[2.0], 0.0);
    assert_close(
        &apply([-4.0, 4.0], |_, x| x.gt(0.0).select(x.sqrt(), x * x).sum().hessian(x)),
        &[2.0, 0.0, 0.0, -0.03125],
        0.0,
    );
    // Nor does an element that is not read, a masked row of a product, or a last iteration that nothing uses.
    assert_close(&apply([-1.0, 4.0, 0.0], |_, x| x.sqrt().at(1).grad(x)), &[0.0, 0.25, 0.0], 0.0);
    assert_close(&apply([0.0; 100], |_, x| x.sqrt().jacobian(x).at((3, 4))), &[0.0], 0.0);
    let masked: Function = |t, x| {
        t.constant([true, false])
            .select(t.constant([[1.0, 2.0], [f64::NAN, 1.0]]).matmul(x), 0.0)
            .sum()
            .grad(x)
    };
    assert_close(&apply([1.0, 1.0], masked), &[1.0, 2.0], 0.0);
    assert_eq!(slope(-4.0, |t, x| t.repeat(1, (x, x), |_, (v, sum)| (v.sqrt(), sum + v)).1), 2.0);
}

#[test]
fn a_large_product_leaves_out_masked_rows() {
    let masked: Function = |t, x| {
        let (data, weights) = (t.ones(&[9, 8]).set((8, 0), x.at(0)), x.at(1..).reshape(&[8, 8]));
        t.arange::<i32>(9).lt(8).expand_dims(1).select(data.matmul(weights), 0.0).sum().grad(weights)
    };
    for missing in [5.0, f64::NAN, f64::INFINITY] {
        assert_close(&apply([&[missing][..], &[1.0; 64]].concat(), masked), &[8.0; 64], 0.0);
    }
    let x: Vec<f64> = (0..64).map(|i| f64::from(i).sin()).collect();
    let (mut b, inputs) = with_inputs(&[Tensor::new(&x, &[8, 8]).unwrap()]);
    let y = b.matmul(inputs[0], inputs[0]).and_then(|square| b.eval(call("relu", [square]))).unwrap();
    check_derivatives(&mut b, &[(inputs[0], Tensor::new(&x, &[8, 8]).unwrap())], y);
}

#[test]
fn kinks_flat_ops_and_large_values_have_their_documented_slopes() {
    assert_eq!(slope(0.0, |_, x| x.abs()), 0.0);
    assert_eq!(slope(0.0, |_, x| x.relu()), 0.0);
    assert_eq!(slope(1.0, |_, x| x.maximum(1.0)), 0.5);
    assert_eq!(slope(1.0, |_, x| x.minimum(x * x)), 1.5);
    assert_eq!(slope(3.0, |_, x| -x), -1.0);
    assert_eq!(slope(2.5, |_, x| x.floor() + x.gt(1.0).astype() + (x.astype::<i32>() * 3).astype()), 0.0);
    assert_eq!(slope(2.0, |_, x| x * x.stop_gradient()), 2.0);
    assert_eq!(slope(0.0, |_, x| x.pow(2.0) + x.powi(3)), 0.0);
    assert_eq!(slope(1e200, |_, x| x.hypot(1.0)), 1.0);
    assert_eq!(slope(-800.0, |_, x| x.sigmoid()), 0.0);
    assert_close(&apply([2.0, 5.0, 5.0], |_, x| x.max().grad(x)), &[0.0, 0.5, 0.5], 0.0);
    assert_close(&apply([2.0, 0.0, 5.0], |_, x| x.prod().grad(x)), &[0.0, 10.0, 0.0], 0.0);
    assert_close(&apply([0.0, 0.0], |_, x| x.norm().grad(x)), &[0.0, 0.0], 0.0);
    assert_close(&apply([1.0, 2.0], |t, x| t.param::<f64>("unrelated", 3.0).sin().grad(x)), &[0.0, 0.0], 0.0);
}

#[test]
fn a_norm_has_its_slope_at_any_scale() {
    let graph = roneo::trace(|t| {
        let x = t.input_array::<f32>("x", &[2]);
        t.output("reverse", x.norm().grad(x));
        t.output("forward", t.array([[1.0f32, 0.0], [0.0, 1.0]].map(|unit| x.norm().jvp(x, unit))));
        t.output("unrolled", x.norm().ravel().jacobian(x));
        t.output("deviation", t.concatenate([x, -x], 0).std().grad(x) * 2f64.sqrt());
        t.output("cubes", x.norm_over(Norm::Order(3.0), 0).grad(x).sqrt() * (91f64.cbrt() / 5.0));
        t.output("projection", t.constant([0.6f32, 0.8]).vector_projection(x));
    });
    let graph = graph.unwrap();
    for power in [-149, -80, -41, 0, 39, 80, 120] {
        let x = [3.0, 4.0].map(|part: f64| (part * 2f64.powi(power)) as f32);
        let mut found = run(&graph, &[x.into()]);
        // The unit of a norm of another order is a factor of its result, and subnormal at the smallest scale.
        found.drain(4..4 + usize::from(power == -149));
        found.iter().for_each(|found| assert_close(found, &[0.6, 0.8], 1e-6));
    }
    assert_close(&apply([3e300, 4e300], |_, x| x.norm().grad(x)), &[0.6, 0.8], 1e-15);
    assert_close(&apply([3e-300, 4e-300], |_, x| x.norm().grad(x)), &[0.6, 0.8], 1e-15);
    assert_close(&apply([0.0; 2], |_, x| x.norm_over(Norm::Order(3.0), 0).grad(x)), &[0.0; 2], 0.0);
    check(&[0.3, -0.8, 1.1, 0.5], |t, x| {
        let z = t.call::<Complex64>("complex", (x, x.flip(0).sin())).reshape(&[2, 2]);
        z.norm_over(Norm::Euclidean, 0) * z.std() + x.norm_over(Norm::Order(-1.5), 0)
    });
}

#[test]
fn a_singular_determinant_has_derivatives() {
    let check = |shape: &[usize], element: &dyn Fn(usize, usize) -> usize| {
        let elements = (0..shape.iter().product()).map(|at| (element(at, at % shape[1]).pow(2) as f64).sin());
        let a = Tensor::new(&elements.collect::<Vec<_>>(), shape).unwrap();
        let (mut b, inputs) = with_inputs(std::slice::from_ref(&a));
        let determinant = library::det(&mut b, inputs[0]).unwrap();
        check_derivatives(&mut b, &[(inputs[0], a)], determinant);
    };
    for shape in [&[4, 4][..], &[5, 5], &[2, 3, 3]] {
        // A column of zeros, two of them, and two equal columns.
        check(shape, &|at, column| if column == 1 { 0 } else { at + 1 });
        check(shape, &|at, column| if column < 2 { 0 } else { at + 1 });
        check(shape, &|at, column| if column == 2 { at } else { at + 1 });
    }
}

#[test]
fn a_determinant_survives_a_partial_product_that_overflows_or_vanishes() {
    for side in [4, 64] {
        for scale in [1e200f64, 1e-200] {
            let pivots: Vec<f64> =
                (0..side).map(|at| if at < side / 2 { scale } else { -scale.recip() }).collect();
            assert_close(&apply(pivots.clone(), |_, x| x.diag(0).det()), &[1.0], 1e-9);
            assert_close(&apply(pivots.clone(), |_, x| x.diag(0).det().grad(x) * x), &vec![1.0; side], 1e-9);
            assert_close(&apply(pivots, |_, x| x.set(-1, 0.0).diag(0).det()), &[0.0], 0.0);
        }
    }
}

#[test]
fn derivatives_pass_through_small_parts_of_a_large_array() {
    check(&[0.3, -0.8, 1.1], |t, x| {
        let mut grid = (t.linspace::<f64>(0.0, 1.0, 1200) * x.at(0)).reshape(&[3, 400]);
        for i in 1..4 {
            grid = grid.set((.., i), (grid.at((.., i - 1)) * x).sin());
            let line = grid.ravel();
            grid = line
                .add_at(7 * i..7 * i + 7, line.at(i..i + 7) * line.at(i) * line.at(0..8).sum())
                .reshape(&[3, 400]);
        }
        grid.square().mean()
    });
}

#[test]
fn any_value_can_be_differentiated_by() {
    let by_negation: Function = |_, x| (-(-x) * 3.0).grad(-x);
    assert_close(&apply(2.0, by_negation), &[-3.0], 0.0);
    let by_pack: Function = |t, x| {
        let packed = t.array([x.sin(), t.constant(7.0), x * 2.0]);
        (packed.at(2) * packed.at(2) + packed.sum()).grad(packed)
    };
    assert_close(&apply(2.0, by_pack), &[1.0, 0.0, 9.0], 0.0);
    assert_close(&apply([1.0, 2.0, 3.0], |_, x| x.at(1..).prod().grad(x.at(1..))), &[3.0, 2.0], 0.0);
    let by_both: Function = |t, x| t.array((x.square() * 5.0).grad([x, x.square()]));
    assert_close(&apply(2.0, by_both), &[20.0, 5.0], 0.0);
    let at_zero: Function = |t, x| {
        let error = t.zeros(&[2]).variable();
        (x + error).square().jacobian(error)
    };
    assert_close(&apply([3.0, 4.0], at_zero), &[6.0, 0.0, 0.0, 8.0], 0.0);
}

#[test]
fn a_shifted_plan_has_a_slope_for_each_element() {
    let slopes: Function = |t, x| {
        let [repeated, padded] = [x.at(-1..), t.zeros(&[1])].map(|last| t.concatenate([x.at(1..), last], 0));
        t.array([repeated, padded].map(|plan| (plan.at(0) + plan.at(1) * 2.0 + plan.at(2) * 3.0).grad(plan)))
    };
    assert_close(&apply([5.0, 6.0, 7.0], slopes), &[1.0, 2.0, 3.0, 1.0, 2.0, 3.0], 0.0);
}

#[test]
fn a_reverse_pass_keeps_only_what_it_needs() {
    let work = work(&graph_of(|t, x| t.repeat(9, x, |_, v| v.sin() * v.cos()).grad(x), &[]));
    assert_eq!(work.iter().filter(|op| ["sin", "cos"].contains(&op.as_str())).count(), 2, "{work:?}");
    graph_of(|t, x| t.repeat(100_000, x, |i, v| v.add_at(i, x.at(0))).sum().grad(x), &[100_000]);
    let too_large = roneo::trace(|t| {
        let x = t.input_array::<f32>("x", &[100_000]);
        t.output("y", t.repeat(100_000, x, |_, v| v.sin()).sum().grad(x));
    });
    assert!(too_large.unwrap_err().to_string().contains("keeps a carry of shape (100000,) from each"));
}

#[test]
fn a_network_of_scalars_pays_for_a_select_a_neuron_and_not_a_weight() {
    fn network<'t>(t: &'t Trace, x: Var<'t, f64>) -> Var<'t, f64> {
        let layer = |inputs: Vec<Var<'t, f64>>| -> Vec<_> {
            (0..20)
                .map(|row| {
                    (1..20)
                        .fold(inputs[0] * 0.5, |sum, at| sum + inputs[at] * ((20 * row + at) as f64).sin())
                        .relu()
                })
                .collect()
        };
        t.array(layer(layer(x.elements()))).square().sum()
    }
    let graph = roneo::trace(|t| {
        let x = t.input_array("x", &[20]);
        t.output("slopes", network(t, x).grad(x));
    });
    let selects = work(&graph.unwrap()).iter().filter(|op| *op == "where").count();
    assert!(selects <= 3 * 40, "{selects}");
    check(&[0.3, -0.8], |t, x| network(t, (t.arange::<f64>(20) * x.at(0) + x.at(1)).cos()) * 0.01);
}

#[test]
fn a_jacobian_pays_only_for_what_is_not_zero() {
    let banded: Function = |_, x| (x.at(1..) * x.at(..-1).sin()).jacobian(x);
    let work = work(&graph_of(banded, &[15]));
    assert!(work.len() <= 2 * 14 + 1, "{work:?}");
}
