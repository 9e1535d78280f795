//! One instance of a loaded image.

use std::fmt;

use roneo_types::Element;

use super::executable::{Borrow, Bound, Executable};
use crate::image::Expect;
use crate::{Error, Image, PortId, Role, Snapshot, swap};

/// The inputs, outputs, parameters, state and scratch of one instance.
///
/// Methods that take a [`PortId`] panic if the image has no such port; [`Image::port`] finds one by name.
/// A borrowed port that is lent nothing uses memory that the frame owns, so every method serves every port.
pub struct Frame {
    bound: Bound,
    /// For each parameter, whether it has been set.
    marks: Box<[bool]>,
    first_param: PortId,
}

impl Frame {
    /// A new instance, with the image's initial parameters and state.
    pub fn new(executable: &Executable) -> Result<Frame, Error> {
        let mut bound = Bound::zeroed(executable)?;
        let (image, frame) = bound.frame_mut();
        frame[image.initial_offset as usize..][..image.initial.len()].copy_from_slice(&image.initial);
        let params = image.ids(Role::Param);
        Ok(Frame { bound, marks: vec![false; params.len()].into(), first_param: params.start })
    }

    /// The code that this frame runs.
    #[inline]
    pub fn executable(&self) -> &Executable {
        self.bound.executable()
    }

    /// The image that this frame runs.
    #[inline]
    pub fn image(&self) -> &Image {
        self.executable().image()
    }

    /// Runs one step.
    #[inline]
    pub fn step(&mut self) {
        self.bound.step();
    }

    /// Runs one step in which borrowed ports read and write the caller's memory.
    pub fn step_with(&mut self, loans: &mut [Borrow<'_>]) -> Result<(), Error> {
        self.bound.step_with(loans)
    }

    /// The whole frame.
    #[inline]
    pub fn memory(&self) -> &[u8] {
        self.bound.frame()
    }

    /// The whole frame, for callers that keep their own table of offsets.
    #[inline]
    pub fn memory_mut(&mut self) -> &mut [u8] {
        self.bound.frame_mut().1
    }

    /// A port's elements as bytes.
    #[inline]
    pub fn bytes(&self, id: PortId) -> &[u8] {
        let port = &self.image().ports[id];
        if port.borrowed { self.bound.spare(id) } else { &self.memory()[port.range()] }
    }

    /// A port's elements as bytes. A bool must be left 0 or 1. A parameter counts as tuned from now on.
    #[inline]
    pub fn bytes_mut(&mut self, id: PortId) -> &mut [u8] {
        if let Some(mark) = self.marks.get_mut(id.wrapping_sub(self.first_param)) {
            *mark = true;
        }
        let port = &self.image().ports[id];
        let range = port.range();
        if port.borrowed { self.bound.spare_mut(id) } else { &mut self.memory_mut()[range] }
    }

    /// Replaces a port's elements, given as bytes.
    #[inline]
    pub fn write(&mut self, id: PortId, bytes: &[u8]) -> Result<(), Error> {
        self.image().ports[id].expect_value(bytes)?;
        self.bytes_mut(id).copy_from_slice(bytes);
        Ok(())
    }

    /// A port's elements.
    #[inline]
    pub fn get<T: Element>(&self, id: PortId) -> Result<&[T], Error> {
        let port = &self.image().ports[id];
        port.expect_type::<T>()?;
        bytemuck::checked::try_cast_slice(self.bytes(id)).map_err(|_| port.invalid_bool())
    }

    /// A port's elements, to change in place.
    #[inline]
    pub fn get_mut<T: Element>(&mut self, id: PortId) -> Result<&mut [T], Error> {
        self.get::<T>(id)?;
        Ok(bytemuck::checked::cast_slice_mut(self.bytes_mut(id)))
    }

    /// Replaces a port's elements.
    #[inline]
    pub fn set<T: Element>(&mut self, id: PortId, elements: &[T]) -> Result<(), Error> {
        self.image().ports[id].expect_type::<T>()?;
        self.write(id, bytemuck::cast_slice(elements))
    }

    /// The elements of the port with this role and name.
    pub fn get_named<T: Element>(&self, role: Role, name: &str) -> Result<&[T], Error> {
        self.get(self.image().port(role, name)?)
    }

    /// Replaces the elements of the port with this role and name.
    pub fn set_named<T: Element>(&mut self, role: Role, name: &str, elements: &[T]) -> Result<(), Error> {
        self.set(self.image().port(role, name)?, elements)
    }

    /// Gives the state its initial values. Parameters stay as they were tuned.
    pub fn reset(&mut self) {
        self.reset_role(Role::State);
    }

    /// Whether a port is a parameter that has been tuned: set to any value, even its default, or changed in memory.
    pub fn is_tuned(&self, id: PortId) -> bool {
        let image = self.image();
        image.ports[id].role == Role::Param && swap::is_tuned(image, &self.marks, id, self.bytes(id))
    }

    /// Gives the parameters their defaults, after which none counts as tuned.
    pub fn reset_params(&mut self) {
        self.marks.fill(false);
        self.reset_role(Role::Param);
    }

    fn reset_role(&mut self, role: Role) {
        let (image, frame) = self.bound.frame_mut();
        let span = image.span(role, role);
        image.write_initial(span.start, &mut frame[span]);
    }

    /// Copies the parameters and state.
    pub fn snapshot(&self) -> Snapshot {
        let image = self.image().clone();
        Snapshot { bytes: self.memory()[Snapshot::span(&image)].to_vec(), image, marks: self.marks.to_vec() }
    }

    /// Goes back to a snapshot of any frame with the same parameters and state. It does not allocate.
    pub fn restore(&mut self, snapshot: &Snapshot) -> Result<(), Error> {
        let (image, frame) = self.bound.frame_mut();
        snapshot.write(image, &mut frame[Snapshot::span(image)])?;
        self.marks.iter_mut().zip(snapshot.tuned()).for_each(|(mark, is_tuned)| *mark = is_tuned);
        Ok(())
    }

    /// Changes to other code between two steps. After an error the frame is as it was.
    ///
    /// State carries over by name, and so does each [tuned](Frame::is_tuned) parameter, which stays tuned.
    /// A name in `reset` takes its new initial value; any other whose type or shape changed is an error.
    pub fn swap(&mut self, executable: &Executable, reset: &[&str]) -> Result<(), Error> {
        let pairs = swap::carried(self.image(), executable.image(), reset)?;
        let mut next = Frame::new(executable)?;
        for (from, to) in pairs {
            let port = &self.image().ports[from];
            let value = if port.borrowed { self.bound.used_spare(from) } else { Some(self.bytes(from)) };
            if let Some(value) = value.filter(|_| port.role != Role::Param || self.is_tuned(from)) {
                next.bytes_mut(to).copy_from_slice(value);
            }
        }
        *self = next;
        Ok(())
    }
}

impl fmt::Debug for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Frame({} bytes, {:?})", self.memory().len(), self.executable())
    }
}
