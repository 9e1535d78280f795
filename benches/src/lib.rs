//! Roneo's benchmark kernels, and their timing beside its peers.

pub mod workloads;
