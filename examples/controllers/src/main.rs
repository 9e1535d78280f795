//! Closes the loop around the PID controller, and lists what each controller takes on a Cortex-M4F.

use roneo_examples::{CONTROLLERS, pid};

fn main() -> roneo::Result<()> {
    let mut controller = pid::graph()?.compile("native")?.instance()?;
    controller.set_param("kp", &[3.0f32])?;
    controller.set_input("setpoint", &[0.5f32])?;
    let mut speed = 0.0f32;
    for tick in 0..=1000 {
        controller.set_input("measured", &[speed])?;
        controller.step();
        speed += (controller.output::<f32>("drive")?[0] - speed) * pid::PERIOD / 0.2;
        if tick % 100 == 0 {
            println!("{tick:4} ms  speed {speed:.3}");
        }
    }
    for (name, graph) in CONTROLLERS {
        println!("{name:6} {:?}", graph()?.compile("cortex-m4f")?.report());
    }
    Ok(())
}
