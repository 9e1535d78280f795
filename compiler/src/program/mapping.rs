//! Where code enters this process: only from a trusted archive, or from an image that was vouched for.

use roneo_runner::Executable;

use super::compile::{Source, assemble};
use super::{Origin, Program, get_or_try};
use crate::Result;
use crate::lower::Lowered;

impl Program {
    /// Its code, mapped into this process on first use. A program for another CPU is an error, and so is one that
    /// is not trusted.
    pub fn executable(&self) -> Result<&Executable> {
        get_or_try(&self.0.executable, || {
            match &self.0.origin {
                Origin::Compiled(source) => source.archive.check_trusted()?,
                Origin::Loaded(loaded) => loaded.check_trusted()?,
            }
            // SAFETY: the checker has passed the code and its archive is trusted, or the caller who loaded it has
            // promised as much.
            Ok(unsafe { Executable::load(self.image()) }?)
        })
    }
}

impl Source {
    /// Compiles and maps another form of the program, such as a batch.
    pub(super) fn map_variant(&self, lowered: Lowered) -> Result<Executable> {
        self.archive.check_trusted()?;
        let (image, _) = assemble(lowered, &self.archive, self.optimize, Default::default(), &mut ())?;
        // SAFETY: the checker has passed the code, and the archive is trusted.
        Ok(unsafe { Executable::load(&image) }?)
    }
}
