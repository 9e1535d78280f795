//! Very large programs compile and are right, and those past a limit are refused.

use std::process::Command;
use std::{env, thread};

use roneo::graph::limits;
use roneo::{Graph, Trace, Var, trace};

const MILLION: usize = 1_000_000;

fn step(graph: &Graph, x: &[f32]) -> Vec<f32> {
    let mut instance = graph.compile("native").unwrap().instance().unwrap();
    instance.set_input("x", x).unwrap();
    instance.step();
    instance.output("y").unwrap().to_vec()
}

#[test]
fn a_chain_of_a_million_ops_is_right() {
    let graph = trace(|t| {
        let x = t.input::<f32>("x");
        t.output("y", (0..MILLION / 2).fold(x, |y, _| y * 0.999 + x));
    });
    let expected = (0..MILLION / 2).fold(0.25f32, |y, _| y * 0.999 + 0.25);
    assert_eq!(step(&graph.unwrap(), &[0.25]), [expected]);
}

#[test]
fn a_million_ops_side_by_side_are_right() {
    let x: Vec<f32> = (0..MILLION / 4).map(|i| i as f32 / 1024.0).collect();
    // Each square is read from both ends, so all of them are alive at once.
    let graph = trace(|t| {
        let squares: Vec<_> =
            t.input_array::<f32>("x", &[x.len()]).elements().into_iter().map(|x| x * x + 1.0).collect();
        t.output("y", t.array(squares.iter().zip(squares.iter().rev()).map(|(&a, &b)| (a - b) / a)));
    });
    let squares: Vec<f32> = x.iter().map(|x| x * x + 1.0).collect();
    let expected: Vec<f32> = squares.iter().zip(squares.iter().rev()).map(|(a, b)| (a - b) / a).collect();
    assert!(step(&graph.unwrap(), &x) == expected);
}

#[test]
fn a_loop_past_a_branchs_reach_is_refused() {
    let graph = trace(|t| {
        let x = t.input::<f32>("x");
        // The parity of a number's ones never repeats three times, so no part of this body is a loop again.
        let term = |y, number: u32| if number.count_ones().is_multiple_of(2) { x * y + x } else { x / y - x };
        t.output("y", t.repeat(1000, x, |_, y| (0..150_000).fold(y, term)));
    });
    let graph = graph.unwrap();
    let refusal = graph.compile("cortex-m4f").unwrap_err().to_string();
    assert!(refusal.contains("too large for cortex-m4f") && refusal.contains("reaches 1048576"), "{refusal}");
    assert!(graph.compile("armv7a").unwrap().report().code_bytes > 1 << 20);
}

/// Runs the calling test again in a process with 2 GB of address space and 60 s of CPU time, and there runs `test`.
fn capped(test: impl FnOnce()) {
    if env::var_os("RONEO_TEST_CAPPED").is_some() {
        return test();
    }
    // Building an archive needs more room.
    roneo::Host::native().unwrap();
    let child = Command::new("sh")
        .args(["-c", r#"ulimit -v 2000000 && ulimit -t 60 && exec "$0" --exact "$1""#])
        .arg(env::current_exe().unwrap())
        .arg(thread::current().name().unwrap())
        .env("RONEO_TEST_CAPPED", "1")
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&child.stdout);
    assert!(
        report.contains("ok. 1 passed"),
        "{}: {report}{}",
        child.status,
        String::from_utf8_lossy(&child.stderr)
    );
}

#[track_caller]
fn assert_refused(words: &str, program: impl for<'t> FnOnce(&'t Trace, Var<'t, f32>) -> Var<'t, f32>) {
    let graph = trace(|t| t.output("y", program(t, t.input("x"))));
    let refusal = graph.and_then(|graph| graph.compile("native")).unwrap_err().to_string();
    assert!(refusal.contains(words), "{refusal}");
}

#[test]
fn too_many_values_are_refused_in_little_memory() {
    capped(|| {
        let words = "limit of 8388608 values";
        assert_refused(words, |_, x| (0..limits::NODES).fold(x, |y, _| y * x));
        assert_refused(words, |t, _| t.array(t.input_array("v", &[100 * MILLION]).elements()));
    });
}

#[test]
fn too_many_instructions_are_refused_in_little_memory() {
    capped(|| {
        assert_refused("limit of 16777216 instructions", |t, _| {
            let a = t.input_array::<f32>("a", &[12, 12]);
            let powers = t.repeat(2, a, |_, y| (0..MILLION / 4).fold(y, |y, _| a.matmul(y) + a));
            t.cond(powers.sum().gt(0.0), || powers.sin(), || a)
        });
    });
}

#[test]
fn too_many_elements_are_refused_in_little_memory() {
    fn vector(t: &Trace, length: usize) -> Var<'_, f32> {
        t.input_array("v", &[length])
    }
    capped(|| {
        assert_refused("shape (1000000000,) exceeds the limit of 536870911 float32", |t, _| {
            vector(t, 1000 * MILLION)
        });
        assert_refused("`input v`: 200000000 float32 elements of shape (200000000,)", |t, _| {
            vector(t, 200 * MILLION).exp()
        });
        assert_refused("400000000 float32 elements of shape (20000, 20000)", |t, _| {
            let v = vector(t, 20_000);
            v.outer(v).det()
        });
        assert_refused("a state or parameter of shape (400000000,)", |t, _| {
            t.state("s", t.zeros(&[400 * MILLION]))
        });
        assert_refused("a Jacobian of shape (1000000, 1000000)", |t, _| {
            let v = vector(t, MILLION);
            v.sin().sum().hessian(v)
        });
        assert_refused("400000000 float32 elements of shape (400000000,)", |t, x| {
            t.repeat(400 * MILLION, x, |_, y| y * y).grad(x)
        });
        assert_refused("(1000000, 1000000)", |t, _| vector(t, MILLION).diag(0));
    });
}

/// A program whose size follows that of a vector.
type Growing = for<'t> fn(&'t Trace, Var<'t, f32>, usize) -> Var<'t, f32>;

const GROWING: [(&str, Growing); 12] = [
    ("ports", |t, x, n| {
        (0..n).fold(x.at(0), |y, i| {
            let state = t.state(&format!("s{i}"), 0f32);
            state.set_next(y);
            t.output(&format!("y{i}"), y);
            y * t.param(&format!("p{i}"), 1f32) + state * t.input::<f32>(&format!("x{i}"))
        })
    }),
    ("loops", |t, x, n| (0..n).fold(x.at(0), |y, i| t.repeat(9, y, |_, y| y * x.at(i)))),
    ("conds", |t, x, n| (0..n).fold(x.at(0), |y, i| t.cond(y.gt(0.0), || y * x.at(i), || y + 1.0))),
    ("carries", |t, x, _| {
        t.array(t.repeat(3, x.elements(), |_, all| all.iter().rev().map(|y| *y * all[0]).collect()))
    }),
    ("elements", |_, x, n| (1..n).fold(x, |y, i| y.set(i, y.at(i - 1) * x.at(i)))),
    ("constants", |t, x, n| {
        x * (0..n).fold(t.constant((0..n).map(|i| i as f32).collect::<Vec<_>>()), |y, i| y.set(i, 0.5))
    }),
    ("slices", |_, x, n| (0..n - 5).fold(x, |y, i| y.set(i..i + 5, x.at(i..i + 5) * y.at(i)))),
    ("rows", |t, x, n| (1..n).fold(t.ones(&[n, 8]), |y, i| y.set(i, y.at(i - 1) * x.at(..8)))),
    ("columns", |t, x, n| (1..n).fold(t.ones(&[8, n]), |y, i| y.set((.., i), y.at((.., i - 1)) * x.at(..8)))),
    ("concatenation", |t, x, n| t.concatenate((0..n).map(|i| x.at(..8) * x.at(i)), 0)),
    ("lookups", |t, x, n| t.array((0..n).map(|i| x.at(x.at(i).astype::<i32>())))),
    ("descent", |_, x, n| (0..n).fold(x.at(0) + 1.0, |y, i| y - (y * y * x.at(i)).grad(y))),
];

#[test]
fn ten_times_the_program_takes_about_ten_times_as_much() {
    roneo::Host::native().unwrap();
    let mut excesses = Vec::new();
    for (name, function) in GROWING {
        let [small, large] = [1100, 11_000].map(|n| {
            let mut program = None;
            let heap = allocation_counter::measure(|| {
                let graph = trace(|t| {
                    let x = t.input_array("x", &[n]);
                    let y = function(t, x, n).square().sum();
                    t.output("y", y);
                    t.output("slopes", y.grad(x));
                });
                program = graph.and_then(|graph| graph.compile("native")).ok();
            });
            let (work, report) = program.map(|it| (it.work().unwrap(), it.report())).expect(name);
            [heap.bytes_total, work, report.frame_bytes.into(), report.code_bytes.into()]
        });
        // Vectors and tables grow by doubling.
        if small.iter().zip(large).any(|(small, large)| large > 20 * small) {
            excesses.push((name, small, large));
        }
    }
    assert!(excesses.is_empty(), "bytes allocated, ops in a step, frame and code: {excesses:?}");
}
