//! The kernels give the same results as plain Rust, compiled from scalars and compiled from arrays.

use roneo::Graph;
use roneo_benches::tape::{Entry, Tape};
use roneo_benches::workloads::{ARRAY_FORMS, WORKLOADS, Workload};

fn assert_agrees(workload: Workload, graph: &Graph, tolerance: f32) {
    let (x, mut instance) = (workload.sample(), graph.compile("native").unwrap().instance().unwrap());
    instance.set_input("x", &x).unwrap();
    instance.step();
    assert_close(workload, instance.output("y").unwrap(), tolerance);
}

fn assert_close(workload: Workload, found: &[f32], tolerance: f32) {
    let expected = (workload.plain)(&workload.sample());
    assert_eq!(found.len(), expected.len());
    let scale = expected.iter().fold(0f32, |most, y| most.max(y.abs()));
    for (found, expected) in found.iter().zip(expected) {
        assert!(
            (found - expected).abs() <= tolerance * scale,
            "{}: {found} is not {expected}",
            workload.name
        );
    }
}

#[test]
fn plain_kernels_agree_with_their_python_forms() {
    let checksums = [16.27256, 14.22839, 98.40762, 4346.181, 3.787605, 521.2416, 5635.725];
    for (workload, expected) in WORKLOADS.into_iter().zip(checksums) {
        let y = (workload.plain)(&workload.sample());
        let found: f64 = y
            .iter()
            .zip([1.0, 2.0, 3.0].repeat(y.len()))
            .map(|(y, weight)| f64::from(y.abs()) * weight)
            .sum();
        assert!((found / expected - 1.0).abs() < 1e-5, "{}: {found} is not {expected}", workload.name);
    }
}

#[test]
fn scalar_forms_agree_with_plain_rust() {
    for workload in Workload::all() {
        // Only the math library's results may differ from Rust's, in their last bits.
        let graph = workload.graph().unwrap();
        let calls_library = Tape::of(&graph).unwrap().steps.iter().any(|step| {
            matches!(step, Entry::Apply(op, _) if ["sin", "cos", "exp", "log", "tanh"].contains(&op.as_str()))
        });
        assert_agrees(workload, &graph, if calls_library { 1e-6 } else { 0.0 });
    }
}

#[test]
fn array_forms_agree_with_plain_rust() {
    for form in ARRAY_FORMS {
        assert_agrees(form.scalar, &form.graph().unwrap(), 1e-5);
    }
}

#[test]
fn tapes_in_float64_agree_with_plain_rust() {
    for workload in Workload::all() {
        let graph = Tape::of(&workload.graph().unwrap()).unwrap().in_float64().unwrap();
        let (x, mut instance) = (workload.sample(), graph.compile("native").unwrap().instance().unwrap());
        instance.set_input("x", &Vec::from_iter(x.iter().map(|&x| f64::from(x)))).unwrap();
        instance.step();
        let found = Vec::from_iter(instance.output::<f64>("y").unwrap().iter().map(|&y| y as f32));
        assert_close(workload, &found, 1e-5);
    }
}
