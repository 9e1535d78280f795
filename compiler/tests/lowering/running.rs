//! Instances, series and batches, against plain Rust, and the errors that misuse gets.

use roneo::{Batch, Graph, Math, Options, Program, Role, Tensor, trace};

use crate::harness::{WIDTHS, in_process};

/// `sum += gain * x`, shown before and after the step.
fn integrator() -> Program {
    let graph = trace(|t| {
        let (x, gain, sum) = (t.input::<f32>("x"), t.param("gain", 2.0f32), t.state("sum", 1.0f32));
        sum.set_next(sum + gain * x);
        t.output("before", sum);
        t.output("after", sum + gain * x);
    });
    graph.unwrap().compile("native").unwrap()
}

fn floats(tensor: &Tensor) -> Vec<f32> {
    tensor.to_vec().unwrap()
}

fn message<T: std::fmt::Debug>(result: roneo::Result<T>) -> String {
    result.unwrap_err().to_string()
}

#[test]
fn an_instance_keeps_tunes_and_restores_its_state() {
    let program = integrator();
    let (x, after) =
        (program.handle::<f32>(Role::Input, "x").unwrap(), program.handle(Role::Output, "after").unwrap());
    let mut instance = program.instance().unwrap();
    instance.set(x, &[3.0]).unwrap();
    instance.step();
    assert_eq!(
        (instance.output("before").unwrap(), instance.get(after).unwrap()),
        (&[1.0f32][..], &[7.0f32][..])
    );

    let snapshot = instance.snapshot();
    instance.set_param("gain", &[10.0f32]).unwrap();
    instance.step();
    assert_eq!(instance.state::<f32>("sum").unwrap(), [37.0]);
    instance.reset();
    instance.step();
    assert_eq!(instance.get(after).unwrap(), [31.0]);
    instance.restore(&snapshot).unwrap();
    instance.step();
    assert_eq!(instance.get(after).unwrap(), [13.0]);
}

#[test]
fn states_commit_together() {
    let graph = trace(|t| {
        let (a, b) = (t.state("a", vec![1.0f32; 9]), t.state("b", vec![2.0f32; 9]));
        a.set_next(b);
        b.set_next(a + b);
        t.output("a", a.at(8));
    });
    let outputs =
        graph.unwrap().compile("native").unwrap().instance().unwrap().simulate_steps(6, &[]).unwrap();
    assert_eq!(floats(&outputs[0]), [1.0, 2.0, 3.0, 5.0, 8.0, 13.0]);
}

#[test]
fn a_series_carries_its_state_with_or_without_a_graph() {
    let compiled = integrator();
    for program in [crate::harness::without_graph(&compiled), compiled] {
        for steps in [0, 1, 255, 256, 257, 258, 1000] {
            let x: Vec<f32> = (0..steps).map(|step| (step as f32).sin()).collect();
            let expected: Vec<f32> =
                x.iter().scan(1.0, |sum, x| Some(*sum + 2.0 * x).inspect(|next| *sum = *next)).collect();
            let mut instance = program.instance().unwrap();
            assert_eq!(floats(instance.simulate(&[x.into()]).unwrap().named("after").unwrap()), expected);
            assert_eq!(instance.state::<f32>("sum").unwrap(), [*expected.last().unwrap_or(&1.0)]);
        }
    }
}

#[test]
fn a_batch_takes_parameters_steps_and_threads_with_or_without_a_graph() {
    let compiled = integrator();
    for program in [crate::harness::without_graph(&compiled), compiled] {
        for (count, threads) in
            [(0, None), (1, None), (5, Some(2)), (9, Some(64)), (5003, Some(1)), (100_001, None)]
        {
            let (x, gains): (Vec<f32>, Vec<f32>) =
                (0..count).map(|i| (0.1 * i as f32, (i % 7) as f32)).unzip();
            let expected: Vec<f32> =
                x.iter().zip(&gains).map(|(x, gain)| (0..5).fold(1.0, |sum, _| sum + gain * x)).collect();
            let batch = Batch { params: vec![("gain", gains.into())], steps: 5, threads };
            assert_eq!(
                floats(&program.batch_with(&[x.into()], &batch).unwrap()[1]),
                expected,
                "{count} instances"
            );
        }
        let shared = Batch { params: vec![("gain", 3.0f32.into())], ..Batch::default() };
        assert_eq!(floats(&program.batch_with(&[[1.0f32; 9].into()], &shared).unwrap()[1]), [4.0; 9]);
    }
}

#[test]
fn borrowed_arrays_stay_out_of_the_frame_at_any_alignment() {
    let graph = trace(|t| t.output("y", t.input_array::<f32>("x", &[100_003]) * 2.0)).unwrap();
    for target in WIDTHS {
        let report = graph.compile(target).unwrap().borrowing().unwrap().report();
        assert!(report.frame_bytes < 256, "{report} on {target}");
    }
    let bytes = |factor: f32| (0..100_003).flat_map(move |i| (factor * i as f32).to_le_bytes());
    for (program, shift) in
        in_process(&graph).iter().flat_map(|program| [0, 1, 4].map(|shift| (program, shift)))
    {
        let borrowing = program.borrowing().unwrap();
        let x: Vec<u8> = std::iter::repeat_n(0, shift).chain(bytes(1.0)).collect();
        let mut y = vec![7; x.len() + 32];
        borrowing.instance().unwrap().step_into(&[&x[shift..]], &mut [&mut y[shift..x.len()]]).unwrap();
        assert!(y.into_iter().eq(std::iter::repeat_n(7, shift).chain(bytes(2.0)).chain([7; 32])));
    }
}

#[test]
fn sums_are_accurate_along_either_axis() {
    let graph = trace(|t| {
        let x = t.input_array::<f32>("x", &[1_000_000]);
        t.output("all", x.sum());
        t.output("columns", x.reshape(&[-1, 10]).sum_over(0) * 10.0);
        t.output("dot", x.dot(x) * 10.0);
    });
    let outputs = graph.unwrap().compile("native").unwrap().run(&[vec![0.1f32; 1_000_000].into()]).unwrap();
    for sum in outputs.iter().flat_map(floats) {
        assert!((sum / 100_000.0 - 1.0).abs() < 1e-6, "{sum}");
    }
}

#[test]
fn empty_arrays_pass_through() {
    let graph = trace(|t| {
        let x = t.input_array::<f32>("x", &[0, 3]);
        t.output("twice", x * 2.0);
        t.output("sum", x.sum() + t.input::<f32>("bias"));
    });
    let inputs = [Tensor::new::<f32>(&[], &[9, 0, 3]).unwrap(), [1.5f32; 9].into()];
    let program = graph.unwrap().compile("native").unwrap();
    for outputs in [program.batch(&inputs).unwrap(), program.simulate(&inputs).unwrap()] {
        assert_eq!((outputs[0].shape(), floats(&outputs[1])), (&[9, 0, 3][..], vec![1.5; 9]));
    }
}

#[test]
fn only_fast_math_fuses_a_product_with_its_sum() {
    let graph = trace(|t| {
        t.output("y", t.input_array::<f32>("a", &[9, 20]).matmul(t.input_array::<f32>("b", &[20, 9])))
    })
    .unwrap();
    let listing = |math| {
        graph.compile_with("x86_64-v3", &Options { math, ..Options::default() }).unwrap().disassemble()
    };
    assert!(listing(Math::Fast).contains("vfmadd") && !listing(Math::Exact).contains("vfmadd"));
}

#[test]
fn a_listing_names_ports_ops_lines_and_routines() {
    let graph: Graph = trace(|t| t.output("y", t.input::<f32>("angle").tan())).unwrap();
    let listing = graph.compile("cortex-m4f").unwrap().disassemble();
    for expected in ["input \"angle\", float32", "= tan %0: float32, at ", "running.rs:", "vldr", "\ntan"] {
        assert!(listing.contains(expected), "no {expected:?} in\n{listing}");
    }
}

#[test]
fn misuse_is_named() {
    let (program, other) = (integrator(), integrator());
    let (one, many) = (|| Tensor::from(1.0f32), || Tensor::from([1.0f32; 3]));
    let batch =
        |params, steps| message(program.batch_with(&[many()], &Batch { params, steps, threads: None }));
    let foreign = program.graph().unwrap().compile("cortex-m3").unwrap();
    let mut instance = program.instance().unwrap();
    for (found, expected) in [
        (message(program.run(&[])), "has 1 input [\"x\"], but got 0"),
        (message(program.run(&[1.into()])), "takes float32, not int32"),
        (message(program.run(&[many()])), "takes the shape () here, not (3,)"),
        (message(program.simulate(&[one()])), "first axis"),
        (batch(vec![("gian", one())], 1), "no param named \"gian\""),
        (batch(vec![("gain", [1.0f32; 2].into())], 1), "takes the shape (3,) here, not (2,)"),
        (batch(vec![("gain", one()), ("gain", one())], 1), "given twice"),
        (batch(Vec::new(), 0), "at least one step"),
        (message(program.handle::<i32>(Role::Input, "x")), "holds float32, not int32"),
        (message(instance.get(other.handle::<f32>(Role::Input, "x").unwrap())), "another program"),
        (message(instance.step_into(&[&[0; 3]], &mut [&mut [0; 4], &mut [0; 4]])), "takes 4 bytes, not 3"),
        (message(foreign.instance()), "is for cortex-m3"),
        (message(foreign.batch(&[many()])), "is for cortex-m3"),
    ] {
        assert!(found.contains(expected), "{found:?} lacks {expected:?}");
    }
}

#[test]
fn threads_share_a_program() {
    let program = integrator();
    let run = |x: f32| floats(&program.batch(&[[x; 20].into()]).unwrap()[1]);
    std::thread::scope(|scope| {
        for x in [1.0, 2.0, 3.0] {
            scope.spawn(move || assert_eq!(run(x), [1.0 + 2.0 * x; 20]));
        }
    });
}

#[test]
fn an_output_is_an_error_until_a_step_writes_it() {
    let program =
        roneo::trace(|t| t.output("y", t.input::<f32>("x") + 1.0)).unwrap().compile("native").unwrap();
    let (mut instance, y) = (program.instance().unwrap(), program.handle::<f32>(Role::Output, "y").unwrap());
    assert!(instance.output::<f32>("y").unwrap_err().to_string().contains("before the first step"));
    assert!(instance.get(y).is_err());
    instance.step();
    assert_eq!(instance.get(y).unwrap(), [1.0]);
}

#[test]
fn a_float64_argument_is_rounded_to_a_float32_input() {
    let program = roneo::trace(|t| t.output("y", -t.input::<f32>("x"))).unwrap().compile("native").unwrap();
    assert_eq!(program.run(&[0.1f64.into()]).unwrap()[0].to_vec::<f32>().unwrap(), [-0.1]);
}

#[test]
fn float64_sines_are_within_a_unit_of_the_hosts_on_hard_angles() {
    // The multiples of pi/2 lose the most to the reduction, and those between have the largest remainders.
    let multiples = (0..1_100_000).step_by(7).map(|eighths| f64::from(eighths) * std::f64::consts::FRAC_PI_4);
    let angles: Vec<f64> = multiples.chain((-20_000..20_000).map(|step| f64::from(step) * 0.001)).collect();
    let graph = roneo::trace(|t| {
        let angles = t.input_array::<f64>("angles", &[angles.len()]);
        t.output("sin", angles.sin());
        t.output("cos", angles.cos());
    });
    let found = graph.unwrap().compile("native").unwrap().run(&[angles.clone().into()]).unwrap();
    for (found, reference) in found.iter().zip([f64::sin, f64::cos]) {
        for (found, &angle) in found.to_vec::<f64>().unwrap().into_iter().zip(&angles) {
            assert!(found.to_bits().abs_diff(reference(angle).to_bits()) <= 1, "{found} at {angle}");
        }
    }
}
