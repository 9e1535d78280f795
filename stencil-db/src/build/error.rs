//! Why a build stops.

use std::time::Duration;

/// Why an archive could not be built.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum BuildError {
    #[error(transparent)]
    Catalogue(#[from] roneo_templates::CatalogueError),
    #[error(transparent)]
    Musl(#[from] roneo_musl::VendorError),
    #[error("{tool} is missing; {remedy}")]
    MissingTool { tool: String, remedy: String },
    #[error(
        "cannot fetch the toolchain, {package}: {reason}\nWithout a network, set RONEO_STENCILS to a folder that \
         `cargo xtask dist` wrote for this machine's target and for those that you compile for."
    )]
    Fetch { package: String, reason: String },
    #[error("{subject}: {program} {outcome}\n{output}")]
    Tool { subject: String, program: String, outcome: String, output: String },
    #[error("{subject}: {program} did not finish in {limit:?} and was stopped")]
    Timeout { subject: String, program: String, limit: Duration },
    #[error("{subject} {fault}")]
    Shape { subject: String, fault: String },
    #[error("{differences}\nIf that is intended, build again with --update-lock.")]
    LockMismatch { differences: String },
    #[error(transparent)]
    Write(roneo_runner::Error),
    #[error("{0}")]
    Refused(String),
}

/// What a tool printed, if the error is that it failed.
pub(super) fn tool_output(error: &crate::Error) -> Option<&str> {
    let crate::Error::Build(error) = error else { return None };
    if let BuildError::Tool { output, .. } = &**error { Some(output) } else { None }
}

impl From<BuildError> for crate::Error {
    fn from(error: BuildError) -> crate::Error {
        crate::Error::Build(Box::new(error))
    }
}

macro_rules! into_error {
    ($($source:ty),*) => { $(
        impl From<$source> for crate::Error {
            fn from(error: $source) -> crate::Error {
                BuildError::from(error).into()
            }
        }
    )* };
}

into_error!(roneo_templates::CatalogueError, roneo_musl::VendorError);
