//! What follows from giving a kernel's values other positions.

use super::{Kernel, Storage, Value};

impl Kernel {
    /// An empty kernel with the scalars, address terms and buffers of this one.
    pub fn with_same_data(&self, instructions: usize) -> Kernel {
        Kernel {
            instructions: Vec::with_capacity(instructions),
            kinds: Vec::with_capacity(instructions),
            origins: Vec::with_capacity(instructions),
            scalars: self.scalars.clone(),
            strides: self.strides.clone(),
            buffers: self.buffers.clone(),
            fixed_bytes: self.fixed_bytes,
        }
    }

    /// Renames the values that address terms name, and the loops that the first `buffers` are local to.
    pub fn renumber_data(&mut self, buffers: usize, new: impl Fn(Value) -> Value) {
        for terms in &mut self.strides {
            terms.iter_mut().for_each(|term| term.0 = new(term.0));
            terms.sort_unstable();
        }
        for buffer in &mut self.buffers[..buffers] {
            if let Storage::Local(head) = &mut buffer.storage {
                *head = new(*head);
            }
        }
    }
}
