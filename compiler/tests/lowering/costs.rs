//! A target file's costs choose the code.

use std::sync::Arc;

use roneo::{Graph, Options, Program};
use roneo_stencil_db::{Archive, Search};

fn target_like(parent: &str, costs: &str) -> Result<Arc<Archive>, roneo_stencil_db::Error> {
    let catalogue = tempfile::tempdir().unwrap();
    let file = format!("version = 1\nlike = \"{parent}\"\n[costs]\n{costs}\n");
    std::fs::create_dir(catalogue.path().join("targets")).unwrap();
    std::fs::write(catalogue.path().join("targets/mine.toml"), file).unwrap();
    Search::new().catalogue(catalogue.path()).find("mine")
}

/// Six hundred ops, in one chain that repeats itself.
fn iterated_map() -> Graph {
    roneo::trace(|t| {
        let (start, rate) = (t.input::<f32>("x"), t.input::<f32>("rate"));
        t.output("y", (0..200).fold(start, |x, _| rate * x * (1.0 - x)));
    })
    .unwrap()
}

#[test]
fn one_cpu_gets_long_or_short_code_by_its_costs_alone() {
    let code_bytes =
        |archive| Program::compile(iterated_map(), archive, &Options::default()).unwrap().report().code_bytes;
    let roomy = target_like("cortex-m4f", "straight_code = 4096\nlatencies.true_divide = 33").unwrap();
    let divide = roomy.ops().find("divide").unwrap();
    assert_eq!(roomy.methods(roneo_types::Overload { op: divide, signature: 0 })[0].latency, 33);
    let (long, short) = (code_bytes(roomy), code_bytes(Archive::find("cortex-m4f").unwrap()));
    assert!(long >= 600 * 4 && short < long / 4, "{long} and {short}");
}

#[test]
fn a_latency_for_no_op_is_refused() {
    let refusal = target_like("cortex-m4f", "latencies.divied = 14").unwrap_err().to_string();
    assert!(refusal.contains("`divied`, which is no op (did you mean `divide`?)"), "{refusal}");
}
