//! Vendoring from either kind of source, and our own C against the host's hardware.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use roneo_musl::{FLAGS, Library, Source, VendorError, vendor};
use tempfile::TempDir;

/// The library, and a folder that holds its files.
fn written() -> (Library, TempDir) {
    let library = vendor(Source::Tree(roneo_stencil_db::build::pinned_musl().unwrap())).unwrap();
    let folder = tempfile::tempdir().unwrap();
    for (path, text) in &library.files {
        let path = folder.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    (library, folder)
}

fn run(command: &mut Command, folder: &Path) {
    let output = command.current_dir(folder).output().unwrap();
    let printed = [output.stdout, output.stderr].concat();
    assert!(output.status.success(), "{command:?}:\n{}", String::from_utf8_lossy(&printed));
}

#[test]
fn a_tarball_gives_the_same_library_as_a_tree() {
    let (library, folder) = written();
    let path = folder.path().join("musl.tar.gz");
    let mut tarball =
        tar::Builder::new(flate2::write::GzEncoder::new(File::create(&path).unwrap(), Default::default()));
    tarball.append_dir_all("musl-1.2.5", folder.path().join("musl")).unwrap();
    tarball.into_inner().unwrap().finish().unwrap();
    assert!(vendor(Source::Tarball(path.clone())).unwrap() == library);

    File::options().write(true).open(&path).unwrap().set_len(20_000).unwrap();
    assert!(matches!(vendor(Source::Tarball(path)), Err(VendorError::Unreadable { .. })));
}

#[test]
fn a_changed_or_missing_file_is_named() {
    let (_, folder) = written();
    let (tree, sine) = (Source::Tree(folder.path().join("musl")), folder.path().join("musl/src/math/sin.c"));
    fs::write(&sine, fs::read_to_string(&sine).unwrap() + "\n").unwrap();
    assert!(matches!(vendor(tree.clone()), Err(VendorError::Altered { file: "src/math/sin.c", .. })));
    fs::remove_file(sine).unwrap();
    assert!(matches!(vendor(tree), Err(VendorError::Missing { file: "src/math/sin.c", .. })));
}

#[test]
fn soft_float_integer_helpers_and_fma_match_the_host() {
    let (_, folder) = written();
    let folder = folder.path();
    fs::write(folder.join("helpers.c"), include_str!("helpers.c")).unwrap();
    run(Command::new("cc").args(FLAGS).args(["-fPIE", "-c", "exact.c", "double.c", "float.c"]), folder);
    run(Command::new("ld").args(["-r", "exact.o", "double.o", "float.o", "-o", "ours.o"]), folder);
    // Our library has the host's names, so only the two functions under test stay visible, renamed.
    let renames =
        ["--redefine-sym=fma=our_fma", "--redefine-sym=fmaf=our_fmaf", "-G", "our_fma", "-G", "our_fmaf"];
    run(Command::new("objcopy").args(renames).arg("ours.o"), folder);
    for multiplier in ["-UNARROW_MULTIPLIER", "-DNARROW_MULTIPLIER"] {
        run(
            Command::new("cc").args(["-O1", "-ffp-contract=off", multiplier, "helpers.c", "ours.o", "-lm"]),
            folder,
        );
        run(&mut Command::new(folder.join("a.out")), folder);
    }
}
