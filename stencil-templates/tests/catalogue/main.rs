//! The catalogue: its promotion against NumPy's, and how it takes users' files.

mod op_files;
mod promotion;
