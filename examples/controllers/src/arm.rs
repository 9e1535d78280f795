//! Inverse kinematics of a four-joint arm, by gradient descent from where the arm last was.

use roneo::{Graph, Var};

/// The lengths of the links, in metres.
const LINKS: [f32; 3] = [0.4, 0.3, 0.2];

/// Where the tip is: the first joint turns the arm about the vertical, and the others bend it.
fn tip(angles: Var<'_, f32>) -> Var<'_, f32> {
    let (yaw, slopes) = (angles.at(0), angles.at(1..).cumsum(0));
    let (reach, height) = (slopes.cos().dot(LINKS), slopes.sin().dot(LINKS));
    angles.tracer().array([reach * yaw.cos(), reach * yaw.sin(), height])
}

/// From a `goal` in space to joint `angles`, and the `miss` that is left.
pub fn graph() -> roneo::Result<Graph> {
    roneo::trace(|t| {
        let goal = t.input_array::<f32>("goal", &[3]);
        let rate = t.param("rate", 0.7f32);
        let pose = t.state("pose", [0.0f32, 0.8, -0.8, -0.5]);

        let angles = t.repeat_until(100, pose, |_, angles| {
            let cost = (tip(angles) - goal).square().sum();
            (angles - rate * cost.grad(angles), cost.lt(1e-8))
        });
        pose.set_next(angles);
        t.output("angles", angles);
        t.output("miss", tip(angles).distance(goal));
    })
}
