//! The pinned musl math sources that Roneo vendors, with shims and corrections.
