//! The parameters and state of an instance at one moment.

use std::ops::Range;

use crate::{Error, Image, Port, PortId, Role, swap};

/// The parameters and state of an instance at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Snapshot {
    pub(crate) image: Image,
    /// [`Snapshot::span`] of a frame of `image`.
    pub(crate) bytes: Vec<u8>,
    /// For each parameter, whether it had been set.
    pub(crate) marks: Vec<bool>,
}

fn kept(image: &Image) -> &[Port] {
    &image.ports[image.ids(Role::Param).start..]
}

impl Snapshot {
    pub(crate) fn span(image: &Image) -> Range<usize> {
        image.span(Role::Param, Role::State)
    }

    /// The bytes of a parameter or state.
    pub(crate) fn value(&self, id: PortId) -> &[u8] {
        let port = &self.image.ports[id];
        &self.bytes[(port.offset - kept(&self.image)[0].offset) as usize..][..port.bytes()]
    }

    pub(crate) fn is_tuned(&self, id: PortId) -> bool {
        swap::is_tuned(&self.image, &self.marks, id, self.value(id))
    }

    /// For each parameter, whether it was tuned.
    pub(crate) fn tuned(&self) -> impl Iterator<Item = bool> {
        self.image.ids(Role::Param).map(|id| self.is_tuned(id))
    }

    /// Writes the values into [`Snapshot::span`] of a frame of `image`, which may lay them out differently.
    pub(crate) fn write(&self, image: &Image, span: &mut [u8]) -> Result<(), Error> {
        let (saved, ports) = (kept(&self.image), kept(image));
        let alike = |(a, b): (&Port, &Port)| a.role == b.role && a.name == b.name && a.same_type(b);
        if saved.len() != ports.len() || !saved.iter().zip(ports).all(alike) {
            return Err(Error::ForeignSnapshot);
        }
        for (from, to) in (self.image.ids(Role::Param).start..).zip(ports) {
            let value = self.value(from);
            span[(to.offset - ports[0].offset) as usize..][..value.len()].copy_from_slice(value);
        }
        Ok(())
    }
}
