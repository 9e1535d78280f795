//! What the simplifier removes, where it places the rest, and that it scales.

use roneo::Options;
use roneo::graph::{NodeId, Operation};
use roneo::program::Math;

use crate::harness::{Function, assert_close, graph_of, run, work};

#[track_caller]
fn assert_work(function: Function, expected: &[&str]) {
    assert_eq!(work(&graph_of(function, &[6])), expected);
}

#[test]
fn exact_rewrites_leave_only_the_work_that_is_needed() {
    assert_work(|_, x| (x.at(0) * x.at(1)).maximum(x.at(1) * x.at(0)), &["multiply"]);
    assert_work(|t, x| (x * 1.0 - 0.0) * t.constant(2.0f64).sqrt().sin(), &["multiply"]);
    assert_work(|_, x| x / 8.0 + x / 3.0, &["multiply", "divide", "add"]);
    assert_work(|_, x| x.powi(4), &["multiply", "multiply"]);
    assert_work(|t, x| t.array([x.at(0).sin(), x.at(1).cos()]).at(1), &["cos"]);
    assert_work(|t, x| t.concatenate([x.sin(), x.cos()], 0).at(7..), &["cos"]);
    assert_work(|t, x| t.constant(true).select(x, x.sin()), &[]);
    let views = graph_of(|_, x| x.reshape(&[2, 3]).t().flip(0).at((1.., 1)), &[6]);
    assert_eq!(views.nodes.len(), 2);
    assert_eq!(graph_of(|t, x| t.array(x.t().elements()), &[6]).nodes.len(), 1);
}

#[test]
fn invariant_work_leaves_a_loop_but_not_a_branch() {
    let graph =
        graph_of(|t, x| t.repeat(3, x, |_, v| v * x.sin() + t.cond(v.gt(0.0), || x.exp(), || x)), &[]);
    let depth = |name: &str| {
        let node = (0..graph.nodes.len() as u32).map(NodeId).find(|id| graph.label(*id) == name).unwrap();
        graph.regions[graph[node].region.0 as usize].depth
    };
    assert_eq!([depth("sin"), depth("multiply"), depth("exp")], [0, 1, 2]);
}

#[test]
fn dead_carries_and_stacks_are_dropped() {
    let graph = graph_of(
        |t, x| t.scan([x.at(0); 3], x, |[a, _, c], item| ([a.sin(), c * 2.0, c + item], a.exp())).0[1],
        &[3],
    );
    let loops = graph
        .nodes
        .iter()
        .filter_map(|node| if let Operation::Loop(it) = &node.operation { Some(it) } else { None });
    assert_eq!(loops.map(|it| (it.carries.len(), it.stacks.len())).collect::<Vec<_>>(), [(2, 0)]);
    assert_close(&run(&graph, &[[1.0, 2.0, 3.0].into()])[0], &[8.0], 0.0);
}

#[test]
fn fast_math_drops_zeros_merges_constants_and_splits_chains() {
    let graph = graph_of(|_, x| (x.sin() * 0.0 + (x + 1.0) + 2.0) / 5.0, &[]);
    assert_eq!(work(&graph.prepared(roneo::Math::Fast).unwrap()), ["add", "multiply"]);
    let program = graph.compile_with("native", &Options { math: Math::Fast, ..Options::default() }).unwrap();
    assert_close(&run(program.graph().unwrap(), &[7.0.into()])[0], &[2.0], 1e-15);

    let chain = graph_of(|_, x| x.elements().into_iter().reduce(|a, b| a + b).unwrap(), &[64])
        .prepared(roneo::Math::Fast)
        .unwrap();
    let mut depths = vec![0; chain.nodes.len()];
    for (position, node) in chain.nodes.iter().enumerate() {
        node.operation.for_each_operand(|operand| {
            depths[position] = depths[position].max(depths[operand.0 as usize] + 1)
        });
    }
    assert!(depths.iter().all(|depth| *depth < 20));
    assert_close(&run(&chain, &[[0.5; 64].into()])[0], &[32.0], 0.0);
}

#[test]
fn deep_and_wide_graphs_need_no_stack() {
    let traced = std::thread::Builder::new().stack_size(256 << 10).spawn(|| {
        let deep = graph_of(|_, x| (0..100_000).fold(x, |v, _| v.square() + x).grad(x), &[]);
        let wide =
            graph_of(|t, x| t.array(x.elements().into_iter().map(|v| v.sin())).sum().grad(x), &[100_000]);
        [deep.nodes.len(), wide.nodes.len()]
    });
    assert!(traced.unwrap().join().unwrap().iter().all(|nodes| (200_000..800_000).contains(nodes)));
}

#[test]
fn a_large_composition_is_shared_between_uses_and_keeps_its_bits() {
    let graph = |uses: usize| {
        let graph = roneo::trace(|t| {
            let x = t.input_array::<f32>("x", &[3]).elements();
            for (position, name) in ["y", "z"].into_iter().enumerate().take(uses) {
                t.output(name, t.call::<f32>("logaddexp", (x[position], x[position + 1])));
            }
        });
        graph.unwrap()
    };
    let (once, twice) = (graph(1), graph(2));
    let calls = |graph| work(graph).iter().filter(|name| *name == "logaddexp").count();
    assert_eq!((calls(&once), calls(&twice)), (0, 2));

    let programs = [once, twice].map(|graph| graph.compile("native").unwrap());
    let edges = [0.0, -0.0, 0.3, -7.5, 88.0, 1e-40, f32::INFINITY, f32::NEG_INFINITY];
    for (a, b) in edges.into_iter().flat_map(|a| edges.map(|b| (a, b))) {
        let [inlined, shared] =
            programs.each_ref().map(|program| program.run(&[vec![a, b, 1.0].into()]).unwrap());
        assert_eq!(inlined[0].bytes(), shared[0].bytes(), "{a} and {b}");
    }
}
