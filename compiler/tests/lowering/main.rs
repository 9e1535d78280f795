//! Compiled programs against the interpreter and plain Rust, on every target.

mod agreement;
mod harness;
mod random;
mod reference;
