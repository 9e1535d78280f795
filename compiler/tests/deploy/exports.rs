//! Exports linked by Clang and GCC, and run on each target.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use rayon::prelude::*;
use roneo::{Budget, Program};
use roneo_runner::{device, export};
use roneo_targets::{Port, Target, Targets};
use serde_json::{Value, json};

use crate::{ANGLES, probe};

/// What `painted.c` must write before its stack figure.
fn expected() -> Vec<u8> {
    let [mut first, mut twin] =
        [2.0, -3.0].map(|gain| probe(gain).compile("native").unwrap().instance().unwrap());
    let mut bytes = Vec::new();
    for angle in ANGLES {
        for instance in [&mut first, &mut twin] {
            instance.set_input("angle", &[angle]).unwrap();
            instance.step();
        }
        bytes.extend(twin.output::<f64>("tangent").unwrap()[0].to_le_bytes());
        bytes.extend(u64::from(first.output::<f32>("total").unwrap()[0].to_bits()).to_le_bytes());
    }
    bytes
}

/// Clang for every target, and GCC where the target's file names one.
fn compilers(target: &Target) -> Vec<Command> {
    let mut clang = Command::new("clang-19");
    clang
        .arg(format!("--target={}", target.triple))
        .args(&target.flags)
        .args(["-fuse-ld=lld-19", "-nostdlibinc"]);
    let gcc = target.gcc().map(|gcc| {
        let prefix = gcc.package.strip_prefix("gcc-").map_or(String::new(), |triple| format!("{triple}-"));
        let mut command = Command::new(prefix + "gcc");
        command.args(&gcc.flags);
        command
    });
    [clang].into_iter().chain(gcc).collect()
}

fn link_and_run(target: &Target, mut compiler: Command, folder: &Path) -> Vec<u8> {
    let angles = ANGLES.map(|angle| format!("{angle:e}")).join(",");
    compiler.args(device::FLAGS).args(["-Wall", "-Wextra", "-nostdlib", "-static", "-o", "painted"]);
    compiler.args([&format!("-DANGLES={angles}"), "painted.c", "probe.o", "twin.o"]);
    if target.port == Port::Board {
        compiler.args(["-DBOARD", "-T", "board.ld"]);
    }
    let built = compiler.current_dir(folder).output().unwrap_or_else(|error| panic!("{compiler:?}: {error}"));
    let warnings = String::from_utf8_lossy(&built.stderr);
    assert!(built.status.success() && warnings.is_empty(), "{compiler:?}\n{warnings}");

    let mut emulator = Command::new("timeout");
    let ran = emulator
        .arg("60")
        .args(&target.emulator)
        .arg(folder.join("painted"))
        .stdin(Stdio::null())
        .output()
        .unwrap();
    assert!(ran.status.success(), "{compiler:?}\n{ran:?}");
    ran.stdout
}

#[test]
fn two_exports_link_without_warnings_give_the_hosts_bits_and_keep_to_their_stack() {
    let expected = expected();
    let can_run = |target: &&Target| roneo_stencil_db::Archive::find(&target.name).unwrap().can_run();
    Targets::builtin().all().unwrap().par_iter().filter(can_run).for_each(|target| {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in device::FILES.iter().chain(&[("painted.c", include_str!("painted.c"))]) {
            fs::write(folder.path().join(name), text).unwrap();
        }
        let export = |gain, name| probe(gain).compile(&target.name).unwrap().export(&folder, name).unwrap();
        let (stated, name) = (export(2.0, "probe").stack_bytes, &target.name);
        export(-3.0, "twin");
        for compiler in compilers(target) {
            let report = link_and_run(target, compiler, folder.path());
            let (outputs, used) = report.split_at(expected.len());
            assert_eq!(outputs, expected, "{name}");
            let used = u32::from_le_bytes(*used.first_chunk().unwrap());
            println!("{name}: {used} of {stated} bytes of stack");
            assert!(
                (stated / 2..=stated).contains(&used),
                "{name} states {stated} bytes of stack and used {used}"
            );
        }
    });
}

#[test]
fn the_manifest_follows_its_schema_and_names_the_archive() {
    let folder = tempfile::tempdir().unwrap();
    let program = probe(2.0).compile("cortex-m4f").unwrap();
    let footprint = program.export(&folder, "probe").unwrap();
    let manifest: Value =
        serde_json::from_slice(&fs::read(folder.path().join("probe.json")).unwrap()).unwrap();
    let mut broken = manifest.clone();
    broken["inputs"][0]["dtype"] = json!("float16");

    let script = "import json, sys, jsonschema
schema, *manifests = json.load(sys.stdin)
validator = jsonschema.Draft202012Validator(json.loads(schema))
validator.check_schema(validator.schema)
json.dump([validator.is_valid(manifest) for manifest in manifests], sys.stdout)";
    let valid: Vec<bool> = roneo_reference::run(script, &json!([export::SCHEMA, manifest, broken])).unwrap();
    assert_eq!(valid, [true, false]);
    assert_eq!(manifest["archive_sha256"], roneo_stencil_db::Lock::builtin().sha256("cortex-m4f").unwrap());
    assert_eq!(manifest["sizes"]["flash_bytes"], footprint.flash_bytes);
    let angle = json!({ "name": "angle", "member": "in.angle", "dtype": "float64", "shape": [], "offset": 0, "bytes": 8 });
    assert_eq!(manifest["inputs"], json!([angle]));
    assert!(fs::read_to_string(folder.path().join("probe.h")).unwrap().contains("Rich Felker"));
}

#[test]
fn an_export_over_budget_writes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let budget = Budget { flash_bytes: Some(100), ..Budget::default() };
    let error =
        probe(2.0).compile("cortex-m4f").unwrap().export_within(&folder, "probe", &budget).unwrap_err();
    assert!(error.to_string().contains("the budget is 100"), "{error}");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}

#[test]
fn the_same_program_gives_the_same_files_even_through_an_image() {
    let folders = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let image = |index: usize| folders[index].path().join("probe.img");
    let compiled = probe(2.0).compile("riscv32").unwrap();
    compiled.save(image(0)).unwrap();
    compiled.export(&folders[0], "probe").unwrap();
    probe(2.0).compile("riscv32").unwrap().save(image(1)).unwrap();
    Program::load(image(1)).unwrap().export(&folders[1], "probe").unwrap();
    for name in ["probe.img", "probe.o", "probe.h", "probe.json"] {
        let [first, second] = folders.each_ref().map(|folder| fs::read(folder.path().join(name)).unwrap());
        assert!(first == second, "{name} differs");
    }
}
