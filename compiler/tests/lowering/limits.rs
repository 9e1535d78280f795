//! Very large programs compile and are right, and those past a limit are refused.

use std::process::Command;
use std::{env, thread};

use roneo::graph::limits;
use roneo::{Graph, Options, Program, Trace, Var, trace};

use crate::harness::{Runner, WIDTHS, compare};

const MILLION: usize = 1_000_000;

#[track_caller]
fn assert_gives(graph: &Graph, x: &[f32], y: &[f32]) {
    let [inputs, expected] = [x, y].map(|floats| vec![bytemuck::cast_slice(floats).to_vec()]);
    for mut runner in WIDTHS.map(Runner::new) {
        let verdict = runner.simulate(graph, 1, &inputs).and_then(|found| compare(graph, &found, &expected));
        assert_eq!(verdict, Ok(()), "{}", runner.target);
    }
}

#[test]
fn a_chain_of_a_million_ops_is_right() {
    let graph = trace(|t| {
        let x = t.input::<f32>("x");
        t.output("y", (0..MILLION / 2).fold(x, |y, _| y * 0.999 + x));
    });
    let expected = (0..MILLION / 2).fold(0.25f32, |y, _| y * 0.999 + 0.25);
    assert_gives(&graph.unwrap(), &[0.25], &[expected]);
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
    assert_gives(&graph.unwrap(), &x, &expected);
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

/// Runs the calling test again in a process with 2 GB of address space and 180 s of CPU time, and there runs `test`.
fn capped(test: impl FnOnce()) {
    if env::var_os("RONEO_TEST_CAPPED").is_some() {
        return test();
    }
    // Building an archive needs more room.
    roneo::Host::native().unwrap();
    drop(WIDTHS.map(Runner::new));
    let child = Command::new("sh")
        .args(["-c", r#"ulimit -v 2000000 && ulimit -t 180 && exec "$0" --exact "$1""#])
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
    let refusals = match trace(|t| t.output("y", program(t, t.input("x")))) {
        Ok(graph) => {
            let compile =
                |runner: Runner| Program::compile(graph.clone(), runner.archive, &Options::default());
            WIDTHS.map(|target| compile(Runner::new(target)).unwrap_err()).into()
        }
        Err(refusal) => vec![refusal],
    };
    assert!(refusals.iter().all(|refusal| refusal.to_string().contains(words)), "{refusals:?}");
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
            // Arrays as small as this are scalars at every vector width.
            let a = t.input_array::<f32>("a", &[2, 2]);
            let powers = t.repeat(2, a, |_, y| (0..1_100_000).fold(y, |y, _| a.matmul(y) + a));
            let large = t.input_array::<f32>("b", &[12, 12]) * powers.sum();
            t.cond(large.sum().gt(0.0), || large.sin(), || large)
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
