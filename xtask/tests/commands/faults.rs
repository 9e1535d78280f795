//! Killed builds, rival builds, and tools and disks that fail.

use std::process::{Command, Stdio};
use std::time::Duration;

use rand::{Rng, SeedableRng, rngs::SmallRng};

use crate::project::{Outcome, Project, TARGET, XTASK, expected, mentions};

#[test]
fn a_build_that_is_killed_again_and_again_ends_in_the_right_archive() {
    let (project, expected, mut random) = (Project::new(), expected(), SmallRng::seed_from_u64(3));
    for _ in 0..8 {
        let mut child = project.cold("--quiet").stdout(Stdio::null()).spawn().unwrap();
        std::thread::sleep(Duration::from_millis(random.random_range(5..200)));
        child.kill().and_then(|()| child.wait()).unwrap();
        assert!(!project.path(&format!("out/{TARGET}.a")).exists() || project.archive() == expected);
    }
    project.cold("").passes();
    assert!(project.archive() == expected);
}

#[test]
fn of_several_builds_at_once_one_compiles_and_all_succeed() {
    let project = Project::new();
    let tables = std::thread::scope(|scope| {
        [(); 3].map(|()| scope.spawn(|| project.cold("").passes())).map(|run| run.join().unwrap())
    });
    assert_eq!(tables.iter().filter(|table| table.contains("cached")).count(), 2, "{tables:#?}");
    assert!(project.archive() == expected());
}

#[test]
fn a_compiler_that_hangs_crashes_or_writes_garbage_leaves_the_old_archive() {
    let project = Project::new();
    project.warm("").passes();
    let before = project.archive();
    for (behaviour, message) in [
        ("exec sleep 60", "did not finish in 1s"),
        ("kill -SEGV $$", "clang failed (signal: 11"),
        ("echo garbage > out.o", "something other than an ELF file"),
        ("exit 0", "something other than an ELF file"),
    ] {
        let script = format!("case $1 in --version | -print*) echo fake; exit;; esac\n{behaviour}");
        let mut build = project.cold("--toolchain clang --time-limit 1 --update-lock");
        project.with_script(&mut build, "ld.lld", "echo fake");
        mentions(&project.with_script(&mut build, "clang", &script).fails(), &[message, TARGET]);
        assert!(project.archive() == before);
    }
}

#[test]
fn a_wrong_download_is_refused_and_nothing_of_it_kept() {
    let project = Project::new();
    let build = |more| {
        let mut build = project.warm(more);
        build.env("RONEO_CACHE", project.path("home"));
        build
    };
    mentions(&build("--offline").fails(), &["ziglang 0.14.1", "not in the cache", "--offline"]);
    for (pip, message) in [
        ("echo other > ziglang-0.14.1-py3-none-any.whl", "not the pinned"),
        ("echo no route to the index >&2; exit 1", "no route to the index"),
    ] {
        mentions(&project.with_script(&mut build(""), "python3", pip).fails(), &["cannot fetch", message]);
        assert!(project.files_in("home").iter().all(|path| path.ends_with("lock")));
    }
}

#[test]
fn a_full_disk_or_an_unwritable_cache_is_an_error_and_the_old_archive_stays() {
    let project = Project::new();
    project.warm("").passes();
    let before = project.archive();
    project.set_body("return a * a * a;");
    project.warm("--update-lock").passes();
    project.write(&format!("out/{TARGET}.a"), &before);

    // A limit on file size fails a write halfway, as a full disk does.
    let build = project.warm("");
    let mut limited = Command::new("sh");
    limited.args(["-c", "trap '' XFSZ; ulimit -f 20; exec \"$0\" \"$@\"", XTASK]).args(build.get_args());
    mentions(&limited.current_dir(project.path("")).fails(), &["cannot write", "cortex-m7.a"]);
    // Permissions do not stop root, so a file stands where the cache's folder should be.
    project.write("cache", "");
    mentions(&project.cold("").fails(), &["cannot create", "cache"]);
    assert!(project.archive() == before);
    assert_eq!(project.files_in("out").len(), 2, "the archive and its lock, and no half-written file");
}
