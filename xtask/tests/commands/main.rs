//! The build commands, run as a user runs them, on a catalogue small enough to build from nothing in a second.
#![cfg(unix)]

mod faults;
mod mistakes;
mod project;
mod reproducibility;
mod tools;
