//! Rebuilds the crate when a file that it embeds is added, changed or removed.

fn main() {
    println!("cargo::rerun-if-changed=c");
}
