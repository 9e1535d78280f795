//! The emulator of `x86_64-v4`.

use std::fs;
use std::time::Duration;

use roneo_runner::{Emulator, Error, device};
use roneo_stencil_db::Archive;
use roneo_targets::Targets;

use crate::firmware::{Firmware, compilers};

/// The output of a program whose `run` is `body`, on the target's emulator with these lines added.
fn output(body: &str, lines: &[&str]) -> Result<Vec<u8>, Error> {
    let target = Targets::builtin().get("x86_64-v4").unwrap();
    let source = format!("#include \"firmware.h\"\nstatic void run(void) {{ (void)send; {body} }}");
    let firmware = Firmware::new(&target, &source);
    firmware.tool(compilers(&target)[0].args(device::FLAGS).args(["-nostdlib", "-static", "main.c"]));
    let command: Vec<String> =
        target.emulator.iter().cloned().chain(lines.iter().map(|&line| line.into())).collect();
    let archive = Archive::find(&target.name).unwrap();
    let program = fs::read(firmware.as_ref().join("a.out")).unwrap();
    Emulator { command: &command, rom: archive.runner().rom }.output(&program, Duration::from_secs(60))
}

#[test]
fn avx512_runs_on_the_emulated_cpu_and_not_on_this_one() {
    let body = r#"__asm__ volatile("vaddps %zmm17, %zmm18, %zmm19"); send("done", 4);"#;
    assert_eq!(output(body, &[]).unwrap(), b"done");
    let error = output(body, &["cpu: model=corei7_haswell_4770"]).unwrap_err().to_string();
    assert!(error.contains("exception"), "{error}");
}

#[test]
fn a_long_output_arrives_whole() {
    let body = "static char bytes[200001];
        for (int i = 0; i < 200001; i++) bytes[i] = i % 251;
        for (long sent = 0; sent < 200001;) sent += SYSTEM(write, 1, bytes + sent, 200001 - sent, 0);";
    assert!(output(body, &[]).unwrap().into_iter().eq((0..200_001).map(|i| (i % 251) as u8)));
}

#[test]
fn a_fault_and_a_failure_are_errors() {
    for (body, reason) in [
        ("*(volatile int *)16 = 0;", "exception"),
        (
            r#"SYSTEM(write, 2, "no luck\n", 8, 0); SYSTEM(exit, 3, 0, 0, 0);"#,
            "no luck\nthe program ended with status 3",
        ),
    ] {
        let error = output(body, &[]).unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
}
