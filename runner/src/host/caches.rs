//! Makes the instruction cache see code that was just written.

pub(super) fn synchronise(code: &[u8]) {
    cfg_select! {
        any(target_arch = "x86", target_arch = "x86_64") => {
            // The hardware keeps its caches coherent.
            let _ = code;
        }
        target_vendor = "apple" => {
            unsafe extern "C" {
                fn sys_icache_invalidate(start: *const u8, bytes: usize);
            }
            // SAFETY: the range is mapped, and the routine changes no memory.
            unsafe { sys_icache_invalidate(code.as_ptr(), code.len()) };
        }
        windows => {
            const THIS_PROCESS: isize = -1;
            unsafe extern "system" {
                fn FlushInstructionCache(process: isize, start: *const u8, bytes: usize) -> i32;
            }
            // SAFETY: the range is mapped, and the routine changes no memory.
            unsafe { FlushInstructionCache(THIS_PROCESS, code.as_ptr(), code.len()) };
        }
        // Here libgcc's `__clear_cache` links, but does nothing.
        all(target_arch = "riscv64", target_os = "linux") => {
            const EVERY_THREAD: usize = 0;
            unsafe extern "C" {
                fn __riscv_flush_icache(start: *const u8, end: *const u8, flags: usize) -> i32;
            }
            // SAFETY: the range is mapped, and the routine changes no memory.
            unsafe { __riscv_flush_icache(code.as_ptr(), code.as_ptr_range().end, EVERY_THREAD) };
        }
        target_arch = "loongarch64" => {
            // The caches are coherent, but the pipeline is not.
            let _ = code;
            // SAFETY: a barrier changes no state.
            unsafe { std::arch::asm!("ibar 0") };
        }
        _ => {
            unsafe extern "C" {
                fn __clear_cache(start: *const u8, end: *const u8);
            }
            // SAFETY: the range is mapped, and the routine changes no memory.
            unsafe { __clear_cache(code.as_ptr(), code.as_ptr_range().end) };
        }
    }
}
