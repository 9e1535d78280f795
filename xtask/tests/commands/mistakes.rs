//! An op or target that cannot become position-independent stencils stops the build by name.

use crate::project::{Outcome, Project, mentions};

#[test]
fn a_faulty_op_is_named_with_its_types_and_target() {
    let project = Project::new();
    for (body, parts) in [
        (
            "{% if bits == 64 %}return a +;{% else %}return a;{% endif %}",
            &["float64 -> float64", "tiny.toml:13", "expected expression"][..],
        ),
        ("for (;;) __asm__ volatile(\"\");", &["stencil tiny_f32", "does not end in its continuation"]),
        (
            "extern f32 elsewhere(f32); return elsewhere(a);",
            &["routine tiny_f32", "unknown symbol `elsewhere`"],
        ),
        ("static volatile {{T}} total; return total += a;", &["routine tiny_f32", "writable data"]),
        (
            "__asm__ volatile(\".word sinf\"); return a;",
            &["routine tiny_f32", "absolute address of `sinf`", "R_ARM_ABS32"],
        ),
        (
            "__asm__ volatile(\".reloc ., R_ARM_PREL31, sinf; .word 0\"); return a;",
            &["unknown relocation type 42"],
        ),
        (
            "volatile char pile[(int)a]; pile[0] = 1; return pile[0];",
            &["routine tiny_f32", "unknown amount of stack"],
        ),
    ] {
        project.set_body(body);
        let error = project.warm("").fails();
        mentions(&error, &["ops/tiny.toml", "for cortex-m7"]);
        mentions(&error, parts);
        assert!(!project.path("out").exists());
    }
}

#[test]
fn an_op_that_cannot_be_in_line_becomes_a_routine_and_says_why() {
    let project = Project::new();
    for (body, reason) in [
        ("volatile {{T}} kept = a; return kept;", "not in line because it needs stack"),
        ("return a + atan{{f}}(a);", "not in line because it uses `atanf`"),
    ] {
        project.set_body(body);
        project.warm("--update-lock").passes();
        mentions(&project.xtask("inspect --out out --target cortex-m7 tiny_f32").passes(), &[reason]);
    }
}

#[test]
fn a_target_whose_banks_or_idioms_are_wrong_is_refused() {
    let project = Project::new();
    for (keys, parts) in [
        ("[registers]\nbase = []", ["changes length with its operands", "check the banks, reach and idioms"]),
        ("[idioms]\nleave = \"retrun\"", ["retrun", "invalid instruction"]),
    ] {
        project.write("mine/targets/odd.toml", format!("version = 1\nlike = \"cortex-m3\"\n{keys}\n"));
        let error = project.warm("--target odd").fails();
        mentions(&error, &["mine/targets/odd.toml"]);
        mentions(&error, &parts);
    }
}
