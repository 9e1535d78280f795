//! Each mistake is an error that names its cause and the user's line.

use roneo::graph::limits;
use roneo::library::{self, Index};
use roneo::{Builder, DType, Error, Literal, Trace, Var};

#[track_caller]
fn assert_refused(message: &str, program: impl for<'t> FnOnce(&'t Trace, Var<'t, f32>)) {
    let error = roneo::trace(|t| program(t, t.input_array("x", &[2, 3]))).unwrap_err();
    assert!(error.to_string().contains(message), "{error}");
    assert!(matches!(&error, Error::At(location, _) if *location.file == *file!()), "{error}");
}

#[test]
fn the_first_mistake_is_reported_at_its_line() {
    let line = line!() + 2;
    let result = roneo::trace(|t| {
        let wrong = t.zeros::<f32>(&[2]) + t.zeros(&[3]);
        let [a, b] = t.repeat(2, wrong, |_, v| v.sin().at(9)).split();
        t.output("y", t.cond(a.gt(b), || a.grad(b), || b));
    });
    let expected = format!("{}:{line}: shapes (2,) and (3,) do not broadcast together", file!());
    assert_eq!(result.unwrap_err().to_string(), expected);
}

#[test]
fn shapes_and_indices_are_checked() {
    assert_refused("shapes (2, 3) and (2, 3) do not fit `matmul`", |_, x| _ = x.matmul(x));
    assert_refused("cannot reshape (2, 3) into (4, -1)", |_, x| _ = x.reshape(&[4, -1]));
    assert_refused("index 3 is out of range for an axis of length 3", |_, x| _ = x.at((0, 3)));
    assert_refused("index -3 is out of range", |t, x| _ = x.at(t.constant([0, -3])));
    assert_refused("too many", |_, x| _ = x.at((0, 0, 0)));
    assert_refused("axis 2 is out of range", |_, x| _ = x.sum_over(2));
    assert_refused("an empty axis has no maximum", |_, x| _ = x.at(..0).max());
    assert_refused("needs square matrices", |_, x| _ = x.cholesky());
    assert_refused("does not broadcast to (3,)", |_, x| _ = x.set(0, [1.0, 2.0]));
    assert_refused("must be a scalar", |t, x| _ = t.cond(x.gt(0.0), || x, || x));
    assert_refused("return shapes (2, 3) and (3, 2)", |t, x| _ = t.cond(x.any(), || x, || x.t()));
    assert_refused("has shape (2, 3), but its next value has (3, 2)", |t, x| {
        _ = t.repeat(2, x, |_, v| v.t())
    });
}

#[test]
fn names_states_and_regions_are_checked() {
    assert_refused("two inputs are named `x`", |t, _| _ = t.input::<f32>("x"));
    assert_refused("two states or parameters are named `k`", |t, _| {
        _ = (t.state("k", 0f32), t.param("k", 0f32))
    });
    assert_refused("did you mean `tanh`", |_, x| _ = x.apply("tahn"));
    assert_refused("the result is bool, not float32", |_, x| _ = x.apply("isnan"));
    assert_refused("must start from a constant", |t, x| _ = t.state("s", x));
    assert_refused("two outputs are named `y`", |t, x| (0..2).for_each(|_| t.output("y", x)));
    assert_refused("output `y` is named inside a loop", |t, x| t.repeat(2, (), |_, ()| t.output("y", x)));
    assert_refused("only a state", |_, x| x.set_next(x));
    assert_refused("set twice", |t, _| [t.state("s", 0f32); 2].iter().for_each(|state| state.set_next(1.0)));
    assert_refused("inside a loop", |t, _| {
        let outer = t.state("s", 0f32);
        t.repeat(2, (), |_, ()| outer.set_next(1.0));
    });
    assert_refused("wrap it in `variable`", |t, x| _ = x.sum().grad(t.zeros::<f32>(&[2])));
    assert_refused("repeats a value", |_, x| _ = x.sum().grad(x.tile(&[2])));
    assert_refused("repeats a value", |t, x| _ = x.sum().grad(t.array([x.sum(), x.max(), x.sum()])));
    assert_refused("used outside it", |t, x| {
        let mut leaked = x;
        t.repeat(2, x, |_, v| std::mem::replace(&mut leaked, v));
        _ = leaked.sin();
    });
    roneo::trace(|outer| assert_refused("another trace", |_, x| _ = x.at(outer.constant(0i32)))).unwrap();
}

#[test]
fn limits_are_refused_at_once() {
    fn nest<'t>(t: &'t Trace, x: Var<'t, f32>, depth: usize) -> Var<'t, f32> {
        if depth == 0 { x } else { t.repeat(2, x, |_, v| nest(t, v, depth - 1)) }
    }
    assert_refused("limit of 32 nested", |t, x| _ = nest(t, x, limits::NESTING + 1));
    assert_refused("limit of 32 axes", |t, _| _ = t.zeros::<f32>(&[1; limits::RANK + 1]));
    assert_refused("limit of 536870911 float32 elements", |_, x| _ = x.tile(&[usize::MAX, usize::MAX]));
    assert_refused("shape (1099511627776, 1099511627776) exceeds", |t, _| _ = t.eye::<f32>(1 << 40));
    assert_refused("values", |t, _| _ = t.zeros::<u8>(&[limits::NODES + 1]).elements());
    assert_refused("iterations", |t, x| _ = t.repeat(usize::MAX, x, |_, v| v));
}

#[test]
fn stores_that_would_lose_range_or_precision_ask_for_astype() {
    let mut b = Builder::new().unwrap();
    let (wide, counts) =
        (b.input("wide", DType::F64, &[]).unwrap(), b.input("counts", DType::I32, &[3]).unwrap());
    let narrow = b.constant(&0f32.into()).and_then(|zero| b.state("narrow", zero)).unwrap();
    let first = [Index::At(0.into())];
    for error in [
        b.set_next(narrow, wide).err(),
        library::set(&mut b, counts, &first, narrow).err(),
        library::set(&mut b, counts, &first, 1.5).err(),
    ] {
        assert!(error.unwrap().to_string().contains("`astype`"));
    }
    let error = b.eval(counts + Literal::Int(1 << 40)).unwrap_err();
    assert!(error.to_string().contains("does not fit int32"), "{error}");
}
