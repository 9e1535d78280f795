//! Faults that are planted in properties, to see that random graphs shrink.

use roneo::Graph;
use roneo::graph::{NodeId, Operation, RegionId};

use crate::random::{self, Case, Style};
use crate::shrink::counterexample;

fn labels(graph: &Graph) -> Vec<String> {
    (0..graph.nodes.len() as u32).map(|id| graph.label(NodeId(id))).collect()
}

/// The first few graphs of 40 nodes or more in which `is_faulty` finds something, each shrunk and read from its text.
fn shrunk(style: Style, is_faulty: fn(&Graph) -> bool) -> Vec<Graph> {
    let property = |Case(graph): &Case| if is_faulty(graph) { Err("planted".into()) } else { Ok(()) };
    let large = (0..200).map(|seed| random::graph(seed, style)).filter(|graph| graph.nodes.len() >= 40);
    let found = large.filter_map(|graph| counterexample(Case(graph), property)).take(3);
    let graphs: Vec<Graph> = found.map(|(case, _)| Graph::parse(&format!("{case:?}")).unwrap()).collect();
    assert_eq!(graphs.len(), 3);
    graphs
}

#[test]
fn a_fault_in_one_op_shrinks_to_that_op() {
    for style in [Style::Scalars, Style::Arrays] {
        for graph in shrunk(style, |graph| labels(graph).contains(&"arctan".into())) {
            assert!(graph.nodes.len() == 2 && labels(&graph)[1] == "arctan", "{graph}");
        }
    }
}

#[test]
fn a_fault_inside_a_loop_shrinks_to_a_small_loop() {
    let is_faulty = |graph: &Graph| {
        let has_loop = graph.nodes.iter().any(|node| matches!(node.operation, Operation::Loop(_)));
        has_loop
            && graph
                .nodes
                .iter()
                .any(|node| node.region != RegionId(0) && matches!(node.operation, Operation::Put { .. }))
    };
    for graph in shrunk(Style::Control, is_faulty) {
        assert!(is_faulty(&graph) && graph.nodes.len() <= 25, "{graph}");
    }
}

#[test]
#[should_panic(expected = "seed 0: planted\nshrunk to:\n%0: ")]
fn a_panic_is_reported_with_the_seed_and_the_graph() {
    random::assert_holds(0, Style::Arrays, |_| panic!("planted"));
}
