//! Roneo's CPU descriptions, toolchain pins and relocation encodings.
