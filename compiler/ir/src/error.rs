//! What can be wrong with a program as it is written.

use roneo_types::TypeError;

/// A result with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a graph could not be built or read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Operands that no signature of an op takes, or a literal that does not fit.
    #[error(transparent)]
    Promotion(Box<TypeError>),
    /// A value of the wrong type, such as a store that would lose precision.
    #[error("{0}")]
    Type(String),
    /// Shapes or axes that do not suit a function.
    #[error("{0}")]
    Shape(String),
    /// A constant index that is out of range.
    #[error("{0}")]
    Index(String),
    /// A name that is unknown or taken.
    #[error("{0}")]
    Name(String),
    /// A call in the wrong place, such as setting a state inside a loop.
    #[error("{0}")]
    Misuse(String),
    /// A program past one of the [`limits`](crate::graph::limits).
    #[error("the program exceeds the limit of {limit} {what}: {advice}")]
    Limit {
        /// What is counted.
        what: &'static str,
        /// How many are allowed.
        limit: usize,
        /// The way out.
        advice: &'static str,
    },
    /// An array, or all of a program's data, past the limit on its size.
    #[error("{0}")]
    TooLarge(String),
    /// Text or bytes that are no program, or a program that breaks a rule of its form.
    #[error("{0}")]
    Malformed(String),
    /// This machine has no room for an array.
    #[error("there is not enough memory for {0} bytes: use smaller arrays")]
    OutOfMemory(usize),
    /// An op could not be computed on this machine.
    #[error(transparent)]
    Fold(Box<dyn std::error::Error + Send + Sync>),
}

impl From<TypeError> for Error {
    fn from(error: TypeError) -> Error {
        Error::Promotion(Box::new(error))
    }
}
