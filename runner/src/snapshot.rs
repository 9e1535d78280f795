//! The parameters and state of an instance at one moment.

use std::ops::Range;

use crate::{Error, Image, Port, Role};

/// The parameters and state of an instance at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Snapshot {
    pub(crate) image: Image,
    /// [`Snapshot::span`] of a frame of `image`.
    pub(crate) bytes: Vec<u8>,
}

fn kept(image: &Image) -> &[Port] {
    &image.ports[image.ids(Role::Param).start..]
}

impl Snapshot {
    pub(crate) fn span(image: &Image) -> Range<usize> {
        image.span(Role::Param, Role::State)
    }

    /// Writes the values into [`Snapshot::span`] of a frame of `image`, which may lay them out differently.
    pub(crate) fn write(&self, image: &Image, span: &mut [u8]) -> Result<(), Error> {
        let (saved, ports) = (kept(&self.image), kept(image));
        let alike = |(a, b): (&Port, &Port)| a.role == b.role && a.name == b.name && a.same_type(b);
        if saved.len() != ports.len() || !saved.iter().zip(ports).all(alike) {
            return Err(Error::ForeignSnapshot);
        }
        for (from, to) in saved.iter().zip(ports) {
            let value = &self.bytes[(from.offset - saved[0].offset) as usize..][..from.bytes()];
            span[(to.offset - ports[0].offset) as usize..][..value.len()].copy_from_slice(value);
        }
        Ok(())
    }
}
