//! Random programs give the interpreter's bits on every target, and in every way of running them.

use rand::SeedableRng;
use rand::rngs::SmallRng;
use roneo::builder::{Index, Sources};
use roneo::graph::{Graph, SourceRole};
use roneo::{Batch, Builder, DType, Program, Role};

use crate::harness::{Columns, Runner, compare, interpret, outputs, seeds, slices};
use crate::random::{self, Style};

const STEPS: usize = 3;

fn inputs(graph: &Graph, rng: &mut SmallRng, rows: usize) -> Columns {
    let inputs = graph.sources.iter().filter(|source| source.role == SourceRole::Input);
    inputs
        .map(|input| random::elements(rng, graph[input.node].dtype, rows * graph.size(input.node)))
        .collect()
}

/// Fails with every fault, smallest graph first.
fn report(mut faults: Vec<(usize, String)>) {
    faults.sort();
    let lines: Vec<String> =
        faults.iter().take(30).map(|(nodes, fault)| format!("{fault} ({nodes} nodes)")).collect();
    assert!(faults.is_empty(), "{} faults:\n{}", faults.len(), lines.join("\n"));
}

fn assert_agreement(graph: &Graph, runners: &mut [Runner], what: &str) {
    let inputs = inputs(graph, &mut SmallRng::seed_from_u64(2), STEPS);
    let expected = interpret(graph, STEPS, &inputs);
    for runner in runners {
        let found = runner.simulate(graph, STEPS, &inputs).unwrap();
        assert_eq!(compare(graph, &found, &expected), Ok(()), "{what} on {}", runner.target);
    }
}

fn agree_on_every_target(style: Style, quick: u64) {
    let (mut runners, mut faults): (Vec<Runner>, _) = (Runner::all().collect(), Vec::new());
    for seed in seeds(quick) {
        let graph = random::graph(seed, style);
        let inputs = inputs(&graph, &mut SmallRng::seed_from_u64(seed), STEPS);
        let expected = interpret(&graph, STEPS, &inputs);
        for runner in &mut runners {
            let fault = runner
                .simulate(&graph, STEPS, &inputs)
                .and_then(|found| compare(&graph, &found, &expected))
                .err();
            faults.extend(
                fault.map(|fault| (graph.nodes.len(), format!("seed {seed} on {}: {fault}", runner.target))),
            );
        }
    }
    report(faults);
}

#[test]
fn scalars_agree_on_every_target() {
    agree_on_every_target(Style::Scalars, 12);
}

#[test]
fn arrays_agree_on_every_target() {
    agree_on_every_target(Style::Arrays, 100);
}

#[test]
fn loops_and_conds_agree_on_every_target() {
    agree_on_every_target(Style::Control, 60);
}

#[test]
fn arrays_in_loops_agree_on_every_target() {
    agree_on_every_target(Style::Everything, 60);
}

#[test]
fn repetition_agrees_on_every_target() {
    agree_on_every_target(Style::Repetition, 40);
}

#[test]
fn a_loop_with_more_carries_than_registers_agrees_everywhere() {
    let graph = roneo::trace(|t| {
        let first = (t.input_array::<f32>("x", &[70]).elements(), t.input_array::<i32>("n", &[9]).elements());
        let (cells, counts) = t.repeat_until(9, first, |_, (cells, counts)| {
            let moved =
                (0..70).map(|at| if at % 7 == 0 { cells[69 - at] } else { cells[at - 1] * 0.5 + cells[at] });
            let counted = (0..9).map(|at| counts[8 - at] + cells[at].astype::<i32>());
            ((moved.collect(), counted.collect()), cells[3].abs().gt(3.0))
        });
        t.output("y", t.array(cells));
        t.output("m", t.array(counts));
    });
    let graph = graph.unwrap();
    let inputs = inputs(&graph, &mut SmallRng::seed_from_u64(0), 20);
    let (expected, program) = (interpret(&graph, 20, &inputs), graph.compile("native").unwrap());
    let batch =
        outputs(&program, 20, |outputs| program.batch_into(20, &slices(&inputs), outputs, &Batch::default()));
    assert_eq!(compare(&graph, &batch, &expected), Ok(()));
    for mut runner in Runner::all() {
        let found = runner.simulate(&graph, 20, &inputs).unwrap();
        assert_eq!(compare(&graph, &found, &expected), Ok(()), "{}", runner.target);
    }
}

#[test]
fn a_scalar_of_any_type_fills_an_array_on_every_target() {
    let mut runners: Vec<Runner> = Runner::all().collect();
    for dtype in DType::ALL {
        let mut builder = Builder::new().unwrap();
        let x = builder.input("x", dtype, &[]).unwrap();
        let y = builder.broadcast_to(x, &[35]).unwrap();
        let graph = builder.finish(&[("y".into(), y)], Sources::All).unwrap();
        let x = vec![1; dtype.bytes() as usize];
        for runner in &mut runners {
            assert_eq!(
                runner.simulate(&graph, 1, &vec![x.clone()]),
                Ok(vec![x.repeat(35)]),
                "{}",
                runner.target
            );
        }
    }
}

#[test]
fn stepped_and_reversed_arrays_agree_on_every_target() {
    let mut runners: Vec<Runner> = Runner::all().collect();
    for (dtype, length) in
        [DType::F32, DType::F64].into_iter().flat_map(|d| [5, 8, 11, 16, 37].map(|n| (d, n)))
    {
        let mut builder = Builder::new().unwrap();
        let mut results = Vec::new();
        for step in [1, 2, 3, 4, 5] {
            let rows = builder.input(&format!("x{step}"), dtype, &[length, step]).unwrap();
            let columns = builder.moveaxis(rows, 1, 0).unwrap();
            let [first, last] =
                [0, -1].map(|column: i32| builder.index(columns, &[Index::At(column.into())]).unwrap());
            let reversed = builder.flip(last, Some(&[0])).unwrap();
            results.push((
                format!("y{step}"),
                builder.eval((first * reversed + first) * (reversed - first)).unwrap(),
            ));
        }
        let graph = builder.finish(&results, Sources::All).unwrap();
        assert_agreement(&graph, &mut runners, &format!("{length} {dtype}"));
    }
}

#[test]
fn a_rollout_takes_its_sines_in_vectors_with_the_same_bits() {
    let mut runners: Vec<Runner> = Runner::all().collect();
    for steps in [7, 8, 20, 37] {
        let graph = roneo::trace(|t| {
            let (start, moves) = (t.input_array::<f32>("start", &[2]), t.input_array("moves", &[steps, 2]));
            let ((_, x), path) = t.scan((start, t.constant(0.0f32)), moves, |(pose, x), controls| {
                // The sine of the pose needs no call before it. The `tanh` needs the last one.
                let x = (x + pose.at(0).sin() * pose.at(1)).tanh() + controls.at(1).exp();
                ((pose + controls * 0.1, x), x)
            });
            t.output("path", path);
            t.output("slope", x.grad(moves));
        })
        .unwrap();
        let listing = graph.compile("x86_64-v3").unwrap().disassemble();
        assert_eq!(["sin_vf32", "tanh_vf32"].map(|name| listing.contains(name)), [steps >= 8, false]);
        assert_agreement(&graph, &mut runners, &format!("{steps} steps"));
    }
}

#[test]
fn borrowed_arrays_give_the_same_bits() {
    let (mut faults, mut borrowed) = (Vec::new(), 0);
    for seed in seeds(150) {
        let graph = random::graph(seed, if seed % 2 == 0 { Style::Arrays } else { Style::Everything });
        let inputs = inputs(&graph, &mut SmallRng::seed_from_u64(seed), STEPS);
        let program = graph.compile("native").unwrap();
        let [found, expected] = [program.borrowing().unwrap(), &program].map(|program| {
            borrowed += program.image().ports.iter().filter(|port| port.borrowed).count();
            outputs(program, STEPS, |outputs| {
                program.instance()?.simulate_into(STEPS, &slices(&inputs), outputs)
            })
        });
        faults.extend(
            compare(&graph, &found, &expected)
                .err()
                .map(|fault| (graph.nodes.len(), format!("seed {seed}: {fault}"))),
        );
    }
    report(faults);
    assert!(borrowed > 0);
}

#[test]
fn a_long_series_gives_the_bits_of_single_steps() {
    let mut faults = Vec::new();
    for seed in seeds(60) {
        let graph = random::graph(seed, if seed % 3 == 0 { Style::Everything } else { Style::Control });
        let (program, steps) = (graph.compile("native").unwrap(), 256 + seed as usize % 3);
        let inputs = inputs(&graph, &mut SmallRng::seed_from_u64(seed), steps);
        // Without its graph, a program takes one call for each step. The second run starts from a used state.
        let [found, expected] =
            [program.clone(), Program::from_image(program.image().clone())].map(|program| {
                let mut instance = program.instance().unwrap();
                [(); 2].map(|()| {
                    outputs(&program, steps, |outputs| {
                        instance.simulate_into(steps, &slices(&inputs), outputs)
                    })
                })
            });
        let fault =
            found.iter().zip(&expected).find_map(|(found, expected)| compare(&graph, found, expected).err());
        faults.extend(fault.map(|fault| (graph.nodes.len(), format!("seed {seed}: {fault}"))));
    }
    report(faults);
}

#[test]
fn batches_give_the_bits_of_single_runs() {
    let mut faults = Vec::new();
    for seed in seeds(160) {
        let style = [Style::Control, Style::Scalars, Style::Control, Style::Arrays, Style::Everything]
            [seed as usize % 5];
        let (graph, mut rng) = (random::graph(seed, style), SmallRng::seed_from_u64(seed));
        let program = graph.compile("native").unwrap();
        let (count, steps) = ([9, 0, 1, 5, 17, 8, 41][seed as usize % 7], 1 + seed as u32 % 3);
        let inputs = inputs(&graph, &mut rng, count);
        // Parameters take turns to have a value for each instance, one for all, and their default.
        let params = program.ports(Role::Param).iter().zip([count, 1, usize::MAX].into_iter().cycle());
        let params: Vec<_> = params
            .filter(|param| param.1 != usize::MAX)
            .map(|(port, rows)| (port, random::elements(&mut rng, port.dtype, rows * port.elements())))
            .collect();

        let mut expected = vec![Vec::new(); graph.outputs.len()];
        for row in 0..count {
            let mut instance = program.instance().unwrap();
            let given = program
                .ports(Role::Input)
                .iter()
                .zip(&inputs)
                .chain(params.iter().map(|(port, bytes)| (*port, bytes)));
            for (port, bytes) in given {
                let id = program.image().port(port.role, &port.name).unwrap();
                instance
                    .frame_mut()
                    .write(id, &bytes[row * port.bytes() % bytes.len()..][..port.bytes()])
                    .unwrap();
            }
            (0..steps).for_each(|_| instance.step());
            for (column, id) in expected.iter_mut().zip(program.image().ids(Role::Output)) {
                column.extend(instance.frame().bytes(id));
            }
        }
        let params = params.iter().map(|(port, bytes)| (&port.name[..], &bytes[..])).collect();
        let batch = Batch { params, steps, threads: [None, Some(3)][seed as usize % 2] };
        let mut result = Ok(());
        let found = outputs(&program, count, |outputs| {
            result = program.batch_into(count, &slices(&inputs), outputs, &batch);
            Ok(())
        });
        let fault =
            result.map_err(|error| error.to_string()).and_then(|()| compare(&graph, &found, &expected)).err();
        faults.extend(fault.map(|fault| (graph.nodes.len(), format!("seed {seed}: {fault}"))));
    }
    report(faults);
}

#[test]
fn a_batch_reads_many_constants_from_a_table() {
    let graph = roneo::trace(|t| {
        let x = t.input::<f32>("x");
        let series = (1..200).fold(x, |total, term| total * x + 1.0 / term as f32);
        t.output("y", series + (x.astype::<f64>() * 0.3).astype::<f32>());
    })
    .unwrap();
    let (program, count) = (graph.compile("native").unwrap(), 40);
    let inputs = inputs(&graph, &mut SmallRng::seed_from_u64(3), count);
    let found = outputs(&program, count, |outputs| {
        program.batch_into(count, &slices(&inputs), outputs, &Batch::default())
    });
    assert_eq!(compare(&graph, &found, &interpret(&graph, count, &inputs)), Ok(()));
}

/// Long batches work in the caller's memory, where a vector may reach into the rows that follow but no further.
#[test]
fn a_long_batch_keeps_to_its_rows_at_any_width_and_alignment() {
    const GUARD: usize = 64;
    for (dtype, width) in
        [DType::F32, DType::F64].into_iter().flat_map(|dtype| (1..36).map(move |n| (dtype, n)))
    {
        let mut builder = Builder::new().unwrap();
        let x = builder.input("x", dtype, &[width]).unwrap();
        let y = builder.eval(x * x).unwrap();
        let graph = builder.finish(&[("y".into(), y)], Sources::All).unwrap();
        let (program, count) = (graph.compile("native").unwrap(), 9000 / width + width);
        let inputs = inputs(&graph, &mut SmallRng::seed_from_u64(1), count);
        let expected = outputs(&program, count, |outputs| {
            program.instance()?.simulate_into(count, &slices(&inputs), outputs)
        });
        for (start, threads) in [(0, 1), (0, 2), (1, 1)] {
            let (given, end) = ([&vec![0; start][..], &inputs[0]].concat(), start + inputs[0].len());
            let (mut found, batch) =
                (vec![0x5a; end + GUARD], Batch { threads: Some(threads), ..Batch::default() });
            program.batch_into(count, &[&given[start..]], &mut [&mut found[start..end]], &batch).unwrap();
            assert_eq!(
                compare(&graph, &vec![found[start..end].to_vec()], &expected),
                Ok(()),
                "{width} {dtype}"
            );
            assert_eq!(found[end..], [0x5a; GUARD]);
        }
    }
}
