//! Keeps the listings of `docs/architecture.md` true.
//!
//! A block that opens with `text graph` is the program. Each later `text TARGET PASS` block is the kernel after that
//! pass, or with `asm` the code. The Python tests hold the graph to the page's Python source.

use std::path::Path;
use std::{env, fs};

use roneo::{Graph, Options};

const FENCE: &str = "```";

fn listing(graph: &Graph, target: &str, pass: &str) -> String {
    let stages = graph.stages(target, &Options::default()).unwrap();
    if pass == "asm" {
        return stages.program.disassemble();
    }
    let kernel = stages.passes.into_iter().filter(|it| it.name == pass).find_map(|it| it.kernel);
    kernel.unwrap_or_else(|| panic!("`{pass}` no longer changes the page's program on {target}"))
}

#[test]
fn the_architecture_page_shows_what_the_compiler_does() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/architecture.md");
    let page = fs::read_to_string(&path).unwrap().replace("\r\n", "\n");
    let (mut parts, mut graph, mut listings) = (Vec::from_iter(page.split(FENCE).map(String::from)), None, 0);
    for block in parts.iter_mut().skip(1).step_by(2) {
        let (label, body) = block.split_once('\n').unwrap();
        match Vec::from_iter(label.split(' '))[..] {
            ["text", "graph"] => graph = Some(Graph::parse(body).unwrap()),
            ["text", target, pass] => {
                *block = format!("{label}\n{}", listing(graph.as_ref().unwrap(), target, pass));
                listings += 1;
            }
            _ => {}
        }
    }
    assert!(listings >= 3, "the page has lost its listings");

    let true_page = parts.join(FENCE);
    if env::var("INSTA_UPDATE").is_ok_and(|switch| switch == "always") {
        return fs::write(path, true_page).unwrap();
    }
    let difference = page.lines().zip(true_page.lines()).zip(1..).find(|((old, new), _)| old != new);
    assert!(page == true_page, "the page is stale at {difference:?}; refresh it with INSTA_UPDATE=always");
}
