//! Very large programs compile and are right, and those past a limit are refused.

use roneo::{Graph, trace};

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
        let term = |y, number: u32| if number.count_ones() % 2 == 0 { x * y + x } else { x / y - x };
        t.output("y", t.repeat(1000, x, |_, y| (0..150_000).fold(y, term)));
    });
    let graph = graph.unwrap();
    let refusal = graph.compile("cortex-m4f").unwrap_err().to_string();
    assert!(refusal.contains("too large for cortex-m4f") && refusal.contains("reaches 1048576"), "{refusal}");
    assert!(graph.compile("armv7a").unwrap().report().code_bytes > 1 << 20);
}

#[test]
fn a_frame_past_the_limit_is_refused() {
    let graph = trace(|t| t.output("y", t.input_array::<f32>("x", &[200_000_000]).exp()));
    let refusal = graph.unwrap().compile("native").unwrap_err().to_string();
    assert!(refusal.contains("1600000") && refusal.contains("limit"), "{refusal}");
}
