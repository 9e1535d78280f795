//! Why the back end gave no code.

use roneo_stencil_db::Reg;

use crate::MAX_FRAME_BYTES;

/// Why a kernel could not be compiled.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The program's data is past the limit.
    #[error(
        "the program needs {bytes} bytes of {what}, and the limit is {MAX_FRAME_BYTES}: \
         work on the data in pieces, or use `batch`"
    )]
    TooLarge {
        /// "frame" or "constants".
        what: &'static str,
        /// How much it needs.
        bytes: u64,
    },
    /// The archive lacks a stencil.
    #[error("the archive for {target} has no stencil for {what}: rebuild it from this release's catalogue")]
    MissingStencil {
        /// The archive's target.
        target: String,
        /// What the stencil should do.
        what: String,
    },
    /// The target's register file is too small.
    #[error(
        "{target} leaves the compiler too few registers: its file must give five integer ones and four float"
    )]
    TooFewRegisters {
        /// The target.
        target: String,
    },
    /// The kernel reads a value outside its scope.
    #[error(
        "kernel value {value} is read where it is not defined; this is a fault in Roneo, so please report it"
    )]
    Undefined {
        /// Its position in the kernel.
        value: u32,
    },
    /// The checker refused the compiler's own output.
    #[error("the checker refused step {step} ({fault}); this is a fault in Roneo, so please report it")]
    Refused {
        /// The position in the stencil sequence.
        step: usize,
        /// What is wrong there.
        fault: Fault,
    },
    /// A hole could not be patched.
    #[error(transparent)]
    Stitch(#[from] roneo_stencil_db::Error),
    /// The code that folds a constant could not be run.
    #[error(transparent)]
    Run(#[from] roneo_runner::Error),
}

/// What the checker found. Values are positions in the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum Fault {
    #[error("register {} does not hold value {value}", .reg.0)]
    WrongRegister { reg: Reg, value: u32 },
    #[error("register {} holds no number or address", .0.0)]
    NotAnAddress(Reg),
    #[error("the address is not that of value {0}")]
    WrongAddress(u32),
    #[error("value {0} is read after its buffer changed")]
    StaleLoad(u32),
    #[error("the access of value {0} can leave its buffer")]
    OutOfBounds(u32),
    #[error("a spill slot is outside its area, or does not hold what is read")]
    BadSlot,
    #[error("the stencil does not take these registers or this number")]
    IllegalOperands,
    #[error("the stencil does not compute value {0}")]
    WrongStencil(u32),
    #[error("store {0} is missing, repeated or out of order")]
    StoreOrder(u32),
    #[error("the branches do not follow the program's blocks")]
    WrongControl,
    #[error("a loop does not end with the values that it starts from")]
    LoopState,
    #[error("a lane does not compute scalar value {0}")]
    WrongLane(u32),
    #[error("value {0} of a rolled loop is not what the straight code had")]
    WrongRepeat(u32),
    #[error("buffer {0} overlaps another, or is not where it should be")]
    BadBuffer(u32),
    #[error("port {0} overlaps another, or scratch memory")]
    BadPort(u32),
    #[error("buffer {0} is written, but holds an input, a parameter or a borrowed address")]
    ReadOnly(u32),
    #[error("an address is not aligned as its elements are")]
    Misaligned,
    #[error("value {0} reads scratch memory that nothing has written")]
    Unwritten(u32),
    #[error("the code does not start with the entry stencil and end with the exit stencil")]
    EntryOrExit,
    #[error("a register of the caller's is written, and not saved and restored")]
    Unsaved,
}
