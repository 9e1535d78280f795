//! Model-predictive control of a car: ten gradient steps on a plan of twenty moves.

use roneo::{Graph, Var};

/// Seconds between moves.
pub const PERIOD: f32 = 0.1;
/// Moves in a plan.
pub const HORIZON: usize = 20;
/// Gradient steps in each step of the controller.
pub const ITERATIONS: usize = 10;

/// What a plan of accelerations and curvatures costs, for a car that starts at `start`.
fn cost<'t>(start: Var<'t, f32>, plan: Var<'t, f32>, goal: Var<'t, f32>) -> Var<'t, f32> {
    let (t, [goal_x, goal_y]) = (plan.tracer(), goal.split());
    let first = (start.split(), t.constant(0.0f32));
    let ((_, total), ()) = t.scan(first, plan, |([x, y, heading, speed], total), controls| {
        let [push, steer] = controls.split();
        let travel = speed * PERIOD;
        let (x, y) = (x + travel * heading.cos(), y + travel * heading.sin());
        let (heading, speed) = (heading + travel * steer, speed + push * PERIOD);
        let miss = (x - goal_x).square() + (y - goal_y).square();
        let effort = speed.square() + push.square() + steer.square();
        (([x, y, heading, speed], total + miss + 0.1 * effort), ())
    });
    total
}

/// From the `car`'s x, y, heading and speed and a `goal` to the `control` to apply now.
pub fn graph() -> roneo::Result<Graph> {
    roneo::trace(|t| {
        let (car, goal) = (t.input_array::<f32>("car", &[4]), t.input_array::<f32>("goal", &[2]));
        let rate = t.param("rate", 0.05f32);
        let guess = t.state("plan", t.zeros::<f32>(&[HORIZON, 2]));

        let plan = t.repeat(ITERATIONS, guess, |_, plan| {
            (plan - rate * cost(car, plan, goal).grad(plan)).clip(-1.0, 1.0)
        });
        // The rest of this plan is the first guess at the next.
        guess.set_next(t.concatenate([plan.at(1..), plan.at(-1..)], 0));
        t.output("control", plan.at(0));
    })
}
