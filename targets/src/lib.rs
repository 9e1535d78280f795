//! Roneo's CPU descriptions, toolchain pins and relocation encodings.

mod check;
mod costs;
mod error;
mod load;
mod parts;
mod pin;
mod relocation;
mod target;

pub use costs::StatedCosts;
pub use error::{TargetError, suggestion};
pub use load::{SourceFile, Targets};
pub use parts::{Choice, Parts};
pub use pin::Pin;
pub use relocation::{Encoding, Field, Isa, PAGE, PatchError, Value};
pub use target::{Abi, Bank, Gcc, Idioms, Port, Registers, Save, Target};
