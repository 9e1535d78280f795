//! Field-oriented control of a permanent-magnet motor, with its current references from a table.

use roneo::{Graph, Trace, Var};

/// Torques in newton metres, and the direct and quadrature currents that give each with the least loss.
const TORQUE: [f32; 5] = [0.0, 0.5, 1.0, 1.5, 2.0];
const DIRECT: [f32; 5] = [0.0, -0.3, -1.1, -2.2, -3.5];
const QUADRATURE: [f32; 5] = [0.0, 2.7, 5.2, 7.4, 9.4];

const ROOT_3: f32 = 1.732_050_8;

/// A PI loop from a current's error to a voltage within `limit`.
fn current_loop<'t>(t: &'t Trace, error: Var<'t, f32>, limit: Var<'t, f32>) -> Var<'t, f32> {
    let (kp, ki, sum) = (t.param("kp", 1.7f32), t.param("ki", 0.02f32), t.state("sum", 0.0f32));
    let next = (sum + ki * error).clip(-limit, limit);
    sum.set_next(next);
    (kp * error + next).clip(-limit, limit)
}

/// From the phase currents `ia` and `ib`, the electrical `angle`, the wanted `torque` and the `bus` voltage
/// to the `duty` of each of three phases.
pub fn graph() -> roneo::Result<Graph> {
    roneo::trace(|t| {
        let [ia, ib, angle, torque, bus] =
            ["ia", "ib", "angle", "torque", "bus"].map(|name| t.input::<f32>(name));
        let want_d = torque.abs().interp(TORQUE, DIRECT);
        let want_q = torque.abs().interp(TORQUE, QUADRATURE).copysign(torque);

        // Clarke's transform, then Park's into the rotor's frame.
        let (cos, sin) = (angle.cos(), angle.sin());
        let beta = (ia + 2.0 * ib) * (1.0 / ROOT_3);
        let (d, q) = (ia * cos + beta * sin, beta * cos - ia * sin);

        let limit = bus * 0.4;
        let vd = t.scope("d", || current_loop(t, want_d - d, limit));
        let vq = t.scope("q", || current_loop(t, want_q - q, limit));

        // Back to three phases, centred between the rails: space-vector modulation.
        let [alpha, beta] = vd.rotate_plane(vq, angle);
        let phases =
            t.array([alpha, beta * (ROOT_3 / 2.0) - alpha / 2.0, beta * (-ROOT_3 / 2.0) - alpha / 2.0]);
        let centre = (phases.max() + phases.min()) / 2.0;
        t.output("duty", (phases - centre) / bus + 0.5);
    })
}
