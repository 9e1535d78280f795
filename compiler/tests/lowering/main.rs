//! Compiled programs against the interpreter and plain Rust, on every target.

mod agreement;
mod harness;
mod limits;
mod random;
mod running;
mod sizes;
mod workloads;
