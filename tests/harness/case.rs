//! An input file, and the comparison with the `.snap` file beside it.

use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use roneo::kernel::Kernel;
use roneo::{DType, Graph, Role};
use roneo_runner::Port;
use roneo_stencil_db::Archive;

pub struct Case {
    pub text: String,
}

impl Case {
    pub fn graph(&self) -> Graph {
        Graph::parse(&self.text).unwrap()
    }

    pub fn kernel(&self, archive: &Archive) -> Kernel {
        Kernel::parse(&self.text, archive.ops()).unwrap()
    }

    /// The words of each line that starts with `# KEY:`.
    fn directives(&self, key: &str) -> Vec<Vec<&str>> {
        let prefix = format!("# {key}:");
        self.text
            .lines()
            .filter_map(|line| Some(line.strip_prefix(&prefix)?.split_whitespace().collect()))
            .collect()
    }

    /// From lines such as `# port: input OFFSET BYTES`.
    pub fn ports(&self) -> Vec<Port> {
        let port = |words: Vec<&str>| {
            let roles = [Role::Input, Role::Output, Role::Param, Role::State];
            let role = roles.into_iter().find(|role| role.to_string() == words[0]).expect("a role");
            Port::new(words[0], role, DType::U8, &[words[2].parse().unwrap()], words[1].parse().unwrap())
        };
        self.directives("port").into_iter().map(port).collect()
    }

    /// What `show` gives for each target that `# targets:` names, under its name.
    pub fn for_targets(&self, show: impl Fn(&Archive) -> String) -> String {
        let targets = self.directives("targets").concat();
        assert!(!targets.is_empty() && !targets.contains(&"native"), "`# targets:` must name the CPUs");
        let section = |target| format!("# {target}\n{}", show(&Archive::find(target).unwrap()));
        Vec::from_iter(targets.into_iter().map(section)).join("\n")
    }
}

/// Holds what `run` makes of each input in a stage's folder to its snapshot, and names all that differ.
pub fn each_case(stage: &str, run: impl Fn(&Case) -> String) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("stages").join(stage);
    let mut files: Vec<PathBuf> = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    files.sort();
    let ending = |endings: &'static [&str]| {
        files
            .iter()
            .filter(|file| file.extension().is_some_and(|it| endings.iter().any(|ending| it == *ending)))
    };
    let inputs: Vec<&PathBuf> = ending(&["graph", "kernel"]).collect();
    assert!(!inputs.is_empty(), "{stage} has no input");
    for snapshot in ending(&["snap"]) {
        let has_input = inputs.iter().any(|input| input.file_stem() == snapshot.file_stem());
        assert!(has_input, "{} has no input", snapshot.display());
    }

    let compare = |input: &Path| {
        let found = run(&Case { text: fs::read_to_string(input).unwrap() });
        let name = input.file_stem().unwrap().to_str().unwrap();
        insta::with_settings!(
            { snapshot_path => &folder, prepend_module_to_snapshot => false, omit_expression => true },
            { insta::assert_snapshot!(name, found) }
        );
    };
    let failed: Vec<_> =
        inputs.iter().filter(|input| catch_unwind(AssertUnwindSafe(|| compare(input))).is_err()).collect();
    assert!(
        failed.is_empty(),
        "{failed:#?} failed; if the new output is right, run again with INSTA_UPDATE=always"
    );
}
