//! What the code assumes of each ABI, held against Clang, GCC, their linkers and readelf.

use std::fs;
use std::process::Command;

use rayon::prelude::*;
use roneo_runner::Emulator;
use roneo_stencil_db::Archive;
use roneo_targets::{Port, Target, Targets};

use crate::firmware::{Firmware, compilers, runnable_targets};
use crate::watch::Registers;
use crate::{ANGLES, probe};

/// `caller.c` with all that it needs.
fn caller(target: &Target) -> Firmware<'_> {
    // A subnormal shows a CPU that flushes them.
    let angles = [&ANGLES[..], &[3e-310]].concat();
    let mut host = probe(0.7).compile("native").unwrap().instance().unwrap();
    let tangents = angles.iter().map(|angle| {
        host.set_input("angle", &[*angle]).unwrap();
        host.step();
        format!("{:e},", host.output::<f64>("tangent").unwrap()[0])
    });
    let tangents: String = tangents.collect();
    let angles: String = angles.iter().map(|angle| format!("{angle:e},")).collect();
    let (registers, main) = (Registers::of(target), include_str!("caller.c"));
    let source =
        format!("#define ANGLES {angles}\n#define TANGENTS {tangents}\n{}{main}", registers.definitions());

    let (firmware, program) = (Firmware::new(target, &source), probe(0.7).compile(&target.name).unwrap());
    program.export(&firmware, "probe").unwrap();
    program.save(firmware.as_ref().join("probe.img")).unwrap();
    fs::write(firmware.as_ref().join("steps.s"), registers.steps()).unwrap();
    firmware
}

fn target(name: &str) -> Target {
    Targets::builtin().get(name).unwrap()
}

#[track_caller]
fn assert_keeps_the_rules(firmware: &Firmware, compiler: &mut Command) {
    let report = firmware.run(compiler.args(["-fomit-frame-pointer", "-Wl,--fatal-warnings", "steps.s"]));
    assert_eq!(String::from_utf8_lossy(&report), "done", "{compiler:?}");
}

#[test]
fn a_step_keeps_registers_and_the_float_mode_aligns_the_stack_and_ignores_the_callers_mode() {
    runnable_targets().par_iter().for_each(|target| {
        let firmware = caller(target);
        firmware.tool(Command::new("readelf").args(["--all", "probe.o"]));
        for mut compiler in compilers(target) {
            assert_keeps_the_rules(&firmware, compiler.arg("probe.o"));
        }
    });
}

#[test]
fn an_arm_export_links_into_firmware_that_passes_floats_in_integer_registers() {
    let target = target("cortex-m4f");
    let firmware = caller(&target);
    for mut compiler in compilers(&target) {
        assert_keeps_the_rules(&firmware, compiler.args(["-mfloat-abi=softfp", "probe.o"]));
    }
}

#[test]
fn the_device_runner_keeps_the_doubles_of_a_riscv32_that_has_them() {
    let mut target = target("riscv32");
    target.registers.float_bytes = 8;
    let flags = [
        "-march=rv32gc",
        "-mabi=ilp32d",
        "-DONLY_THE_RUNNER",
        "-DRONEO_SKIP_CPU_CHECK",
        "-Wl,--defsym=probe_step=roneo_step",
    ];
    assert_keeps_the_rules(&caller(&target), compilers(&target)[0].args(flags));
}

#[test]
fn an_export_leaves_branch_protection_on() {
    let source = r#"#include "firmware.h"
        #include "probe.h"
        static void run(void) {
            static probe frame;
            void (*volatile step)(probe *) = probe_step;
            step(&frame);
            send("done", 4);
        }"#;
    for (name, flag, features) in [
        ("x86_64", "-fcf-protection=full", "feature: IBT, SHSTK"),
        ("i686", "-fcf-protection=full", "feature: IBT, SHSTK"),
        ("aarch64", "-mbranch-protection=bti", "feature: BTI"),
    ] {
        let mut target = target(name);
        // QEMU's newest CPU enforces BTI. None has CET.
        *target.emulator.last_mut().unwrap() = "max".to_owned();
        let firmware = Firmware::new(&target, source);
        probe(2.0).compile(name).unwrap().export(&firmware, "probe").unwrap();
        for mut compiler in compilers(&target) {
            assert_eq!(firmware.run(compiler.args([flag, "probe.o"])), b"done");
            let notes = firmware.tool(Command::new("readelf").args(["--notes", "main"]));
            assert!(notes.contains(features), "{compiler:?}\n{notes}");
        }
    }
}

/// QEMU has no guarded control stack. That the code suits one rests on the next test: it only returns with a plain `ret`.
#[test]
fn an_aarch64_export_is_marked_for_the_guarded_control_stack() {
    let target = target("aarch64");
    let folder = Firmware::new(&target, "");
    probe(2.0).compile("aarch64").unwrap().export(&folder, "probe").unwrap();
    let notes = folder.tool(Command::new("llvm-readelf-19").args(["--notes", "probe.o"]));
    assert!(notes.contains("feature: BTI, GCS"), "{notes}");
}

/// No run shows these: a register that is borrowed and put back, or a red zone that no interrupt hits.
#[test]
fn no_routine_uses_a_red_zone_a_reserved_register_or_an_indirect_branch() {
    Targets::builtin().all().unwrap().par_iter().for_each(|target| {
        let (stack, forbidden): (_, &[&str]) = match target.isa.as_str() {
            "x86_64" => (
                "[rsp + ",
                &["[rsp - ", "fs:", "gs:", "\tjmp\tr", "\tcall\tr", "\tjmp\tqword", "\tcall\tqword"],
            ),
            "x86" => (
                "[esp + ",
                &["[esp - ", "fs:", "gs:", "\tjmp\te", "\tcall\te", "\tjmp\tdword", "\tcall\tdword"],
            ),
            "aarch64" => ("[sp, #", &["\tx18", " x18", "[x18", "w18", "\tbr\t", "\tblr\t", "\tret\t"]),
            "riscv" => ("(sp)", &["gp", "tp"]),
            "loongarch64" => ("$sp", &["$tp", "$r21"]),
            _ => return,
        };
        let (archive, folder) = (Archive::find(&target.name).unwrap(), Firmware::new(target, ""));
        folder.tool(Command::new("ar").arg("x").arg(archive.path()).arg("routines.o"));
        let mut objdump = Command::new("llvm-objdump-19");
        objdump.args(["--disassemble", "--no-show-raw-insn", "--x86-asm-syntax=intel", "routines.o"]);
        let listing = folder.tool(&mut objdump);
        let instructions = listing.lines().filter(|line| line.starts_with(' '));
        let code = instructions.map(|line| line.split('<').next().unwrap());
        let faults: Vec<&str> =
            code.filter(|line| forbidden.iter().any(|word| line.contains(word))).collect();
        assert!(listing.contains(stack) && faults.is_empty(), "{}: {faults:#?}", target.name);
    });
}

#[test]
fn the_linux_runner_steps_on_time_on_every_cpu() {
    // Bochs runs no Linux, and so has no timers.
    let has_linux = |target: &&Target| target.port == Port::Linux && !Emulator::needs_rom(&target.emulator);
    runnable_targets().par_iter().filter(has_linux).for_each(|target| {
        let folder = tempfile::tempdir().unwrap();
        probe(2.0).compile(&target.name).unwrap().save(folder.path().join("probe.img")).unwrap();
        Archive::find(&target.name).unwrap().runner().save(&folder.path().join("runner")).unwrap();
        let mut emulator = Command::new("timeout");
        emulator.arg("60").args(&target.emulator).current_dir(&folder);
        let ran = emulator
            .args("./runner --period-us 1000 --steps 5 --priority 0 probe.img".split(' '))
            .output()
            .unwrap();
        let report = String::from_utf8_lossy(&ran.stderr);
        assert!(ran.status.success() && report.contains(r#""steps":5,"#), "{}: {report}", target.name);
    });
}

#[test]
fn an_x86_export_is_called_rightly_whatever_the_compilers_convention() {
    let source = r#"#include "probe.h"
        int next(probe *frame) { probe_step(frame + 1); return 0; }"#;
    for (name, flags, argument) in [
        ("x86_64", "--target=x86_64-w64-mingw32", "%rdi"),
        ("x86_64", "--target=x86_64-pc-windows-msvc", "%rdi"),
        ("i686", "--target=i686-linux-gnu -mregparm=3 -fno-pic", "%eax, (%esp)"),
    ] {
        let target = target(name);
        let folder = Firmware::new(&target, source);
        probe(2.0).compile(name).unwrap().export(&folder, "probe").unwrap();
        let mut clang = Command::new("clang-19");
        let listing =
            folder.tool(clang.args(flags.split(' ')).args("-ffreestanding -O1 -S -o - main.c".split(' ')));
        let before_call = listing.lines().take_while(|line| !line.ends_with("_step")).last().unwrap();
        assert!(before_call.ends_with(argument), "{flags}\n{listing}");
    }
}

#[test]
fn an_export_has_a_stack_note_where_its_toolchain_has_one() {
    let source = "#include \"probe.h\"\nprobe frame;\nint main(void) { probe_step(&frame); }";
    for (name, compiler) in [
        ("armv7a", "arm-linux-gnueabihf-gcc -ffreestanding -nostdlib -Wl,-e,main"),
        ("aarch64", "aarch64-linux-gnu-gcc"),
        ("cortex-m3", "arm-none-eabi-gcc -mcpu=cortex-m3 -nostartfiles -Wl,-e,main -usin -lm"),
    ] {
        let (target, words) = (target(name), Vec::from_iter(compiler.split(' ')));
        let folder = Firmware::new(&target, source);
        probe(2.0).compile(name).unwrap().export(&folder, "probe").unwrap();
        // The linker warns if only some of the objects have the note.
        folder.tool(
            Command::new(words[0]).args(["main.c", "probe.o", "-Wl,--fatal-warnings"]).args(&words[1..]),
        );
    }
}
