//! Shared functions, loops that run while a condition holds, and steps that fail.

use roneo::graph::Operation;
use roneo::{Graph, Tensor, Trace, Var};

use crate::harness::{assert_close, reals, run};

type Real<'t> = Var<'t, f64>;

fn functions(graph: &Graph) -> Vec<String> {
    let name = |node: &roneo::graph::Node| match &node.operation {
        Operation::Function(it) => Some(it.name.clone()),
        _ => None,
    };
    graph.nodes.iter().filter_map(name).collect()
}

fn dynamics<'t>(t: &'t Trace, x: Real<'t>, u: Real<'t>, gain: Real<'t>) -> (Real<'t>, Real<'t>) {
    let damped = t.repeat(2, x, |_, x| x * 0.9 + x.sin() * u);
    let next = t.cond(u.gt(0.0), || damped * gain, || (t.eye::<f64>(2) * 3.0 + x.outer(x)).solve(damped));
    (next, x.norm().square() + u.gt(0.5).select(u.sqrt(), 0.0))
}

/// A rollout with its first and second derivatives, in which the dynamics are shared or written in line.
fn rollout(shared: bool) -> Graph {
    roneo::trace(|t| {
        let (start, u, gain) =
            (t.input_array::<f64>("x", &[2]), t.input::<f64>("u"), t.param("gain", 1.1f64));
        let function = t.function("dynamics", &(start, u), |(x, u)| dynamics(t, x, u, gain));
        let step = |x, u| if shared { function.call((x, u)) } else { dynamics(t, x, u, gain) };
        let mut state = (start, t.constant(0.0));
        for sign in [1.0, -1.0, 0.5, -0.5] {
            let (x, cost) = step(state.0, u * sign);
            state = (x, state.1 + cost);
        }
        let (x, cost) = t.repeat(3, state, |_, (x, total)| {
            let (x, cost) = step(x, u);
            (x, total + cost)
        });
        let y = cost + x.sum();
        let (by_x, by_u, by_gain) = y.grad((start, u, gain));
        t.output("all", t.concatenate([x, by_x, t.array([y, by_u, by_gain, y.jvp(u, 1.0)])], 0));
        t.output("second", t.concatenate([y.hessian(start).ravel(), x.jacobian(start).ravel()], 0));
    })
    .unwrap()
}

#[test]
fn a_shared_function_computes_and_differentiates_as_its_body_does() {
    let inputs = [[0.3, -0.7].into(), 0.8.into()];
    for (shared, inline) in run(&rollout(true), &inputs).iter().zip(run(&rollout(false), &inputs)) {
        assert!(reals(&inline).iter().all(|x| x.is_finite() && *x != 0.0), "{inline}");
        assert_close(shared, &reals(&inline), 1e-13);
    }
}

#[test]
fn a_function_is_kept_once_and_differentiated_once() {
    let chain = |calls: usize| {
        roneo::trace(|t| {
            let x = t.input::<f64>("x");
            let inner = t.function("inner", &x, |x| (0..50).fold(x, |y, _| y.sin() + x * 0.01));
            let outer = t.function("outer", &x, |x| inner.call(inner.call(x)));
            t.output("slope", (0..calls).fold(x, |y, _| outer.call(y)).grad(x));
        })
        .unwrap()
    };
    let (short, long) = (chain(2), chain(42));
    assert_eq!(functions(&long), ["inner", "outer", "inner.vjp", "outer.vjp"]);
    assert_eq!(long.nodes.len() - short.nodes.len(), 40 * 4, "a call and its result, forward and back");
    assert!(reals(&run(&long, &[0.5.into()])[0])[0] > 0.0);
}

#[test]
fn misused_functions_are_refused() {
    let refusal = |program: fn(&Trace)| roneo::trace(program).unwrap_err().to_string();
    let wrong_shape = refusal(|t| {
        let double = t.function("double", &t.zeros::<f32>(&[2]), |x| x * 2.0);
        double.call(t.zeros(&[3]));
    });
    assert!(
        wrong_shape.ends_with("`double` takes float32 of shape (2,), not float32 of shape (3,)"),
        "{wrong_shape}"
    );
    let escaped = refusal(|t| {
        let (x, mut kept) = (t.input::<f32>("x"), None);
        t.repeat(2, x, |_, carry| kept.insert(t.function("add", &x, |y| y + carry)).call(x));
        kept.unwrap().call(x);
    });
    assert!(escaped.contains("was used outside it"), "{escaped}");
    let too_deep = refusal(|t| {
        let x = t.input::<f32>("x");
        (0..40).fold(t.function("f", &x, |x| x + 1.0), |inner, _| t.function("f", &x, |x| inner.call(x)));
    });
    assert!(too_deep.contains("32 calls inside one another"), "{too_deep}");
}

/// Halves a number until it is at most one.
fn halving(bound: Option<usize>) -> Graph {
    roneo::trace(|t| {
        let x = t.input::<f64>("x");
        let (y, steps) =
            t.repeat_while(bound, (x, t.constant(0)), |(y, _)| y.gt(1.0), |(y, n)| (y / 2.0, n + 1));
        let slope = if bound.is_some() { y.grad(x) } else { y.jvp(x, 1.0) };
        t.output("all", t.array([y, steps.astype(), slope]));
    })
    .unwrap()
}

#[test]
fn a_while_loop_tests_first_and_fails_past_its_bound() {
    for graph in [halving(Some(3)), halving(None)] {
        for (x, expected) in [(0.5, [0.5, 0.0, 1.0]), (3.0, [0.75, 2.0, 0.25]), (8.0, [1.0, 3.0, 0.125])] {
            assert_eq!(run(&graph, &[x.into()]), [Tensor::from(expected), 0.into()]);
        }
    }
    assert_eq!(run(&halving(None), &[1024.0.into()])[0], [1.0, 10.0, 1.0 / 1024.0].into());
    for (bound, x) in [(3, 9.0), (0, 2.0)] {
        let graph = halving(Some(bound));
        let reason = graph.reason(run(&graph, &[x.into()])[1].element(0).get().unwrap()).unwrap();
        assert_eq!(reason.message, format!("a loop has not ended after {bound} iterations"));
    }
}

#[test]
fn a_failed_step_names_its_first_reason_and_keeps_its_state() {
    let graph = roneo::trace(|t| {
        let (x, total) = (t.input::<i32>("x"), t.state("total", [0, 0]));
        let checked = t.function("checked", &x, |x| {
            t.fail_if(x.eq(13), "unlucky");
            x
        });
        t.fail_if(x.lt(0), "negative");
        t.cond(x.gt(100), || t.fail_if(x.gt(50), "too large"), || ());
        let last = t.repeat(3, x, |_, x| {
            t.fail_if(x.eq(14) | x.eq(-1), "just past");
            checked.call(x) + 1
        });
        total.set_next(total + t.constant([1, 0]) + t.constant([0, 1]) * last);
    })
    .unwrap();
    let mut instance = graph.compile("native").unwrap().instance().unwrap();
    let steps = [
        (1, ""),
        (-1, "negative"),
        (60, ""),
        (101, "too large"),
        (11, "unlucky"),
        (13, "unlucky"),
        (14, "just past"),
        (10, ""),
    ];
    for (x, expected) in steps {
        instance.set_input("x", &[x]).unwrap();
        instance.step();
        let reason = graph.reason(instance.output::<i32>("failure").unwrap()[0]);
        assert_eq!(reason.map_or("", |reason| &reason.message), expected, "at {x}");
        assert!(reason.is_none_or(|reason| reason.location.as_ref().unwrap().file.ends_with("functions.rs")));
        run(&graph, &[x.into()]);
    }
    assert_eq!(instance.state::<i32>("total").unwrap(), [3, 4 + 63 + 13]);
}
