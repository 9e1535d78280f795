//! No safe call runs code from outside in this process. The compile-fail tests are beside each `unsafe` function.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::{env, fs};

use roneo::backend::Evaluator;
use roneo::{Archive, Batch, Error, Graph, Host, On, Options, Program, Search, Tensor};
use roneo_stencil_db::Lock;
use sha2::{Digest, Sha256};

fn double() -> Graph {
    roneo::trace(|t| t.output("y", t.input::<f32>("x") * 2.0)).unwrap()
}

fn twice_three(program: &Program) -> Tensor {
    program.run(&[3f32.into()]).unwrap().named("y").unwrap().clone()
}

/// What each way to run a program here answers.
fn refusals(program: &Program) -> [Error; 6] {
    let mut running = double().compile("native").unwrap().instance().unwrap();
    [
        program.executable().unwrap_err(),
        program.instance().unwrap_err(),
        program.run(&[3f32.into()]).unwrap_err(),
        program.borrowing().unwrap().instance().unwrap_err(),
        program.batch_into(8, &[&[0; 32]], &mut [&mut [0; 32]], &Batch::default()).unwrap_err(),
        running.swap(program, &[]).unwrap_err(),
    ]
}

#[test]
fn an_untrusted_file_runs_elsewhere_or_once_it_is_recompiled() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for target in ["native", "cortex-m3"] {
        double().compile(target).unwrap().save_with_graph(&file).unwrap();
        let program = Program::load_untrusted(&file).unwrap();
        assert!(refusals(&program).iter().all(|error| matches!(error, Error::Untrusted)));
        assert_eq!(twice_three(&program.recompile("native").unwrap()), 6f32.into());
    }
    let mut board = Program::load_untrusted(&file).unwrap().instance_on(&On::qemu()).unwrap();
    board.set_input("x", &[3f32]).unwrap();
    board.step().unwrap();
    assert_eq!(board.output::<f32>("y").unwrap(), [6.0]);
    assert!(matches!(board.program().instance(), Err(Error::Untrusted)));
}

/// Writes the host's archive with one letter of its notices changed, and a lock that has it. Gives its hash.
fn write_foreign_archive(folder: &Path) -> String {
    let own = Archive::find("native").unwrap();
    let (name, mut bytes, notices) = (&own.machine().name, own.bytes().to_vec(), own.notices());
    let at = bytes.windows(notices.len()).position(|window| window == notices.as_bytes()).unwrap();
    bytes[at] ^= 1;
    let (mut lock, hash) = (Lock::builtin().clone(), format!("{:x}", Sha256::digest(&bytes)));
    lock.archives.get_mut(name).unwrap().sha256 = hash.clone();
    fs::write(folder.join(format!("{name}.a")), bytes).unwrap();
    fs::write(folder.join(Lock::FILE_NAME), lock.to_string()).unwrap();
    hash
}

#[test]
fn a_foreign_archive_compiles_but_runs_here_only_once_it_is_vouched_for() {
    let folder = tempfile::tempdir().unwrap();
    let (hash, search) = (write_foreign_archive(folder.path()), Search::new().directory(folder.path()));
    let found = search.find("native").unwrap();
    let open = || Archive::open(found.path(), &[&hash]).unwrap();
    // SAFETY: its code is Roneo's own.
    let (trusted, vouched) = unsafe { (search.trusted(), Arc::new(open().trusted())) };
    let compile = |archive| Program::compile(double(), archive, &Options::default()).unwrap();

    let sum = double().nodes.iter().find_map(|node| node.operation.overload()).unwrap();
    let redirected = trusted.clone().directory(folder.path()).find("native").unwrap();
    for archive in [found.clone(), Arc::new(open()), redirected] {
        let folded = Evaluator::new(archive.clone()).apply(sum, &[1f32.into(), 2f32.into()]);
        let others = [folded.unwrap_err().into(), Host::of(archive.clone()).unwrap_err()];
        for error in refusals(&compile(archive)).into_iter().chain(others) {
            assert!(error.to_string().contains("`Search::trusted`"), "{error}");
        }
    }
    for archive in [trusted.find("native").unwrap(), vouched] {
        Host::of(archive.clone()).unwrap();
        assert_eq!(twice_three(&compile(archive)), 6f32.into());
    }
}

#[test]
fn the_folder_that_the_environment_names_is_trusted() {
    const EXPECTED: &str = "RONEO_TEST_ARCHIVE_HASH";
    if let Ok(hash) = env::var(EXPECTED) {
        let program = double().compile("native").unwrap();
        assert_eq!(format!("{:x}", Sha256::digest(program.archive().unwrap().bytes())), hash);
        return assert_eq!(twice_three(&program), 6f32.into());
    }
    let (folder, mut again) = (tempfile::tempdir().unwrap(), Command::new(env::current_exe().unwrap()));
    again.env(EXPECTED, write_foreign_archive(folder.path())).env("RONEO_STENCILS", folder.path());
    let ran = again.arg("the_folder_that_the_environment_names").output().unwrap();
    assert!(String::from_utf8_lossy(&ran.stdout).contains("ok. 1 passed"), "{ran:?}");
}
