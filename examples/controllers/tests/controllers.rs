//! Each controller follows its NumPy reference, and gives the host's bits on the emulated Cortex-M4F board.

use roneo::Role;
use roneo::program::On;
use roneo_examples::CONTROLLERS;

/// The inputs of one step, then its outputs.
type Step = [Vec<Vec<f32>>; 2];

fn check(name: &str, tolerance: f32) {
    let steps: Vec<Step> = roneo_reference::run(include_str!("reference.py"), &name).unwrap();
    let graph = CONTROLLERS.iter().find(|(other, _)| *other == name).unwrap().1().unwrap();
    let program = graph.compile("native").unwrap();
    let mut host = program.instance().unwrap();
    let mut board = graph.compile("cortex-m4f").unwrap().instance_on(&On::qemu()).unwrap();
    assert!(steps.len() >= 4);
    for (tick, [inputs, outputs]) in steps.iter().enumerate() {
        for (port, input) in program.ports(Role::Input).iter().zip(inputs) {
            host.set_input(&port.name, input).unwrap();
            board.set_input(&port.name, input).unwrap();
        }
        host.step();
        board.step().unwrap();
        assert_eq!(program.ports(Role::Output).len(), outputs.len());
        for (port, expected) in program.ports(Role::Output).iter().zip(outputs) {
            let (found, emulated) =
                (host.output::<f32>(&port.name).unwrap(), board.output::<f32>(&port.name).unwrap());
            let is_close = found.len() == expected.len()
                && found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance);
            assert!(is_close, "step {tick}: `{}` is {found:?}, not {expected:?}", port.name);
            let same_bits = found.iter().map(|x| x.to_bits()).eq(emulated.iter().map(|x| x.to_bits()));
            assert!(
                same_bits,
                "step {tick}: `{}` is {emulated:?} on the board, and {found:?} here",
                port.name
            );
        }
    }
}

#[test]
fn pid() {
    check("pid", 5e-5);
}

#[test]
fn motor() {
    check("motor", 1e-5);
}

#[test]
fn kalman() {
    check("kalman", 1e-5);
}

#[test]
fn arm() {
    check("arm", 5e-5);
}

#[test]
fn mpc() {
    check("mpc", 5e-5);
}
