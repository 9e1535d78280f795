//! Roneo's image format and loaders.
//!
//! An [`Image`] is a compiled program. [`Executable`] maps one into this process, and each [`Frame`] is one
//! instance of it.
//!
//! **An image is machine code: trust it as you would a shared library.** Its checksum finds damage, not
//! malice.

mod error;
mod host;
mod image;
mod swap;

pub use error::Error;
pub use host::{Borrow, Executable, Frame, Snapshot, host_runs};
pub use image::{Contents, Image, Platform, Port, PortId, Role};
