//! Programs that are saved with their graphs.

use std::sync::Arc;

use roneo::{Archive, Batch, Error, Graph, Math, Options, Program, ProgramFile, Tensor};
use roneo_runner::{Contents, Image, Platform};

fn filter(gain: f32) -> Graph {
    roneo::trace(|t| {
        let (x, level) = (t.input::<f32>("x"), t.state("level", 0.5f32));
        let square = t.function("square", &x, |x| x * x);
        level.set_next(level * 0.9 + square.call(x) * t.param("gain", gain) + x / 3.0);
        t.output("y", level + x.sqrt());
    })
    .unwrap()
}

fn reload(bytes: &[u8]) -> roneo::Result<Program> {
    // SAFETY: each image that gets past its checksum has the code that Roneo compiled.
    unsafe { Program::from_bytes(bytes) }
}

fn file_of(program: &Program) -> ProgramFile {
    ProgramFile::from_bytes(&program.to_bytes()).unwrap()
}

fn sweep(program: &Program) -> Vec<u8> {
    let (x, mut y) = (Vec::from_iter((0..37).map(|i| i as f32 / 7.0)), vec![0; 4 * 37]);
    let batch = Batch { steps: 5, ..Batch::default() };
    program.batch_into(37, &[bytemuck::cast_slice(&x)], &mut [&mut y], &batch).unwrap();
    y
}

#[test]
fn a_loaded_program_batches_in_lanes_explains_itself_and_recompiles() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("filter.roneo");
    for math in [Math::Exact, Math::Fast] {
        let options = Options { math, structure: b"note".into(), ..Options::default() };
        let compiled = filter(2.0).compile_with("native", &options).unwrap();
        compiled.save_with_graph(&path).unwrap();
        // SAFETY: it was just written.
        let loaded = unsafe { Program::load(&path) }.unwrap();
        assert!(loaded.batch_lanes().unwrap() > 1);
        assert_eq!(sweep(&loaded), sweep(&compiled));
        assert_eq!((loaded.to_bytes(), loaded.disassemble()), (compiled.to_bytes(), compiled.disassemble()));
        let found = loaded.graph().unwrap().explain(&[("x", (-1f32).into())]).unwrap().unwrap();
        assert!(found.op == "sqrt" && found.location.unwrap().file.ends_with("stored.rs"));

        let board = reload(&loaded.recompile("cortex-m4f").unwrap().to_bytes()).unwrap();
        assert_eq!(board.image(), filter(2.0).compile_with("cortex-m4f", &options).unwrap().image());
        assert_eq!(board.recompile("native").unwrap().image(), compiled.image());
        assert_eq!(&Image::open(&path).unwrap(), compiled.image());
    }
}

#[test]
fn a_borrowing_variant_keeps_its_graph() {
    let graph = roneo::trace(|t| t.output("y", t.input_array::<f32>("x", &[512]) + 1.0)).unwrap();
    let borrowing = graph.compile("native").unwrap().borrowing().unwrap().clone();
    let loaded = reload(&borrowing.to_bytes()).unwrap();
    assert!(loaded.image().ports[0].borrowed && loaded.archive().is_some());
    assert_eq!(loaded.run(&[Tensor::from([2f32; 512])]).unwrap().named("y").unwrap(), &[3f32; 512].into());
}

#[test]
fn a_plain_image_says_that_it_has_no_graph() {
    let (compiled, folder) = (filter(2.0).compile("native").unwrap(), tempfile::tempdir().unwrap());
    let path = folder.path().join("filter.img");
    compiled.save(&path).unwrap();
    let bytes = std::fs::read(&path).unwrap();
    assert_eq!(bytes, compiled.image().to_bytes());
    let loaded = reload(&bytes).unwrap();
    assert_eq!(
        (loaded.batch_lanes().unwrap(), sweep(&loaded), loaded.to_bytes()),
        (1, sweep(&compiled), bytes)
    );
    assert!(matches!(loaded.recompile("aarch64"), Err(Error::NoGraph)));
    assert!(matches!(loaded.save_with_graph(&path), Err(Error::NoGraph)));
}

#[test]
fn a_graph_that_does_not_give_the_image_again_is_not_batched() {
    let [compiled, other] = [2.0, 3.0].map(|gain| filter(gain).compile("native").unwrap());
    let platform =
        Arc::new(Platform { archive_hash: [7; 32], ..Platform::clone(&compiled.image().platform) });
    let image = Image::new(Contents { platform, ..Contents::clone(compiled.image()) }).unwrap();
    let files = [
        ProgramFile { image, ..file_of(&compiled) },
        ProgramFile { image: compiled.image().clone(), ..file_of(&other) },
    ];
    for bytes in files.map(|file| file.to_bytes()) {
        let loaded = reload(&bytes).unwrap();
        assert_eq!((loaded.batch_lanes().unwrap(), sweep(&loaded)), (1, sweep(&compiled)));
        assert!(loaded.recompile("native").unwrap().batch_lanes().unwrap() > 1);
        assert_eq!(loaded.to_bytes(), bytes);
    }
}

#[test]
fn without_an_archive_the_image_runs_and_the_graph_travels_on() {
    let compiled = filter(2.0).compile("native").unwrap();
    // SAFETY: it was just compiled.
    let loaded = unsafe { Program::from_file(file_of(&compiled), |_| Archive::find("no/such")) }.unwrap();
    assert_eq!((sweep(&loaded), loaded.to_bytes()), (sweep(&compiled), compiled.to_bytes()));
    assert!(
        matches!(loaded.recompile("native"), Err(Error::GraphUnavailable(cause)) if cause.contains("no/such"))
    );
}

#[test]
fn a_graph_with_an_op_that_is_not_here_leaves_the_image_to_run() {
    let compiled = filter(2.0).compile("native").unwrap();
    let (mut graph, mut file) = (roneo::graph::Graph::clone(compiled.graph().unwrap()), file_of(&compiled));
    Arc::make_mut(&mut graph.ops).ops.iter_mut().find(|op| op.name == "sqrt").unwrap().stable_id = 12_345;
    file.graph.as_mut().unwrap().bytes = graph.to_bytes();
    let loaded = reload(&file.to_bytes()).unwrap();
    assert_eq!((sweep(&loaded), loaded.to_bytes()), (sweep(&compiled), file.to_bytes()));
    assert!(
        matches!(loaded.require_graph(), Err(Error::GraphUnavailable(cause)) if cause.contains("`sqrt`"))
    );
}

#[test]
fn the_file_has_the_documented_layout() {
    let options = Options { math: Math::Fast, ..Options::default() };
    let program = filter(2.0).compile_with("riscv32", &options).unwrap();
    let (file, image, graph) =
        (program.to_bytes(), program.image().to_bytes(), program.graph().unwrap().to_bytes());
    let length = (32 + image.len() + graph.len()) as u64;
    let rest =
        [&length.to_le_bytes()[..], &[1, 0, 0, 0], &(image.len() as u32).to_le_bytes(), &image, &graph]
            .concat();
    let script = "import json, sys, zlib; print(zlib.crc32(bytes(json.load(sys.stdin))))";
    let checksum: u32 = roneo_reference::run(script, &serde_json::json!(rest)).unwrap();
    assert_eq!(file, [&b"RONEOPRG\x01\0\0\0"[..], &checksum.to_le_bytes(), &rest].concat());
}

#[test]
fn a_cut_or_changed_file_is_refused() {
    let compiled = filter(2.0).compile("native").unwrap();
    let bytes = compiled.to_bytes();
    for at in 0..bytes.len() {
        let mut changed = bytes.clone();
        changed[at] ^= 1 << (at % 8);
        assert!(reload(&bytes[..at]).is_err() && reload(&changed).is_err(), "{at}");
    }
    assert!(reload(&[&bytes[..], &[0]].concat()).unwrap_err().to_string().contains("added to"));
}

#[test]
fn a_graph_is_verified_even_where_the_checksum_is_right() {
    let compiled = filter(2.0).compile("native").unwrap();
    let with = |bytes: Vec<u8>| {
        let mut file = file_of(&compiled);
        file.graph.as_mut().unwrap().bytes = bytes;
        reload(&file.to_bytes())
    };
    let mut graph = roneo::graph::Graph::clone(compiled.graph().unwrap());
    let sound = graph.to_bytes();
    graph.outputs[0].1 = roneo::graph::NodeId(9999);
    assert!(matches!(with(graph.to_bytes()), Err(Error::Malformed(cause)) if cause.contains("no value")));
    for at in 0..sound.len() {
        assert!(matches!(with(sound[..at].to_vec()), Err(Error::Malformed(_))), "{at}");
        let mut changed = sound.clone();
        changed[at] = changed[at].wrapping_add(1);
        if let Ok(loaded) = with(changed) {
            assert_eq!(sweep(&loaded), sweep(&compiled), "{at}");
        }
    }
}
