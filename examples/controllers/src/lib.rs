//! Five controllers, written with Roneo. Each module stands alone, ready to copy.

pub mod arm;
pub mod kalman;
pub mod motor;
pub mod mpc;
pub mod pid;

/// A function that traces a controller.
pub type Controller = fn() -> roneo::Result<roneo::Graph>;

/// Every controller, by name.
pub const CONTROLLERS: [(&str, Controller); 5] = [
    ("pid", pid::graph),
    ("motor", motor::graph),
    ("kalman", kalman::graph),
    ("arm", arm::graph),
    ("mpc", mpc::graph),
];
