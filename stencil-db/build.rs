//! Tells the builder which host it runs on, which the `cc` crate needs to find a cross compiler.

fn main() {
    println!("cargo::rustc-env=RONEO_HOST={}", std::env::var("TARGET").expect("cargo sets TARGET"));
    println!("cargo::rerun-if-changed=build.rs");
}
