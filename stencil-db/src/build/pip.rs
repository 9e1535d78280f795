//! Finds a pip that works, and runs it with the user's index, proxy and certificates.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use super::BuildError;
use super::process::run;
use crate::Error;
use crate::error::IoContext;

/// uv may have to download pip first.
const PROBE_LIMIT: Duration = Duration::from_secs(300);

/// Runs the pip that a Python keeps for new environments. Debian keeps it in a folder of its own.
const BUNDLED: &str = "import glob, os, runpy, sys, sysconfig
own = os.path.join(sysconfig.get_path('stdlib'), 'ensurepip', '_bundled')
for folder in own, sysconfig.get_config_var('WHEEL_PKG_DIR') or own:
    sys.path[:0] = glob.glob(os.path.join(glob.escape(folder), 'pip-*.whl'))
runpy.run_module('pip', run_name='__main__', alter_sys=True)";

/// With these, build isolation hides every installed package, and pip binds the versions of a build's own.
const OF_AN_OUTER_BUILD: [&str; 3] = ["PYTHONPATH", "PYTHONNOUSERSITE", "PIP_CONSTRAINT"];

/// A way to run pip that has been tried.
#[derive(Clone, Debug)]
pub struct Pip {
    program: PathBuf,
    arguments: &'static [&'static str],
    /// What the user told uv and not pip.
    settings: Vec<(&'static str, OsString)>,
}

impl Pip {
    /// The first that works of: each Python on the path with its pip, then with the one that it bundles, and last uv.
    pub fn find() -> Result<Pip, Error> {
        // On Windows, `python3` is most often a stub that only opens the Store.
        let names = if cfg!(windows) { ["python", "py"] } else { ["python3", "python"] };
        let all = |name| which::which_all(name).into_iter().flatten();
        let ways: [&[&str]; 2] = [&["-m", "pip"], &["-c", BUNDLED]];
        let pythons =
            names.into_iter().flat_map(all).flat_map(|python| ways.map(|way| (python.clone(), way)));
        let uv = all("uv").map(|uv| (uv, &["tool", "run", "--no-python-downloads", "pip"][..]));

        // Python imports from its working folder, so that must be empty.
        let folder = tempfile::tempdir().doing("write to", &env::temp_dir())?;
        for (program, arguments) in pythons.chain(uv) {
            let pip = Pip { program, arguments, settings: Vec::new() };
            let mut probe = pip.command();
            probe.args(["config", "list"]).current_dir(&folder);
            if let Ok(configuration) = run(&mut probe, folder.path(), "pip", PROBE_LIMIT) {
                return Ok(Pip { settings: from_uv(&configuration), ..pip });
            }
        }
        let remedy =
            "install Python 3 with pip or venv (on Debian, `sudo apt-get install python3-venv`), or uv";
        Err(BuildError::MissingTool { tool: "pip".to_owned(), remedy: remedy.to_owned() }.into())
    }

    /// The Python or uv that runs it.
    pub fn program(&self) -> &Path {
        &self.program
    }

    /// A command that takes pip's own arguments. It is for work outside the user's environments.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        for variable in OF_AN_OUTER_BUILD {
            command.env_remove(variable);
        }
        command.args(self.arguments).env("PIP_REQUIRE_VIRTUALENV", "false").envs(self.settings.clone());
        command
    }
}

fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

/// uv's index and certificates as pip's variables, where pip's `configuration` has none. Both read the same proxies.
fn from_uv(configuration: &str) -> Vec<(&'static str, OsString)> {
    let has = |key: &str| configuration.contains(&format!(".{key}="));
    let index =
        || variable("UV_DEFAULT_INDEX").or_else(|| variable("UV_INDEX_URL")).or_else(index_in_uv_files);
    let has_certificates = has("cert") || variable("REQUESTS_CA_BUNDLE").is_some();
    let settings = [
        ("PIP_INDEX_URL", index().filter(|_| !has("index-url"))),
        ("PIP_CERT", variable("SSL_CERT_FILE").filter(|file| !has_certificates && Path::new(file).is_file())),
    ];
    settings.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

/// The default index in the user's `uv.toml`, or else in the system's.
fn index_in_uv_files() -> Option<OsString> {
    let folders = match cfg!(windows) {
        true => ["APPDATA", "PROGRAMDATA"].map(|name| variable(name).map(PathBuf::from)),
        false => {
            let user = variable("XDG_CONFIG_HOME").map(PathBuf::from);
            [user.or_else(|| Some(dirs::home_dir()?.join(".config"))), Some("/etc".into())]
        }
    };
    let usual = folders.into_iter().flatten().map(|folder| folder.join("uv/uv.toml"));
    variable("UV_CONFIG_FILE").map(PathBuf::from).into_iter().chain(usual).find_map(|path| {
        let file: toml::Table = toml::from_str(&std::fs::read_to_string(path).ok()?).ok()?;
        let mut indexes = file.get("index").and_then(toml::Value::as_array).into_iter().flatten();
        let default = indexes.find(|index| index.get("default") == Some(&true.into()));
        let url = default.and_then(|index| index.get("url")).or_else(|| file.get("index-url"));
        Some(url.or_else(|| file.get("pip")?.get("index-url"))?.as_str()?.into())
    })
}
