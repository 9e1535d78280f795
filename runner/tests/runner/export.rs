//! Names, layouts and budgets of exports. The compiler's tests link and run them on every target.

use std::fs;
use std::path::Path;
use std::process::Command;

use roneo_runner::export::{Budget, Export, Footprint};
use roneo_runner::{Error, Image, Port, Role};
use roneo_types::DType;

use crate::support::{FIRST, SECOND, assert_error, edited, int, run};

const WARNINGS: [&str; 6] = ["-Wall", "-Wextra", "-pedantic", "-Wconversion", "-Wshadow", "-Wcast-align"];

fn export(image: &Image, name: &str) -> Result<Export, Error> {
    Export::new(image, name, &Budget::default(), "A notice for src/math/* and its */ friends")
}

/// Builds and runs `main.c`, as C99 and as C++, with GCC and Clang.
fn outputs(folder: &Path, source: &str, objects: &[&str]) -> Vec<String> {
    fs::write(folder.join("main.c"), format!("{source}\n")).unwrap();
    let mut outputs = Vec::new();
    for compiler in ["gcc", "clang-19"] {
        for language in [["-xc", "-std=c99"], ["-xc++", "-std=gnu++20"]] {
            let mut build = Command::new(compiler);
            run(build
                .args(WARNINGS)
                .args(language)
                .args(["main.c", "-xnone"])
                .args(objects)
                .current_dir(folder));
            outputs.push(run(&mut Command::new(folder.join("a.out"))));
        }
    }
    outputs
}

fn with_inputs(names: &[&str]) -> Image {
    edited(&FIRST, |contents, _| {
        contents.ports = (0..).zip(names).map(|(index, name)| int(Role::Input, name, 4 * index)).collect();
    })
}

#[test]
fn two_exports_link_into_one_program_with_any_names_and_types() {
    let names = [
        ("left.integral", "left_integral"),
        ("class", "class_"),
        ("linux", "linux_"),
        ("2nd", "v2nd"),
        ("θ", "u03b8"),
        ("", "v"),
        ("_pad0", "v_pad0"),
        ("__LINE__", "v_LINE_"),
        ("int32_t", "int32_t_"),
        ("integral_t", "integral_t"),
        ("UINT8_MAX", "UINT8_MAX_"),
        ("SIZE_MAX", "SIZE_MAX_"),
        ("ODD_FRAME_BYTES", "ODD_FRAME_BYTES_"),
        ("odd", "odd"),
        ("x; */\n#error ??/", "x_error_"),
    ];
    let typed = edited(&FIRST, |contents, _| {
        let port =
            |(dtype, at): (DType, u32)| Port::new(format!("a_{dtype}"), Role::State, dtype, &[2, 3], 1 + at);
        contents.ports = DType::ALL.into_iter().zip((127..).step_by(128)).map(port).collect();
        contents.ports.insert(0, Port::new("empty", Role::Output, DType::F64, &[0, 4], 0));
        contents.frame_bytes = 2000;
    });
    let folder = tempfile::tempdir().unwrap();
    let odd = with_inputs(&names.map(|(name, _)| name));
    for (image, name) in [(&*FIRST, "first"), (&*SECOND, "second"), (&odd, "odd"), (&typed, "typed")] {
        export(image, name).unwrap().write(&folder).unwrap();
    }
    let uses: String = names.iter().map(|(_, member)| format!("c.in.{member} = 1; ")).collect();
    let source = format!(
        r#"#include <stdio.h>
        #include "first.h"
        #include "first.h"
        #include "second.h"
        #include "odd.h"
        #include "typed.h"
        static first a; static second b; static odd c; static typed d;
        int main(void) {{
            a.out.y = 77; first_init(&a); second_init(&b);
            printf("%d ", a.out.y);
            a.in.x = b.in.x = 5; a.param.gain = 9;
            first_step(&a); second_step(&b);
            printf("%d %d %d %d ", a.out.y, b.out.y, a.state.count, b.state.count);
            first_reset(&a);
            {uses} d.state.a_complex128[1][2][1] = 0.5; d.state.a_bool[1][2] = true;
            printf("%d %d %d %d", a.param.gain, a.state.count, (int)sizeof d.state.a_uint16, (int)__alignof__(first));
            return c.in.odd - 1;
        }}
        "#
    );
    assert_eq!(outputs(folder.path(), &source, &["first.o", "second.o"]), ["0 55 -5 101 501 9 100 12 32"; 4]);
}

#[test]
fn the_header_refuses_a_compiler_that_lays_it_out_otherwise() {
    let folder = tempfile::tempdir().unwrap();
    export(&FIRST, "first").unwrap().write(&folder).unwrap();
    fs::write(
        folder.path().join("wide.c"),
        "#include <stdint.h>\n#define int32_t int64_t\n#include \"first.h\"",
    )
    .unwrap();
    let output = Command::new("cc").args(["-fsyntax-only", "wide.c"]).current_dir(&folder).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("first_offset_check"), "{output:?}");
}

#[test]
fn bad_and_colliding_names_are_refused() {
    for name in ["", "my-ctl", "../ctl", "2x", "int", "_ctl", "ctl_", "a__b", "é", "uint8_t", "roneo", "main"]
    {
        assert_error(export(&FIRST, name), "cannot name a C type");
    }
    assert_error(export(&with_inputs(&["a.b", "a_b"]), "ctl"), r#""a.b" and "a_b" would both be `a_b`"#);
}

#[test]
fn a_budget_may_be_met_but_not_exceeded() {
    let Footprint { flash_bytes, frame_bytes, stack_bytes } = Footprint::of(&FIRST);
    assert_eq!((flash_bytes as usize, frame_bytes, stack_bytes), (FIRST.text.len() + 17, 96, 64));
    let exact =
        Budget { flash_bytes: Some(flash_bytes.into()), frame_bytes: Some(96), stack_bytes: Some(64) };
    let within = |budget| Export::new(&FIRST, "first", &budget, "");
    within(exact).unwrap();
    assert_error(within(Budget { flash_bytes: Some(20), ..exact }), "bytes of flash, and the budget is 20");
    assert_error(within(Budget { frame_bytes: Some(95), ..exact }), "needs 96 bytes of frame");
    assert_error(within(Budget { stack_bytes: Some(63), ..exact }), "needs 64 bytes of stack");
}
