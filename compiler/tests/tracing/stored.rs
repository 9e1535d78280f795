//! Graphs as text and as bytes. The harness also takes every graph that it runs through both.

use std::sync::Arc;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use roneo::graph::{self, SourceRole};
use roneo::{Complex32, Graph, Tensor};

use crate::harness::run;

/// A little of everything.
fn sample() -> Graph {
    roneo::trace(|t| {
        let (m, i) = (t.input_array::<f32>("m \"θ\"\n", &[3, 5]), t.input::<i32>("i"));
        let level = t.state("level", [0.5f32, -0.0, f32::INFINITY]);
        let turn = t.param("turn", Complex32::new(-1e-7, -2.5e20));
        let square = t.function("square", &level, |v| v * v);
        let (last, rows) = t.scan(level, m.t(), |sum, column| (sum + square.call(column), sum.max()));
        t.fail_if(i.gt(9), "too far");
        level.set_next(t.cond(i.lt(0), || last, || m.matmul(rows).set(i, 2.0)));
        t.output("y", t.concatenate([m.at(i) * t.arange(5), t.array([last.at(0), rows.at(2)])], 0));
        t.output("z", turn * turn);
    })
    .unwrap()
}

#[test]
fn text_keeps_lines_if_asked_and_survives_an_editor() {
    let graph = sample();
    let text = format!("{graph:#}");
    assert!(text.contains("stored.rs\":") && !graph.to_string().contains("stored.rs"));
    let saved = format!(
        "\u{feff}# A comment\r\n\r\n{}",
        text.replace('\n', "  # another\r\n").replace(" = ", "\t=  ")
    );
    for saved in [saved.replace("\r\n", "\r"), saved] {
        assert_eq!(format!("{:#}", Graph::parse(&saved).unwrap()), text);
    }
}

#[test]
fn a_wrong_graph_is_refused_with_its_place() {
    let x = "%0: float32[4] = input \"x\"\n";
    for (rest, message) in [
        ("%1: float32[4] = sine(%0)", "line 2: there is no op `sine`"),
        ("%1: int32[4] = sin(%0)", "line 2: `sin` does not take (float32) and give int32"),
        ("%1: float32[4] = add(%0, %2)", "line 2: %2 is not defined above"),
        ("%1: uint8 = scalar 256", "line 2: expected a number of type uint8 at `256`"),
        ("output y %0", "line 2: expected a string in quotes at `y %0`"),
        ("next %0 %0", "line 2: only a state has a next value"),
        (
            "%1: float32[3] = sin(%0)",
            "own shape; a `view` broadcasts others (it is float32[3], from float32[4])",
        ),
        ("\n%9: float32[4] = sin(%0)\n%1: float32[3] = sin(%9)", "line 4: %1: an op takes"),
        ("%1: float32[4] = sin(%0", "line 2: expected `,` or `)` at its end"),
        ("%1: float32[2] = param \"k\" [1.0]", "\"k\": it needs one initial number for each element"),
        ("%1: float32 = input \"x\"", "\"x\": another port has this name"),
        ("%1: float32[2] = view %0 from 2 by [2]", "line 2: %1: a view has"),
        ("^1 %1: int32 = counter\n%2 = loop ^1 times 0 carries []", "%2: its count is out of range"),
        (
            "^1 %1: int32 = counter\n%2 = loop ^1 times 2 carries []\n%3: int32 = negative(%1)",
            "%3: an operand has left its region",
        ),
        ("%1 = function \"f\" ^1 [] -> [%0]", "%1: a function uses a value that is not its argument"),
        ("reason \"why\"", "its last output is not `failure`"),
    ] {
        let error = Graph::parse(&format!("{x}{rest}")).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn bytes_name_ops_by_their_stable_ids() {
    let graph = sample();
    let mut later = (*graph.ops).clone();
    later.ops.iter_mut().for_each(|op| op.signatures.reverse());
    later.ops.reverse();
    let read = graph::Graph::from_bytes(&graph.to_bytes(), Arc::new(later.clone())).unwrap();
    assert_eq!(format!("{read:#}"), format!("{graph:#}"));
    later.ops.retain(|op| op.name != "maximum");
    let error = graph::Graph::from_bytes(&graph.to_bytes(), Arc::new(later)).unwrap_err().to_string();
    assert!(error.contains("uses `maximum`"), "{error}");
}

/// Whatever the verifier lets through must compile, and run as the interpreter does.
#[test]
fn a_damaged_graph_is_refused_or_runs() {
    let cases = std::env::var("RONEO_FUZZ_CASES").map_or(3000, |cases| cases.parse().unwrap());
    let (graph, mut rng, mut accepted) = (sample(), SmallRng::seed_from_u64(0), 0);
    let (bytes, text) = (graph.to_bytes(), graph.to_string().into_bytes());
    for case in 0..cases {
        let mut damaged = if case % 2 == 0 { bytes.clone() } else { text.clone() };
        for _ in 0..rng.random_range(1..3) {
            let (at, from) = (rng.random_range(0..damaged.len()), rng.random_range(0..damaged.len()));
            damaged[at] = match damaged[at] {
                b'0'..=b'9' => rng.random_range(b'0'..=b'9'),
                byte if rng.random() => byte.wrapping_add_signed(rng.random_range(-2..3)),
                _ => damaged[from],
            };
        }
        let read = match case % 2 {
            0 => Graph::from_bytes(&damaged),
            _ => Graph::parse(&String::from_utf8_lossy(&damaged)),
        };
        let Ok(read) = read else { continue };
        let input = |source: &graph::Source| {
            let (dtype, shape) = (read[source.node].dtype, read.shape(source.node));
            let bytes = (0..read.size(source.node) * dtype.bytes() as usize)
                .map(|at| [2, 0, 64, 63][at % 4] * u8::from(!shape.is_empty() || at == 0));
            Tensor::from_bytes(dtype, shape, Vec::from_iter(bytes)).unwrap()
        };
        run(&read, &Vec::from_iter(read.sources.iter().filter(|it| it.role == SourceRole::Input).map(input)));
        accepted += 1;
    }
    assert!(accepted > cases / 50 && accepted < cases / 2, "{accepted}");
}
