//! What this CPU can run.

use std::env::consts::ARCH;

use crate::{Error, Platform};

/// Whether this process can run code for the instruction set `isa` that needs `features`.
pub fn host_runs(isa: &str, features: &[String]) -> bool {
    isa == ARCH && features.iter().all(|feature| has(feature))
}

pub(super) fn check(platform: &Platform) -> Result<(), Error> {
    if platform.isa == ARCH && platform.word_bytes as usize != size_of::<usize>() {
        return Err(Error::Malformed("its pointers do not suit its instruction set".to_owned()));
    }
    platform.check_cpu(ARCH, has)
}

/// The detection macros take only literals.
#[allow(unused_macros)]
macro_rules! detected {
    ($feature:ident, $detect:ident: $($name:tt)*) => {
        match $feature {
            $($name => std::arch::$detect!($name),)*
            _ => false,
        }
    };
}

#[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
fn has(feature: &str) -> bool {
    detected!(feature, is_x86_feature_detected: "sse" "sse2" "sse3" "ssse3" "sse4.1" "sse4.2" "popcnt" "avx"
        "avx2" "fma" "bmi1" "bmi2" "lzcnt" "movbe" "f16c" "avx512f" "avx512bw" "avx512cd" "avx512dq" "avx512vl")
}

#[cfg(target_arch = "aarch64")]
fn has(feature: &str) -> bool {
    detected!(feature, is_aarch64_feature_detected: "neon" "fp" "fp16" "dotprod" "sve" "sve2")
}

/// Elsewhere Rust has no stable detection, so this asks Linux.
#[cfg(not(any(target_arch = "x86", target_arch = "x86_64", target_arch = "aarch64")))]
fn has(feature: &str) -> bool {
    linux::implies(ARCH, linux::capabilities(), feature)
}

#[cfg(any(test, not(any(target_arch = "x86", target_arch = "x86_64", target_arch = "aarch64"))))]
mod linux {
    /// `AT_HWCAP`, or 0 where there is none. `/proc/self/auxv` has it too, but not for a process that dropped root.
    pub fn capabilities() -> usize {
        cfg_select! {
            // SAFETY: it only reads the C library's own copy of the vector.
            any(target_os = "linux", target_os = "android") => unsafe { libc::getauxval(libc::AT_HWCAP) as usize },
            _ => 0,
        }
    }

    /// The bits are those of the kernel's `asm/hwcap.h`.
    pub fn implies(isa: &str, capabilities: usize, feature: &str) -> bool {
        let bit = match (isa, feature.as_bytes()) {
            ("arm", b"a32") => return true,
            ("arm", b"thumb") => 2,
            ("arm", b"fp32" | b"fp64") => 6,
            ("arm", b"dsp") => 7,
            ("arm", b"neon") => 12,
            // VFPv3 came with ARMv7.
            ("arm", b"vfp3" | b"v7" | b"thumb2") => 13,
            ("arm", b"vfp4") => 16,
            ("arm", b"idiv") => 18,
            // Not riscv32: its images keep only half of each float register that Linux's ABI asks them to keep.
            ("riscv64", &[letter @ b'a'..=b'z']) => letter - b'a',
            ("loongarch64", b"f" | b"d") => 3,
            _ => return false,
        };
        capabilities >> bit & 1 == 1
    }

    #[test]
    fn the_first_raspberry_pi_runs_armv6_but_not_armv7() {
        let half_thumb_fastmult_vfp_edsp_java_tls = 0x81d6;
        let has = |feature| implies("arm", half_thumb_fastmult_vfp_edsp_java_tls, feature);
        assert!(["a32", "dsp", "fp32", "fp64"].into_iter().all(has) && !has("v7") && !has("neon"));
        assert!(implies("riscv64", 0x112d, "d") && !implies("riscv64", 0x112d, "v"));
        assert_ne!(capabilities(), 0);
    }
}
