//! A catalogue that an earlier release built.

use std::fs;
use std::path::Path;
use std::process::Command;

use roneo::builder::{Sources, call};
use roneo::{Builder, DType, Host, On, Options};
use roneo_stencil_db::{Lock, Search};

#[test]
#[allow(unsafe_code)]
fn an_old_lock_names_the_command_that_rebuilds_all_of_its_catalogue() {
    let released = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/released/0.1.0/catalogue");
    let folder = tempfile::tempdir().unwrap();
    for name in ["ops/softplus.toml", "targets/cortex-m33.toml", Lock::FILE_NAME] {
        fs::create_dir_all(folder.path().join(name).parent().unwrap()).unwrap();
        fs::copy(released.join(name), folder.path().join(name)).unwrap();
    }
    let search = Search::new().catalogue(folder.path());
    let error = search.find("cortex-m33").unwrap_err().to_string();
    let step = format!("roneo build-stencils --catalogue \"{}\" --update-lock", folder.path().display());
    assert!(error.contains(&step), "{error}");

    for command in [&["build-stencils", "--update-lock"][..], &["verify", "--target", "cortex-m33"]] {
        let mut roneo = Command::new(env!("CARGO_BIN_EXE_roneo"));
        let ran = roneo.args(command).arg("--catalogue").arg(folder.path()).output().unwrap();
        assert!(ran.status.success(), "{ran:?}");
    }
    assert!(Host::of(search.find("native").unwrap()).unwrap_err().to_string().contains("`Search::trusted`"));
    // SAFETY: Roneo has just built the archive, and the op only computes.
    let trusted = unsafe { search.clone().trusted() };
    let mut b = Builder::on(Host::of(trusted.find("native").unwrap()).unwrap());
    let x = b.input("x", DType::F32, &[]).unwrap();
    let y = b.eval(call("softplus", [x])).unwrap();
    let graph = b.finish(&[("y".into(), y)], Sources::All).unwrap();
    for target in ["cortex-m33", "x86_64"] {
        let program = graph.compile_with(target, &Options { search: search.clone(), ..Options::default() });
        let mut remote = program.unwrap().instance_on(&On::qemu()).unwrap();
        remote.step().unwrap();
        assert_eq!(remote.output::<f32>("y").unwrap(), [std::f32::consts::LN_2], "{target}");
    }
}
