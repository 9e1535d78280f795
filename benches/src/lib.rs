//! Roneo's benchmark kernels, and its side of the benchmarks. The peers' side is in `harness/`.

pub mod server;
pub mod subject;
pub mod tape;
pub mod workloads;
