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

/// Elsewhere Rust has no stable detection, so this reads the kernel's list.
#[cfg(not(any(target_arch = "x86", target_arch = "x86_64", target_arch = "aarch64")))]
fn has(feature: &str) -> bool {
    static CPU: std::sync::LazyLock<String> =
        std::sync::LazyLock::new(|| std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default());
    CPU.split_whitespace().any(|word| {
        let riscv_letters = word.strip_prefix("rv64").and_then(|rest| rest.split('_').next());
        word == feature || riscv_letters.is_some_and(|letters| letters.contains(feature))
    })
}
