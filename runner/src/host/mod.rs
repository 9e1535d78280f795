//! Runs images in this process.

#[allow(unsafe_code)]
mod caches;
mod cpu;
#[allow(unsafe_code)]
mod executable;
mod frame;
mod memory;

pub use cpu::host_runs;
pub use executable::{Borrow, Executable};
pub use frame::Frame;
