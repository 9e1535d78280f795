//! State, scopes, loops and conds, and values that start from bare numbers.

use roneo::builder::{Arg, Builder, Iteration, Result, Sources};
use roneo::graph::NodeId;
use roneo::library::{self, Index};
use roneo::{DType, Tensor};

use crate::harness::{apply, assert_close, finish, run, with_inputs};

#[test]
fn states_commit_together_and_scopes_keep_them_apart() {
    let graph = roneo::trace(|t| {
        for (name, step) in [("left", 1), ("right", 10)] {
            t.scope(name, || {
                let (a, b, kept) = (t.state("a", 0i32), t.state("b", 1i32), t.state("kept", 7i32));
                a.set_next(b);
                b.set_next(a + t.param::<i32>("step", step));
                t.output(name, t.array([a, b, kept]));
            });
        }
    });
    let mut instance = graph.unwrap().compile("native").unwrap().instance().unwrap();
    instance.set_param("right.step", &[100]).unwrap();
    (0..4).for_each(|_| instance.step());
    assert_eq!(instance.output::<i32>("left").unwrap(), [2, 2, 7]);
    assert_eq!(instance.output::<i32>("right").unwrap(), [101, 200, 7]);
}

#[test]
fn loops_scans_and_conds_compute_what_they_say() {
    assert_close(&apply(1.0, |t, x| t.repeat(5, x, |i, v| v * 2.0 + i.astype())), &[58.0], 0.0);
    assert_close(&apply(1.0, |t, x| t.repeat(0, x, |_, v| v * 2.0)), &[1.0], 0.0);
    assert_close(
        &apply(1.0, |t, x| t.repeat_until(99, x, |_, v| (v * 3.0, (v * 3.0).gt(20.0)))),
        &[27.0],
        0.0,
    );
    assert_close(
        &apply([1.0, 2.0, 3.0], |t, x| t.scan(t.constant(0.0), x, |sum, x| (sum + x, sum * x)).1),
        &[0.0, 2.0, 9.0],
        0.0,
    );
    assert_close(&apply([0.0; 0], |t, x| t.scan(t.constant(0.0), x, |sum, x| (sum + x, x)).1), &[], 0.0);
    for (x, expected) in [(4.0, 2.0), (-4.0, 4.0)] {
        assert_close(&apply(x, |t, x| t.cond(x.gt(0.0), || x.sqrt(), || -x)), &[expected], 0.0);
    }
    assert_close(&apply(4.0, |t, x| t.cond(t.constant(false), || x.sqrt(), || -x)), &[-4.0], 0.0);
    // The same work in both branches, and again after them.
    assert_close(
        &apply(4.0, |t, x| t.cond(x.lt(0.0), || x.sqrt(), || x.sqrt() + 1.0) * x.sqrt()),
        &[6.0],
        0.0,
    );
}

/// Traces a state that starts from a literal, and gives its value after two steps.
fn state_after(
    first: impl Into<Arg> + Copy,
    x: Tensor,
    next: fn(&mut Builder, NodeId, NodeId) -> Result<NodeId>,
) -> Tensor {
    let mut builder = roneo::Builder::new().unwrap();
    loop {
        let (input, state) =
            (builder.input("x", x.dtype(), x.shape()).unwrap(), builder.state("s", first).unwrap());
        let value = next(&mut builder, state, input).unwrap();
        builder.set_next(state, value).unwrap();
        match builder.retrace() {
            Some(fresh) => builder = fresh,
            None => break,
        }
    }
    let graph = finish(&mut builder, &[]);
    let (_, once) = graph.interpret(&[("x", x.clone())]).unwrap().states.remove(0);
    graph.interpret(&[("x", x), ("s", once)]).unwrap().states.remove(0).1
}

#[test]
fn a_state_from_a_bare_number_takes_the_type_that_is_stored() {
    let sum = |builder: &mut Builder, state, x| builder.eval(state + x);
    assert_eq!(state_after(0.1, 1f64.into(), sum), 2.1f64.into());
    assert_eq!(state_after(0, 0.25f32.into(), sum), 0.5f32.into());
    assert_eq!(state_after(0, 200u8.into(), sum), 144u8.into());
    assert_eq!(state_after(0.5, 2i32.into(), sum), 4.5f32.into());
    assert_eq!(state_after(0, [1f32, 2.0].into(), sum), [2f32, 4.0].into());
    assert_eq!(state_after(1, u64::MAX.into(), |builder, state, x| builder.eval(state * 3 + x)), 5u64.into());
    assert_eq!(state_after(0, 0u8.into(), |builder, state, _| builder.eval(state + 1000)), 2000i32.into());
    assert_eq!(
        state_after(false, 3i32.into(), |builder, state, x| builder.eval(state | x.above(2))),
        true.into()
    );
}

#[test]
fn carries_and_arrays_from_bare_numbers_take_the_type_that_is_stored() {
    let x: [Tensor; 1] = [0.5f64.into()];
    let (mut b, inputs) = with_inputs(&x);
    let zeros = b.bare_array(&[0i64; 3].into()).unwrap();
    let results = b.iterate(3, false, &[0.1.into(), 0.into(), zeros.into()], |b, i, carries| {
        let gain = b.param("declared once", 2.0)?;
        let (sum, count) = (b.eval(carries[0] + inputs[0] * gain)?, b.eval(carries[1] + 1)?);
        Ok(Iteration::carrying([sum, count, library::set(b, carries[2], &[Index::At(i.into())], sum)?]))
    });
    let mut outputs = results.unwrap().carries;
    let tenths = b.bare_array(&[0.1, 0.2].into()).unwrap();
    let changed = library::set(&mut b, tenths, &[Index::At(0.into())], 0.3).unwrap();
    outputs.extend([
        tenths,
        b.eval(tenths * inputs[0]).unwrap(),
        library::set(&mut b, changed, &[Index::At(1.into())], inputs[0]).unwrap(),
    ]);
    let expected: [Tensor; 6] = [
        3.1f64.into(),
        3i32.into(),
        [1.1f64, 2.1, 3.1].into(),
        [0.1f64, 0.2].into(),
        [0.05f64, 0.1].into(),
        [0.3f64, 0.5].into(),
    ];
    assert_eq!(run(&finish(&mut b, &outputs), &x), expected);
}

#[test]
fn a_builder_is_finished_many_times_and_survives_mistakes() {
    let mut b = roneo::Builder::new().unwrap();
    let [p, q] = ["p", "q"].map(|name| b.input(name, DType::F32, &[]).unwrap());
    let (twice, sum) = (b.eval(q * 2).unwrap(), b.eval(p + q).unwrap());
    assert!(
        b.iterate(2, false, &[p.into()], |b, _, _| b.call("nothing", &[]).map(|_| Iteration::default()))
            .is_err()
    );
    assert_eq!(b.depth(), 0);
    for _ in 0..2 {
        let only_q = b.finish(&[("y".into(), twice)], Sources::Used).unwrap();
        assert_eq!(run(&only_q, &[3f32.into()]), [6f32.into()]);
        assert_eq!(run(&finish(&mut b, &[sum]), &[1f32.into(), 3f32.into()]), [4f32.into()]);
    }
    assert_eq!(b.evaluate(sum).unwrap(), None);
    let matrix = b.constant(&[[2f32, 0.0], [0.0, 4.0]].into()).unwrap();
    let inverse = library::inv(&mut b, matrix).unwrap();
    assert_eq!(b.evaluate(inverse).unwrap(), Some([[0.5f32, 0.0], [0.0, 0.25]].into()));
}
