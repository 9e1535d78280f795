//! Killed builds, rival builds, and tools and disks that fail.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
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

/// A package index in the project, with this file as the toolchain's wheel. Gives its address.
fn index(project: &Project, wheel: &Path) -> String {
    let name = "ziglang-0.14.1-py3-none-any.whl";
    project.write("index/ziglang/index.html", format!("<!DOCTYPE html><a href=\"{name}\">{name}</a>"));
    symlink(wheel, project.path("index/ziglang").join(name)).unwrap();
    format!("file://{}", project.path("index").display()).replace(' ', "%20")
}

/// A build with no toolchain yet and none of this user's settings, in an environment like uv's: it has no pip.
fn newcomer(project: &Project, more: &str) -> Command {
    if !project.path("venv").exists() {
        Command::new("python3").args(["-m", "venv", "--without-pip"]).arg(project.path("venv")).passes();
    }
    let mut build = project.warm(more);
    build.env_clear().envs([
        ("PATH", project.path("venv/bin")),
        ("RONEO_CACHE", project.path("cache")),
        ("HOME", project.path("home")),
        ("PIP_CONFIG_FILE", "/dev/null".into()),
    ]);
    build
}

#[test]
fn the_toolchain_is_fetched_with_no_pip_under_build_isolation_and_outside_a_required_environment() {
    let project = Project::new();
    let installed = roneo_stencil_db::build::pinned_toolchain().unwrap();
    let index = index(&project, &installed.ancestors().nth(2).unwrap().join("toolchain.whl"));
    project.write("isolation/sitecustomize.py", "import sys\nsys.modules['pip'] = None");
    let objects = roneo_stencil_db::cache_directory().unwrap();
    let mut build = newcomer(&project, "--cache");
    // Outside its folder, the environment's Python is the system's.
    fs::create_dir(project.path("bin")).unwrap();
    symlink(project.path("venv/bin/python3").canonicalize().unwrap(), project.path("bin/python")).unwrap();
    build.arg(objects).env("PATH", project.path("bin")).env("PYTHONPATH", project.path("isolation"));
    build.envs([("PIP_INDEX_URL", index.as_str()), ("PIP_REQUIRE_VIRTUALENV", "true")]).passes();
    assert!(project.archive() == expected());
}

#[test]
fn a_wrong_download_from_the_users_own_index_is_refused_and_nothing_of_it_kept() {
    let project = Project::new();
    mentions(&newcomer(&project, "--offline").fails(), &["ziglang 0.14.1", "not in the cache", "--offline"]);
    mentions(&newcomer(&project, "").env("PATH", "").fails(), &["pip is missing", "RONEO_STENCILS"]);

    project.write("other.whl", "other");
    let index = index(&project, &project.path("other.whl"));
    project.write("pip.conf", format!("[global]\nindex-url = {index}"));
    project.write("uv.toml", format!("[[index]]\nurl = \"{index}\"\ndefault = true"));
    let file = |name| project.path(name).display().to_string();
    for settings in [
        &[("PIP_CONFIG_FILE", file("pip.conf")), ("UV_DEFAULT_INDEX", "file:///nowhere".to_owned())][..],
        &[("UV_DEFAULT_INDEX", index.clone())],
        &[("UV_CONFIG_FILE", file("uv.toml"))],
    ] {
        // The SHA-256 of "other".
        mentions(
            &newcomer(&project, "").envs(settings.to_vec()).fails(),
            &["cannot fetch", "d9298a10d1b07358"],
        );
    }
    let careless = "[ \"$3\" = download ] && echo other > ziglang-0.14.1-py3-none-any.whl; exit 0";
    mentions(
        &project.with_script(&mut newcomer(&project, ""), "python3", careless).fails(),
        &["not the pinned"],
    );
    assert!(project.files_in("cache").iter().all(|path| path.ends_with("lock")));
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
