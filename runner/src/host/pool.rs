//! Keeps the pages of dropped programs, since changing their protection costs a third of mapping new ones.

use std::io;
use std::sync::Mutex;

use memmap2::{Mmap, MmapMut, MmapOptions};

/// No system's pages are smaller.
const PAGE_BYTES: usize = 4096;
/// Longer code takes so long to compile that mapping it does not show.
const LONGEST_KEPT: usize = 128 << 10;
const MOST_KEPT: usize = 8;

/// Writable, and so not executable. The oldest come first. Nobody waits for the lock, since in a forked child it may
/// be held by a thread that is gone.
static SPARE: Mutex<Vec<MmapMut>> = Mutex::new(Vec::new());

/// Executable pages that start with a copy of some code. Dropping gives them to the pool.
pub(super) struct Pooled(Option<Mmap>);

impl Pooled {
    pub(super) fn holding(code: &[u8]) -> io::Result<Pooled> {
        let bytes = code.len().next_multiple_of(PAGE_BYTES);
        let spare = SPARE.try_lock().ok().and_then(|mut spare| {
            spare.iter().rposition(|pages| pages.len() == bytes).map(|at| spare.remove(at))
        });
        let mut pages = spare.map_or_else(|| MmapOptions::new().len(bytes).populate().map_anon(), Ok)?;
        let (used, rest) = pages.split_at_mut(code.len());
        used.copy_from_slice(code);
        rest.fill(0);
        pages.make_exec().map(|pages| Pooled(Some(pages)))
    }

    pub(super) fn bytes(&self) -> &[u8] {
        self.0.as_deref().unwrap_or_default()
    }
}

impl Drop for Pooled {
    fn drop(&mut self) {
        if let Some(pages) = self.0.take().filter(|pages| pages.len() <= LONGEST_KEPT)
            && let Ok(pages) = pages.make_mut()
            && let Ok(mut spare) = SPARE.try_lock()
        {
            if spare.len() == MOST_KEPT {
                spare.remove(0);
            }
            spare.push(pages);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_are_used_again_with_nothing_of_their_last_code_and_few_are_kept() {
        let first = Pooled::holding(&[7; 5 * PAGE_BYTES]).unwrap();
        let address = first.bytes().as_ptr();
        drop(first);
        assert_eq!(SPARE.lock().unwrap().len(), 1);
        let second = Pooled::holding(&[9; 4 * PAGE_BYTES + 1]).unwrap();
        assert_eq!((second.bytes().as_ptr(), SPARE.lock().unwrap().len()), (address, 0));
        assert_eq!(second.bytes(), [&[9; 4 * PAGE_BYTES + 1][..], &[0; PAGE_BYTES - 1]].concat());

        drop(Pooled::holding(&vec![1; LONGEST_KEPT + 1]).unwrap());
        assert!(SPARE.lock().unwrap().is_empty());
        drop(Vec::from_iter((0..3 * MOST_KEPT).map(|_| Pooled::holding(&[1]).unwrap())));
        assert_eq!(SPARE.lock().unwrap().len(), MOST_KEPT);
    }
}
