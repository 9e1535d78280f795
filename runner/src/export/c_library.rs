//! The names that the C library takes. `ci/list-c-names.sh` writes the lists from the compilers' standard headers.

use std::collections::HashSet;
use std::sync::LazyLock;

type Words = LazyLock<HashSet<&'static str>>;

macro_rules! words {
    ($file:literal) => {
        LazyLock::new(|| include_str!($file).split_whitespace().collect())
    };
}

/// Macros that take no arguments.
static MACROS: Words = words!("c_library/macros.txt");
/// Functions, variables, types, tags and enumeration constants, and the other macros.
static DECLARED: Words = words!("c_library/declared.txt");
/// Headers, without `.h`.
static HEADERS: Words = words!("c_library/headers.txt");

/// Whether some header may define `name` as a macro. Every library and vendor has more of them, in capitals.
pub(super) fn may_be_macro(name: &str) -> bool {
    let is_capitals = name.len() > 1 && !name.ends_with('_') && !name.contains(char::is_lowercase);
    is_capitals || name.starts_with("SYS_") && !name.ends_with('_') || MACROS.contains(name)
}

/// Whether `name` is taken at file scope.
pub(super) fn defines(name: &str) -> bool {
    MACROS.contains(name) || DECLARED.contains(name)
}

/// Whether a file `name.h` on the include path would hide one of the library's.
pub(super) fn has_header(name: &str) -> bool {
    HEADERS.contains(name)
}
