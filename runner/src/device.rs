//! The sources of the device runner, which the stencil build compiles into each archive.

macro_rules! files {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../device/", $name)))),*] };
}

/// Each file's name and text. They belong in one directory.
pub const FILES: &[(&str, &str)] = files!(
    "board.c",
    "board.ld",
    "linux.c",
    "linux_abi.h",
    "pc.c",
    "pc.ld",
    "roneo_device.c",
    "roneo_device.h",
    "semihosting.h"
);

/// What a compiler needs beside the target's own flags. `-DRONEO_CPU="isa features..."` may follow.
pub const FLAGS: &[&str] = &[
    "-std=gnu11",
    "-O2",
    // There is no C library, so no loop may become a call to `memcpy`.
    "-ffreestanding",
    "-fno-builtin",
    "-fno-stack-protector",
    // The program is linked at a fixed address and relocates nothing.
    "-fno-pic",
    "-fno-unwind-tables",
    "-fno-asynchronous-unwind-tables",
    // GCC's Thumb-1 jump tables call into libgcc.
    "-fno-jump-tables",
    "-fno-ident",
];

/// One way to build the runner into a whole program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Port {
    /// The one file to compile. It includes the rest.
    pub main: &'static str,
    /// What the linker needs, when it runs in the directory of [`FILES`].
    pub link_flags: &'static [&'static str],
}

/// `roneo-runner`, a static Linux program.
pub const LINUX: Port = Port { main: "linux.c", link_flags: &["-static", "-s", "-z", "noexecstack"] };

/// Firmware for any of QEMU's Cortex-M boards, run with `-semihosting`.
pub const BOARD: Port = Port { main: "board.c", link_flags: &["-static", "-s", "-n", "-T", "board.ld"] };

/// The ROM under which Bochs runs the [`LINUX`] program: the section `.rom`. Compile it with [`PC_FLAGS`] too.
pub const PC: Port = Port { main: "pc.c", link_flags: &["-static", "-s", "-T", "pc.ld"] };

/// A system call must leave the program's vector registers alone.
pub const PC_FLAGS: &[&str] = &["-mgeneral-regs-only"];
