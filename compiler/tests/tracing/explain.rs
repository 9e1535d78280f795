//! Finding the op that made a NaN, and drawing a graph.

use roneo::Tensor;

use crate::harness::{Function, graph_of};

fn explain(x: impl Into<Tensor>, function: Function) -> Option<String> {
    let x = x.into();
    let explanation = graph_of(function, x.shape()).explain(&[("x", x)]).unwrap()?;
    Some(roneo::Explanation { location: None, ..explanation }.to_string())
}

#[test]
fn the_op_is_named_with_its_operands_and_line() {
    let line = line!() + 1;
    let graph = graph_of(|_, x| (x - 5.0).sqrt() * 2.0, &[]);
    let explanation = graph.explain(&[("x", 1.0.into())]).unwrap().unwrap();
    assert_eq!(
        explanation.to_string(),
        format!("{}:{line}: sqrt(-4.0) gives nan, which reaches `y`", file!())
    );
    assert_eq!(graph.explain(&[("x", 9.0.into())]).unwrap(), None);
}

#[test]
fn only_what_reaches_an_output_is_blamed() {
    assert_eq!(explain(-4.0, |_, x| x.gt(0.0).select(x.sqrt(), 0.0)), None);
    let cases: [(Function, &str); 4] = [
        (|_, x| x.gt(0.0).select(x.sqrt(), 1.0 / (x + 4.0)).sum(), "divide(1.0, 0.0) gives inf"),
        (|_, x| x.log().flip(0).at(..2).dot(x.at(1..)), "log(0.0) gives -inf"),
        (|t, x| t.scan(x.at(2), x.abs(), |v, item| (v - 2.0, v.sqrt() * item)).1, "sqrt(-1.0) gives nan"),
        (|_, x| (x.abs() * 4e307).sum(), "add.reduce([1.6e+308 0.0e+000 1.2e+308]) gives inf"),
    ];
    for (function, expected) in cases {
        assert_eq!(explain([-4.0, 0.0, 3.0], function).unwrap(), format!("{expected}, which reaches `y`"));
    }
    assert_eq!(explain(1.0, |_, x| x + f64::INFINITY).unwrap(), "add(1.0, inf) gives inf, which reaches `y`");
    assert_eq!(explain(f64::NAN, |_, x| x.sin()).unwrap(), "`x` holds nan, which reaches `y`");
}

#[test]
fn dot_boxes_loops_and_keeps_names_as_text() {
    let graph = roneo::trace(|t| t.output("y", t.repeat(3, t.input::<f32>("a\"] \\n"), |_, v| v.sin())));
    let dot = graph.unwrap().to_dot();
    assert!(dot.contains(r#"n0 [label="input a\"] \\n\nfloat32"];"#), "{dot}");
    assert!(
        dot.contains(
            "subgraph cluster1 {\n  n1 [label=\"carry 0\\nfloat32\"];\n  n2 [label=\"sin\\nfloat32\"];\n  }"
        ),
        "{dot}"
    );
    assert!(dot.contains("n1 -> n2;") && dot.contains("n4 -> out0;"), "{dot}");
}
