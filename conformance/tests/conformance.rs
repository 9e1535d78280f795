//! Conformance passes what is right, and finds each kind of fault that it is there to find.

use std::fs;

use roneo_conformance::{Baseline, Place, SWEPT_OPS, sweep};
use roneo_stencil_db::Archive;
use roneo_stencil_db::build::Build;
use roneo_templates::Catalogue;

/// Builds these op files beside Roneo's own, and gives every failure of theirs on the host and a Cortex-M4F.
fn failures(files: &[(&str, String)]) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("ops")).unwrap();
    for (name, text) in files {
        fs::write(folder.path().join(format!("ops/{name}.toml")), text).unwrap();
    }
    let build = Build {
        targets: vec!["x86_64".into(), "cortex-m4f".into()],
        catalogue: Some(folder.path().into()),
        update_lock: true,
        quiet: true,
        ..Build::default()
    };
    let built = build.run().unwrap().archives;
    let catalogue = Catalogue::with_directory(folder.path()).unwrap();
    let ops: Vec<_> = files.iter().map(|(name, _)| catalogue.find(name).unwrap()).collect();
    let (baseline, claims) = Baseline::new(&catalogue, &built[1].archive, &ops).unwrap();
    let checks = built.iter().map(|outcome| baseline.check(&outcome.archive, Place::Emulator).unwrap());
    checks.chain([claims, baseline.judge().unwrap().1]).flat_map(|report| report.failures).collect()
}

#[test]
fn a_new_op_and_the_guides_op_conform_as_they_are() {
    let fresh = Catalogue::builtin().unwrap().new_op_file("fresh", true).unwrap();
    let guide =
        include_str!("../../docs/adding-an-op.md").split("```").find_map(|block| block.strip_prefix("toml"));
    assert_eq!(failures(&[("fresh", fresh), ("softplus", guide.unwrap().into())]), [""; 0]);
}

#[test]
fn each_kind_of_fault_is_found() {
    const ONE: &str = "examples = ['1 -> 1']";
    const INT: &str = "T = 'int32'";
    let on_arm = |statement: &str| format!("\n#ifdef __arm__\n{statement}\n#endif\nreturn a;");
    let overwrite = on_arm("__asm__ volatile(\"mov r4, #7\");");
    let faults = [
        ("example", "examples = ['1 -> 2']", INT, "return a;", "the example"),
        ("law", "examples = ['1 -> 2']\n[laws]\ninvolution = 'int32'", INT, "return a * 2u;", "Involution"),
        ("rule", "examples = ['1 -> 1']\n[derivative]\na = 'a'", "T = 'float'", "return a * a;", "its rule"),
        ("no_rule", ONE, "T = 'float'", "return a;", "its rule gives 0"),
        ("leak", ONE, "T = 'float32'", "return __builtin_copysignf(1, a);", "a NaN's sign"),
        ("zero", "", "T = 'float32'\nnumpy = '-a'", "return 0 - a;", "NumPy gives -0.0"),
        ("rough", "", "T = 'float32'\nmpmath = 'a / 3'\nulps = 1", "return a * 0.333333f;", "ULP from"),
        ("untested", "", INT, "return a;", "nothing tests it"),
        (
            "lanes",
            ONE,
            "T = 'int32'\nvector = 'int32'",
            "return a{% if vector %} | 1{% endif %};",
            "4 lane(s)",
        ),
        ("cpu", ONE, INT, &on_arm("a |= 1;"), "but 0 on x86_64"),
        ("bystander", ONE, "T = 'int32'\ninline = 'int32'", &overwrite, "r4, set by"),
        ("preserved", ONE, INT, &overwrite, "r4, set by"),
        ("crash", ONE, INT, "if (a == 3) __builtin_trap(); return a;", "the runner failed"),
    ];
    let file = |(id, (name, head, keys, c, _)): (u32, &(&'static str, &str, &str, &str, &str))| {
        let start = format!("format = 1\nid = {id}\nname = 'bad_{name}'\ndoc = ''\noperands = ['a']\n{head}");
        (format!("bad_{name}"), format!("{start}\n[[code]]\nsignature = 'T -> T'\n{keys}\nc = '''{c}'''"))
    };
    let files: Vec<(String, String)> = (10_000..).zip(&faults).map(file).collect();
    let found = failures(&files.iter().map(|(name, text)| (name.as_str(), text.clone())).collect::<Vec<_>>());
    for (name, .., sign) in faults {
        let is_it = |failure: &String| failure.contains(&format!("bad_{name}")) && failure.contains(sign);
        assert!(found.iter().any(is_it), "{name} is not among {found:#?}");
    }
}

#[test]
fn our_float32_functions_hold_on_a_sample_of_the_sweep() {
    let (catalogue, archive) = (Catalogue::builtin().unwrap(), Archive::find("native").unwrap());
    for (op, reference) in SWEPT_OPS {
        assert!(sweep(&catalogue, &archive, op, reference, 4099).unwrap().ulps > 0.5, "{op}");
    }
    assert!(sweep(&catalogue, &archive, "sin", |x| x.sin() * (1.0 + 4e-7), 4099).is_err());
}
