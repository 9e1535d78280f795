//! Runs images in this process.

#[allow(unsafe_code)]
mod caches;
#[allow(unsafe_code)]
mod cpu;
#[allow(unsafe_code)]
mod executable;
mod frame;
mod memory;
#[allow(unsafe_code)]
mod pages;
mod pool;

pub use cpu::host_runs;
pub use executable::{Borrow, Executable};
pub use frame::Frame;
