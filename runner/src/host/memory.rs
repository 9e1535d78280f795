//! Zeroed memory at a chosen alignment.

use std::ops::{Deref, DerefMut};

use crate::Error;

pub(super) struct Aligned {
    /// Asking the allocator for the alignment would make it touch every page to clear it.
    padded: Box<[u8]>,
    start: usize,
    end: usize,
}

impl Aligned {
    /// Whole cache lines, so that instances on different threads share none.
    const LINE: usize = 64;

    pub(super) fn zeroed(bytes: usize, align: usize) -> Result<Aligned, Error> {
        let align = align.max(Aligned::LINE);
        let padded: Box<[u8]> = bytemuck::try_zeroed_slice_box(bytes.next_multiple_of(Aligned::LINE) + align)
            .map_err(|()| Error::OutOfMemory(bytes))?;
        let start = padded.as_ptr().addr().wrapping_neg() % align;
        Ok(Aligned { padded, start, end: start + bytes })
    }

    /// The first byte's address, without the cost of a bounds check.
    #[inline]
    pub(super) fn address(&mut self) -> *mut u8 {
        self.padded.as_mut_ptr().wrapping_add(self.start)
    }
}

impl Deref for Aligned {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.padded[self.start..self.end]
    }
}

impl DerefMut for Aligned {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.padded[self.start..self.end]
    }
}
