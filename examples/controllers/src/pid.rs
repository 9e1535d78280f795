//! A PID controller with anti-windup, behind a cascade of biquad filters.

use roneo::{Graph, Trace, Var};

/// Seconds between steps.
pub const PERIOD: f32 = 0.001;

/// A fourth-order Butterworth low-pass at 100 Hz. Each section is `[b0, b1, b2, a1, a2]`.
const SECTIONS: [[f32; 5]; 2] = [
    [0.004_824_343, 0.009_648_687, 0.004_824_343, -1.048_599_6, 0.296_140_36],
    [1.0, 2.0, 1.0, -1.320_913_4, 0.632_738_8],
];

/// One section, in transposed direct form II.
fn biquad<'t>(t: &'t Trace, x: Var<'t, f32>, [b0, b1, b2, a1, a2]: [f32; 5]) -> Var<'t, f32> {
    let (z1, z2) = (t.state::<f32>("z1", 0.0), t.state::<f32>("z2", 0.0));
    let y = b0 * x + z1;
    z1.set_next(b1 * x - a1 * y + z2);
    z2.set_next(b2 * x - a2 * y);
    y
}

/// From `setpoint` and `measured` to a `drive` between -1 and 1.
pub fn graph() -> roneo::Result<Graph> {
    roneo::trace(|t| {
        let (setpoint, mut measured) = (t.input::<f32>("setpoint"), t.input::<f32>("measured"));
        let (kp, ki, kd) = (t.param("kp", 2.0f32), t.param("ki", 20.0f32), t.param("kd", 0.01f32));
        let (integral, previous) = (t.state("integral", 0.0f32), t.state("previous", 0.0f32));

        for (number, section) in SECTIONS.into_iter().enumerate() {
            measured = t.scope(&format!("filter{number}"), || biquad(t, measured, section));
        }
        let error = setpoint - measured;
        let wanted = kp * error + integral - kd * (measured - previous) * (1.0 / PERIOD);
        let drive = wanted.clip(-1.0, 1.0);

        // What the limit cuts off is bled from the integrator, so that it does not wind up.
        integral.set_next(integral + (ki * error + 50.0 * (drive - wanted)) * PERIOD);
        previous.set_next(measured);
        t.output("drive", drive);
    })
}
