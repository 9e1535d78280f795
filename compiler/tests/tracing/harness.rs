//! Runs graphs both compiled and interpreted.

use roneo::builder::{Builder, Sources};
use roneo::graph::{NodeId, SourceRole};
use roneo::{Complex64, Graph, Literal, Tensor, Trace, Var};

/// Every element, widened.
pub fn numbers(tensor: &Tensor) -> Vec<Complex64> {
    let widen = |literal| match literal {
        Literal::Bool(value) => f64::from(u8::from(value)).into(),
        Literal::Int(value) => (value as f64).into(),
        Literal::Float(value) => value.into(),
        Literal::Complex(value) => value,
    };
    tensor.elements().map(|element| widen(element.to_literal())).collect()
}

pub fn reals(tensor: &Tensor) -> Vec<f64> {
    numbers(tensor).iter().map(|number| number.re).collect()
}

/// Whether two lists agree within a share of the largest finite number, or of one.
pub fn is_close(found: &[Complex64], expected: &[Complex64], tolerance: f64) -> bool {
    let scale = expected.iter().filter(|it| it.is_finite()).fold(1.0, |most, it| it.norm().max(most));
    let agree = |(a, b): (&Complex64, &Complex64)| {
        a == b || (a.is_nan() && b.is_nan()) || (a - b).norm() <= tolerance * scale
    };
    found.len() == expected.len() && found.iter().zip(expected).all(agree)
}

#[track_caller]
pub fn assert_close(found: &Tensor, expected: &[f64], tolerance: f64) {
    let wanted: Vec<Complex64> = expected.iter().map(Complex64::from).collect();
    assert!(is_close(&numbers(found), &wanted, tolerance), "{found} is not {expected:?}");
}

/// The outputs of the first step, for inputs in order. The compiled program must give the interpreter's bits,
/// and the graph must survive as text and as bytes.
#[track_caller]
pub fn run(graph: &Graph, inputs: &[Tensor]) -> Vec<Tensor> {
    if graph.constants.iter().all(|constant| constant.len() < 1 << 16) {
        let text = format!("{graph:#}");
        assert_eq!(format!("{:#}", Graph::parse(&text).unwrap()), text);
        assert_eq!(format!("{:#}", Graph::from_bytes(&graph.to_bytes()).unwrap()), text);
    }
    let names =
        graph.sources.iter().filter(|source| source.role == SourceRole::Input).map(|source| &source.name[..]);
    let expected = graph.interpret(&names.zip(inputs.iter().cloned()).collect::<Vec<_>>()).unwrap().outputs;
    let mut buffers: Vec<Vec<u8>> = expected.iter().map(|output| vec![0; output.bytes().len()]).collect();
    let mut outputs: Vec<&mut [u8]> = buffers.iter_mut().map(Vec::as_mut_slice).collect();
    let inputs: Vec<&[u8]> = inputs.iter().map(|input| &input.bytes()[..]).collect();
    graph.compile("native").unwrap().instance().unwrap().step_into(&inputs, &mut outputs).unwrap();
    for ((name, _), (bytes, expected)) in graph.outputs.iter().zip(buffers.into_iter().zip(&expected)) {
        let found = Tensor::from_bytes(expected.dtype(), expected.shape(), bytes).unwrap();
        let text = |tensor: &Tensor| tensor.elements().map(|it| it.to_string()).collect::<Vec<_>>();
        assert_eq!(text(&found), text(expected), "`{name}` compiled, and interpreted");
    }
    expected
}

pub fn finish(builder: &mut Builder, outputs: &[NodeId]) -> Graph {
    let named: Vec<_> = outputs.iter().enumerate().map(|(at, node)| (format!("y{at}"), *node)).collect();
    Graph::finish(builder, &named, Sources::All).unwrap()
}

/// A builder with an input like each of these.
pub fn with_inputs(values: &[Tensor]) -> (roneo::Builder, Vec<NodeId>) {
    let mut builder = roneo::Builder::new().unwrap();
    let declare = |(at, value): (usize, &Tensor)| {
        builder.input(&format!("x{at}"), value.dtype(), value.shape()).unwrap()
    };
    let inputs = values.iter().enumerate().map(declare).collect();
    (builder, inputs)
}

/// A function of one `float64` value.
pub type Function = for<'t> fn(&'t Trace, Var<'t, f64>) -> Var<'t, f64>;

pub fn graph_of(function: Function, shape: &[usize]) -> Graph {
    roneo::trace(|t| t.output("y", function(t, t.input_array("x", shape)))).unwrap()
}

#[track_caller]
pub fn apply(x: impl Into<Tensor>, function: Function) -> Tensor {
    let x = x.into();
    run(&graph_of(function, x.shape()), &[x]).remove(0)
}

/// The label of each node that computes.
pub fn work(graph: &Graph) -> Vec<String> {
    let labels = (0..graph.nodes.len() as u32).map(|id| graph.label(NodeId(id)));
    labels
        .filter(|label| !["input", "constant", "view", "pack"].iter().any(|free| label.starts_with(free)))
        .collect()
}
