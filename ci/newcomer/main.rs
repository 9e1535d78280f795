//! A new user's first program. It saves its image at the path given.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let graph = roneo::trace(|t| t.output("y", t.input::<f32>("x").sqrt() + 1.0))?;
    let program = graph.compile("native")?;
    let mut instance = program.instance()?;
    instance.set_input("x", &[16.0f32])?;
    instance.step();
    assert_eq!(instance.output::<f32>("y")?, [5.0]);
    Ok(program.save(std::env::args().nth(1).ok_or("give a path for the image")?)?)
}
