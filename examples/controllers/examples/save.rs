//! Saves a controller as an image: `cargo run -p roneo-examples --example save -- motor cortex-m4f motor.img`.

use std::error::Error;

use roneo_examples::CONTROLLERS;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [name, target, path] = &arguments[..] else {
        return Err("give a controller, a target and a path".into());
    };
    let (_, graph) =
        CONTROLLERS.iter().find(|(known, _)| known == name).ok_or("there is no such controller")?;
    Ok(graph()?.compile(target)?.save(path)?)
}
