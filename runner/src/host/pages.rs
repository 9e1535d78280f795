//! Memory that holds code.

use std::io;

use super::pool::Pooled;

/// A copy of some code, on pages that may be executed and not written.
pub(super) enum Pages {
    Plain(Pooled),
    #[cfg(target_os = "macos")]
    Jit(macos::Jit),
}

impl Pages {
    pub(super) fn holding(code: &[u8]) -> io::Result<Pages> {
        // A hardened process may have the entitlement for either kind.
        #[cfg(target_os = "macos")]
        if let Some(pages) = macos::Jit::holding(code) {
            return Ok(Pages::Jit(pages));
        }
        Pooled::holding(code).map(Pages::Plain)
    }

    pub(super) fn bytes(&self) -> &[u8] {
        match self {
            Pages::Plain(pages) => pages.bytes(),
            #[cfg(target_os = "macos")]
            Pages::Jit(pages) => pages.bytes(),
        }
    }
}

#[cfg(target_os = "macos")]
mod macos {
    use std::ptr;

    use libc::{MAP_ANON, MAP_FAILED, MAP_JIT, MAP_PRIVATE, PROT_EXEC, PROT_READ, PROT_WRITE};

    /// A mapping with `MAP_JIT`, the only kind whose unsigned code the entitlement `allow-jit` lets run.
    pub(in crate::host) struct Jit {
        address: usize,
        bytes: usize,
    }

    impl Jit {
        pub(super) fn holding(code: &[u8]) -> Option<Jit> {
            let (access, flags) = (PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANON | MAP_JIT);
            // SAFETY: a new mapping touches no memory that is in use.
            let start = unsafe { libc::mmap(ptr::null_mut(), code.len(), access, flags, -1, 0) };
            let pages = (start != MAP_FAILED)
                .then(|| Jit { address: start.expose_provenance(), bytes: code.len() })?;
            // SAFETY: the mapping is ours alone, and as long as `code`. On Apple silicon each thread may either
            // write or execute such pages, and this one runs none between the two switches. Intel has no such
            // switch, so there the pages themselves stop being writable.
            let is_protected = unsafe {
                cfg_select! {
                    target_arch = "aarch64" => {
                        libc::pthread_jit_write_protect_np(0);
                        ptr::copy_nonoverlapping(code.as_ptr(), start.cast(), code.len());
                        libc::pthread_jit_write_protect_np(1);
                        true
                    }
                    _ => {
                        ptr::copy_nonoverlapping(code.as_ptr(), start.cast(), code.len());
                        libc::mprotect(start, code.len(), PROT_READ | PROT_EXEC) == 0
                    }
                }
            };
            is_protected.then_some(pages)
        }

        pub(super) fn bytes(&self) -> &[u8] {
            // SAFETY: the range is mapped until `self` is dropped, and nothing writes it again.
            unsafe { std::slice::from_raw_parts(ptr::with_exposed_provenance(self.address), self.bytes) }
        }
    }

    impl Drop for Jit {
        fn drop(&mut self) {
            // SAFETY: the mapping is ours, and nothing borrows it any longer.
            unsafe { libc::munmap(ptr::with_exposed_provenance_mut(self.address), self.bytes) };
        }
    }
}
