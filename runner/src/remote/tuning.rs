//! Which of a device's parameters have been tuned.
//!
//! The loader keeps a mark for each port, in the bytes after the frame. One of protocol 1 has none, and carries over
//! only values that differ from their defaults. For it this host keeps the marks, and where a swap would lose a
//! tuned value, uploads the image with that value as its default.

use std::ops::Range;

use super::{Device, Running};
use crate::{Contents, Error, Image, PortId, Role, swap};

/// Where a loader keeps the marks of the parameters.
fn marks(image: &Image) -> Range<usize> {
    let (ids, first) = (image.ids(Role::Param), image.frame_bytes as usize);
    first + ids.start..first + ids.end
}

/// `image` with other defaults for these parameters.
fn with_defaults(image: &Image, defaults: &[(PortId, &[u8])]) -> Result<Image, Error> {
    if defaults.is_empty() {
        return Ok(image.clone());
    }
    let span = image.span(Role::Param, Role::State);
    let origin = span.start.min(image.initial_offset as usize);
    let mut initial = vec![0; span.end.max(image.initial_offset as usize + image.initial.len()) - origin];
    image.write_initial(origin, &mut initial);
    for &(id, value) in defaults {
        initial[image.ports[id].offset as usize - origin..][..value.len()].copy_from_slice(value);
    }
    Image::new(Contents { initial, initial_offset: origin as u32, ..Contents::clone(image) })
}

impl Device {
    pub(super) fn keeps_marks(&self) -> bool {
        self.session.version >= 2
    }

    /// For each parameter, whether it has been set.
    pub(super) fn marks(&mut self) -> Result<Vec<bool>, Error> {
        if !self.keeps_marks() {
            return Ok(self.running()?.marks.clone());
        }
        let span = marks(&self.image()?);
        Ok(self.exchange(1, false, 0..0, &[], span)?.into_iter().map(|mark| mark != 0).collect())
    }

    /// Follows a write of all parameters.
    pub(super) fn set_marks(&mut self, new: Vec<bool>) -> Result<(), Error> {
        let image = self.image()?;
        if self.keeps_marks() {
            return self.exchange(1, false, marks(&image), bytemuck::cast_slice(&new), 0..0).map(drop);
        }
        let running = self.running()?;
        running.marks = new;
        // The loader would hold the new values against defaults that are not the program's.
        if running.uploaded == image { Ok(()) } else { self.swap(&image, &[]) }
    }

    /// What a loader with no marks must be sent, to swap to `image` as the others do.
    pub(super) fn plan_without_marks(&mut self, image: &Image, reset: &[&str]) -> Result<Running, Error> {
        if self.running.is_none() && self.session.greet()?.image_bytes == 0 {
            return Ok(Running::new(image));
        }
        let (now, old) = (self.snapshot()?, self.running()?.uploaded.clone());
        let (params, mut defaults) = (image.ids(Role::Param), Vec::new());
        let mut marks = vec![false; params.len()];
        for (from, to) in swap::carried(&old, image, reset)? {
            if params.contains(&to) && now.is_tuned(from) {
                marks[to - params.start] = true;
                let value = now.value(from);
                if value == old.initial_value(&old.ports[from]) {
                    defaults.push((to, value));
                }
            }
        }
        Ok(Running { uploaded: with_defaults(image, &defaults)?, marks, ..Running::new(image) })
    }
}
