//! The benchmark kernels give the interpreter's bits on every target and in a batch.

use roneo::Graph;
use roneo_benches::workloads::{ARRAY_FORMS, WORKLOADS, Workload};

use crate::harness::{Columns, Runner, WIDTHS, assert_batch, compare, interpret};

fn kernels() -> impl Iterator<Item = (Workload, Graph)> {
    let scalar = WORKLOADS.into_iter().map(|workload| (workload, workload.graph().unwrap()));
    scalar.chain(ARRAY_FORMS.into_iter().map(|form| (form.scalar, form.graph().unwrap())))
}

/// The sample input, turned by one more place in each row.
fn inputs(workload: Workload, rows: usize) -> Columns {
    let sample = workload.sample();
    let row = |row| sample.iter().cycle().skip(row).take(sample.len());
    vec![(0..rows).flat_map(row).flat_map(|x| x.to_le_bytes()).collect()]
}

#[test]
fn workloads_agree_on_every_target() {
    let mut runners: Vec<Runner> = Runner::all().collect();
    for (workload, graph) in kernels() {
        let inputs = inputs(workload, 2);
        let expected = interpret(&graph, 2, &inputs);
        for runner in &mut runners {
            let result =
                runner.simulate(&graph, 2, &inputs).and_then(|found| compare(&graph, &found, &expected));
            assert_eq!(result, Ok(()), "{} on {}", workload.name, runner.target);
        }
    }
}

#[test]
fn workloads_agree_in_a_batch() {
    let mut runners = WIDTHS.map(Runner::new);
    for (workload, graph) in kernels() {
        let inputs = inputs(workload, 9);
        assert_batch(&mut runners, &graph, 9, &inputs, &interpret(&graph, 9, &inputs));
    }
}

#[test]
fn the_network_fits_in_two_kilobytes_beside_its_weights() {
    let network = ARRAY_FORMS.iter().find(|form| form.scalar.name == "policy_network").unwrap();
    let report = network.graph().unwrap().compile("cortex-m4f").unwrap().report();
    let weights = 4 * (19 * 64 + 65 * 64 + 65 * 4);
    assert!(report.code_bytes <= 2000 && report.const_bytes <= weights + 64, "{report}");
}
