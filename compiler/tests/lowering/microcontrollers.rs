//! What is done for small CPUs changes no bit: blocked products, zeros that are left out, and functions kept once.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use roneo::graph::Operation;
use roneo::{Graph, Optimize, Options, Program, Tensor, Trace, Var, trace};

use crate::agreement::{assert_agreement, inputs, on};
use crate::harness::{Columns, Runner, compare, interpret, seeds, slices};
use crate::random::{self, Style};

type Real<'t> = Var<'t, f32>;

/// With an FPU and few integer registers, with soft float, and with many registers.
const CPUS: [&str; 3] = ["cortex-m4f", "cortex-m0", "riscv32"];

fn compiled(graph: &Graph, target: &str, optimize: Optimize) -> Program {
    graph.compile_with(target, &Options { optimize, ..Options::default() }).unwrap()
}

fn agrees(
    runner: &mut Runner,
    graph: &Graph,
    optimize: Optimize,
    steps: usize,
    inputs: &Columns,
) -> Result<(), String> {
    let program = compiled(graph, &runner.target, optimize);
    let found = runner
        .emulate(program.image(), |device| device.run(steps, &slices(inputs)))
        .map_err(|error| error.to_string());
    on(&runner.target, compare(graph, &found?, &interpret(graph, steps, inputs)))
}

/// The most ops that a step runs outside its branches.
fn usual_ops(graph: &Graph, target: &str) -> u64 {
    let stages = graph.stages(target, &Options::default()).unwrap();
    let text = stages.passes.iter().find(|pass| pass.name == "lower").unwrap().kernel.as_ref().unwrap();
    let kernel = roneo::kernel::Kernel::parse(text, &graph.ops).unwrap();
    let mut depth = 0;
    let outside = kernel.values().filter(|&value| {
        depth += i32::from(matches!(kernel[value], roneo::kernel::Instruction::If(_)));
        depth -= i32::from(matches!(kernel[value], roneo::kernel::Instruction::EndIf));
        depth == 0
    });
    kernel.executions(outside, |instruction| matches!(instruction, roneo::kernel::Instruction::Apply(..)))
}

#[test]
fn products_of_every_shape_agree_in_blocks() {
    let (mut runners, mut rng) = (CPUS.map(Runner::new), SmallRng::seed_from_u64(1));
    for _ in seeds(40) {
        let [m, n] = [(); 2].map(|()| [1, 1, 2, 3, 5, 7, 12, 13][rng.random_range(0..8)]);
        let k = [2, 3, 7, 8, 11, 16, 18, 29, 48, 150, 300][rng.random_range(0..11)];
        let graph = trace(|t| {
            let (a, b) = (t.input_array::<f32>("a", &[m, k]), t.input_array::<f32>("b", &[k, n]));
            let level = t.state("level", t.zeros::<f32>(&[m, n]));
            level.set_next((a.matmul(b) + level).maximum(-1.0));
            t.output("level", level);
            t.output("gram", a.matmul(a.t()));
            let windows = t.input_array::<f32>("signal", &[k + m * n - 1]).sliding_windows(k, 0);
            t.output("filtered", windows.matmul(a.at(0)));
            t.output(
                "integers",
                t.input_array::<i32>("c", &[n, k]).matmul(t.input_array::<i32>("d", &[k, m])) + 1,
            );
        });
        assert_agreement(&graph.unwrap(), &mut runners, &format!("[{m}, {k}] @ [{k}, {n}]"));
    }
}

/// A matrix of zeros, ones, constants and multiples of `variable`.
fn sparse<'t>(t: &'t Trace, rng: &mut SmallRng, shape: [usize; 2], variable: Real<'t>) -> Real<'t> {
    let mut entry = |_| [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, -0.0, 1.0, -1.0, 0.3][rng.random_range(0..10)];
    let [fixed, scaled] = [(); 2].map(|()| {
        t.constant((0..shape[0] * shape[1]).map(&mut entry).collect::<Vec<f32>>())
            .reshape(&shape.map(|side| side as isize))
    });
    if rng.random() { fixed + scaled * variable } else { fixed.set((0, 1), variable) }
}

fn filter(seed: u64) -> Graph {
    let rng = &mut SmallRng::seed_from_u64(seed);
    let (n, m) = (rng.random_range(4..13), rng.random_range(2..5));
    let graph = trace(|t| {
        let (p, x, dt) =
            (t.input_array::<f32>("p", &[n, n]), t.input_array::<f32>("x", &[n]), t.input::<f32>("dt"));
        let (f, h) = (sparse(t, rng, [n, n], dt), sparse(t, rng, [m, n], dt));
        let predicted = f.matmul(p).matmul(f.t()) + t.eye::<f32>(n);
        let rest = t.eye::<f32>(n) - t.input_array::<f32>("gain", &[n, m]).matmul(h);
        t.output("updated", rest.matmul(predicted));
        t.output("signs", 1.0 / h.matmul(predicted));
        t.output("squared", f.matmul(f).matmul(x));
        t.output("rolled out", t.repeat(3, x, |_, x| f.matmul(x) - x));
    });
    graph.unwrap()
}

#[test]
fn zeros_that_are_left_out_change_no_bit_and_hide_no_nan() {
    const STEPS: usize = 24;
    let mut runners = CPUS.map(Runner::new);
    for seed in seeds(10) {
        let (graph, rng) = (filter(seed), &mut SmallRng::seed_from_u64(seed));
        let mut columns = inputs(&graph, rng, STEPS);
        // Ordinary numbers and zeros, but for one element in some steps.
        for column in &mut columns {
            let width = column.len() / STEPS;
            for row in column.chunks_mut(width).map(|row| row.as_chunks_mut::<4>().0) {
                row.fill_with(|| {
                    [0.0, -0.0, rng.random_range(-2.0..2.0_f32), 1.0][rng.random_range(0..4)].to_le_bytes()
                });
                let odd = [f32::INFINITY, f32::NEG_INFINITY, f32::NAN, f32::MAX].get(rng.random_range(0..16));
                let position = rng.random_range(0..row.len());
                row[position] = odd.map_or(row[position], |odd| odd.to_le_bytes());
            }
        }
        for runner in &mut runners {
            assert_eq!(agrees(runner, &graph, Optimize::Speed, STEPS, &columns), Ok(()), "seed {seed}");
        }
    }
}

#[test]
fn a_sparse_product_takes_the_work_of_its_other_terms() {
    let covariance = |is_sparse: bool| {
        trace(|t| {
            let (p, dt) = (t.input_array::<f32>("p", &[12, 12]), t.input::<f32>("dt"));
            let moving = (0..6).fold(t.eye::<f32>(12), |f, row| f.set((row, row + 6), dt));
            let f = if is_sparse { moving } else { t.input_array("f", &[12, 12]) };
            t.output("p", f.matmul(p).matmul(f.t()));
        })
    };
    for target in CPUS {
        let [sparse, dense] =
            [true, false].map(|is_sparse| usual_ops(&covariance(is_sparse).unwrap(), target));
        assert!(dense >= 2 * 12 * 12 * 23 && sparse <= 5 * 12 * 12, "{sparse} and {dense} on {target}");
    }
}

#[test]
fn an_infinity_meets_known_zeros_as_in_numpy() {
    let graph = trace(|t| t.output("y", t.eye::<f32>(8).matmul(t.input_array::<f32>("x", &[8])))).unwrap();
    let product =
        |x: [f32; 8]| graph.interpret(&[("x", Tensor::from(x))]).unwrap().outputs[0].to_vec::<f32>().unwrap();
    let y = product([f32::INFINITY, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0]);
    assert!(y[0] == f32::INFINITY && y[1..].iter().all(|y| y.is_nan()), "{y:?}");
    assert!(product([-0.0; 8]).iter().all(|y| y.to_bits() == 0));
}

#[test]
fn a_gram_matrix_is_computed_once_for_both_triangles() {
    let graph = trace(|t| {
        let a = t.input_array::<f32>("a", &[12, 20]);
        t.output("gram", a.matmul(a.t()));
    });
    assert!(usual_ops(&graph.unwrap(), "cortex-m4f") <= 78 * 40);
}

#[test]
fn the_least_code_gives_the_same_bits() {
    let mut runners = CPUS.map(Runner::new);
    for (seed, style) in seeds(12)
        .flat_map(|seed| [Style::Arrays, Style::Control, Style::Repetition].map(|style| (seed, style)))
    {
        random::assert_holds(seed, style, |graph| {
            let inputs = inputs(graph, &mut SmallRng::seed_from_u64(seed), 2);
            runners.iter_mut().try_for_each(|runner| agrees(runner, graph, Optimize::Size, 2, &inputs))
        });
    }
}

/// Steps of Runge and Kutta's method, in a row and in a loop, on dynamics with a loop and a branch of their own.
fn integrator(steps: usize) -> Graph {
    let graph = trace(|t| {
        let (start, u) = (t.input_array::<f32>("x", &[6]), t.input::<f32>("u"));
        let dynamics = t.function("dynamics", &(start, u), |(x, u)| {
            let mixed = (1..30_u8)
                .fold(x, |y, turn| y * x.at(usize::from(turn) * 5 % 6) + f32::from(turn).sqrt())
                .tanh();
            (
                t.cond(u.gt(0.0), || t.repeat(2, mixed, |_, y| y * x + u), || x.outer(mixed).matmul(x)),
                mixed.sum(),
            )
        });
        let step = |x, u| {
            let (first, cost) = dynamics.call((x, u));
            let half = t.repeat(2, x, |_, y| y + first * 0.25);
            let (second, _) = dynamics.call((half, u * cost));
            x + (first + second) * 0.5
        };
        let end = (0..steps).fold(start, |x, turn| step(x, u - turn as f32));
        t.output("end", t.repeat(2, end, |_, x| step(x, u)));
    });
    graph.unwrap()
}

#[test]
fn a_large_function_is_kept_once_for_all_its_calls_in_a_region() {
    let graph = integrator(8);
    let copies = |program: &Program| {
        let graph = program.graph().unwrap();
        graph.nodes.iter().filter(|node| matches!(node.operation, Operation::MatMul(..))).count()
    };
    assert_eq!(copies(&compiled(&graph, "cortex-m4f", Optimize::Size)), 2);
    assert!(copies(&compiled(&graph, "cortex-m4f", Optimize::Speed)) <= 3);
    assert_eq!(copies(&compiled(&graph, "x86_64", Optimize::Speed)), 18);
    let inputs = inputs(&graph, &mut SmallRng::seed_from_u64(3), 4);
    let ordinary = inputs
        .iter()
        .map(|column| {
            (0..column.len() / 4).flat_map(|i| (0.3 - 0.07 * (i % 9) as f32).to_le_bytes()).collect()
        })
        .collect();
    for (mut runner, optimize) in
        [Optimize::Size, Optimize::Speed].map(|optimize| (Runner::new("cortex-m4f"), optimize))
    {
        assert_eq!(agrees(&mut runner, &graph, optimize, 4, &ordinary), Ok(()));
    }
}

#[test]
fn a_step_saves_only_the_registers_that_it_writes() {
    let stack = |side: usize| {
        let graph = trace(|t| {
            let a = t.input_array::<f32>("a", &[side, side]);
            t.output("y", a.matmul(a));
        });
        graph.unwrap().compile("cortex-m4f").unwrap().report().stack_bytes
    };
    assert_eq!(stack(2), 24);
    assert!(stack(12) >= 24 + 64);
}

#[test]
fn an_index_that_cannot_leave_its_table_is_not_clamped() {
    let lookup = |mask: i32| {
        trace(|t| t.output("y", t.input_array::<f32>("table", &[64]).at((t.input::<i32>("i") & mask) + 32)))
            .unwrap()
    };
    let [inside, outside] = [31, 32].map(lookup);
    assert!(
        inside.compile("cortex-m4f").unwrap().report().code_bytes
            < outside.compile("cortex-m4f").unwrap().report().code_bytes
    );
    for graph in [inside, outside] {
        assert_agreement(&graph, &mut CPUS.map(Runner::new), "a lookup");
    }
}
