//! A program as files: an image to load again, or an export to link into firmware.

use std::path::Path;

use roneo_runner::Image;
use roneo_runner::export::{Budget, Export, Footprint};

use super::Program;
use crate::Result;

impl Program {
    /// Writes the image file. The same program always gives the same bytes.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        Ok(self.image().save(path)?)
    }

    /// Reads an image file. It is machine code: load only what you would trust as a shared library.
    pub fn load(path: impl AsRef<Path>) -> Result<Program> {
        Ok(Program::from_image(Image::open(path)?))
    }

    /// Writes `name.o`, `name.h` and `name.json` into `directory`. It needs no toolchain and no archive.
    pub fn export(&self, directory: impl AsRef<Path>, name: &str) -> Result<Footprint> {
        self.export_within(directory, name, &Budget::default())
    }

    /// As [`Program::export`], but a program that exceeds `budget` is an error, and writes nothing.
    pub fn export_within(
        &self,
        directory: impl AsRef<Path>,
        name: &str,
        budget: &Budget,
    ) -> Result<Footprint> {
        let export = Export::new(self.image(), name, budget, roneo_musl::NOTICE)?;
        export.write(directory)?;
        Ok(export.footprint)
    }
}
