//! Reading archives and stitching from them. Building is tested through its commands, in `xtask/tests`.

mod contents;
mod locks;
mod opening;
mod relocations;
mod stitching;
