//! Each relocation encoding against what lld writes.

use std::path::Path;
use std::process::Command;

use object::{Object, ObjectSection, RelocationFlags};
use roneo_stencil_db::build::pinned_toolchain;
use roneo_targets::{Encoding, PatchError, Target, Targets, Value};

/// Where the code is linked: far enough in for long branches backwards.
const TEXT: usize = (1 << 28) + 0xf00;

/// A target that assembles it, and an instruction that refers to `@`, for each relocation.
const CASES: &[(&str, &str, &str)] = &[
    ("R_X86_64_PC32", "x86_64", "lea @(%rip), %rax"),
    ("R_X86_64_PLT32", "x86_64", "call @"),
    ("R_386_PC32", "i686", "call @"),
    ("R_386_PLT32", "i686", "call \"@\"#PLT"),
    ("R_386_GOTOFF", "i686", "lea \"@\"#GOTOFF+12(%ebx), %eax"),
    ("R_386_GOTPC", "i686", "add $_GLOBAL_OFFSET_TABLE_, %ebx"),
    ("R_AARCH64_PREL32", "aarch64", ".word @ - ."),
    ("R_AARCH64_ADR_PREL_PG_HI21", "aarch64", "adrp x3, @"),
    ("R_AARCH64_ADD_ABS_LO12_NC", "aarch64", "add x3, x4, :lo12:@"),
    ("R_AARCH64_LDST8_ABS_LO12_NC", "aarch64", "ldrb w3, [x4, :lo12:@]"),
    ("R_AARCH64_LDST16_ABS_LO12_NC", "aarch64", "ldrh w3, [x4, :lo12:@]"),
    ("R_AARCH64_LDST32_ABS_LO12_NC", "aarch64", "ldr s3, [x4, :lo12:@]"),
    ("R_AARCH64_LDST64_ABS_LO12_NC", "aarch64", "ldr d3, [x4, :lo12:@]"),
    ("R_AARCH64_LDST128_ABS_LO12_NC", "aarch64", "ldr q3, [x4, :lo12:@]"),
    ("R_AARCH64_CONDBR19", "aarch64", "cbz w5, @"),
    ("R_AARCH64_JUMP26", "aarch64", "b @"),
    ("R_AARCH64_CALL26", "aarch64", "bl @"),
    ("R_ARM_REL32", "armv7a", ".word @ - . + 20"),
    ("R_ARM_CALL", "armv7a", "bl @"),
    ("R_ARM_JUMP24", "armv7a", "bne @"),
    ("R_ARM_THM_CALL", "cortex-m3", "bl @ + 40"),
    ("R_ARM_THM_JUMP24", "cortex-m3", "b.w @"),
    ("R_ARM_THM_JUMP19", "cortex-m3", "bne.w @"),
    ("R_RISCV_BRANCH", "riscv64", ".reloc ., R_RISCV_BRANCH, @; .word 0x00b51063"),
    ("R_RISCV_JAL", "riscv64", "jal t0, @"),
    ("R_RISCV_CALL_PLT", "riscv64", "call @"),
    ("R_RISCV_PCREL_HI20", "riscv64", "auipc a3, %pcrel_hi(@)"),
    ("R_RISCV_PCREL_LO12_I", "riscv64", "1: auipc a3, %pcrel_hi(@); ld a4, %pcrel_lo(1b)(a3)"),
    ("R_RISCV_RVC_BRANCH", "riscv64", ".reloc ., R_RISCV_RVC_BRANCH, @; .half 0xc101"),
    ("R_RISCV_RVC_JUMP", "riscv64", ".reloc ., R_RISCV_RVC_JUMP, @; .half 0xa001"),
    ("R_LARCH_B21", "loongarch64", "bnez $a3, @"),
    ("R_LARCH_B26", "loongarch64", "bl @"),
    ("R_LARCH_PCALA_HI20", "loongarch64", "pcalau12i $a3, %pc_hi20(@)"),
    ("R_LARCH_PCALA_LO12", "loongarch64", "addi.d $a3, $a3, %pc_lo12(@)"),
];

/// Each case takes this many bytes of code.
const SLOT: usize = 16;

/// Distances that set and clear each bit that the encoding holds, out to near the ends of its reach.
fn distances(encoding: &Encoding) -> Vec<i64> {
    let range = if encoding.range == 0 { 28 } else { encoding.range.min(28) };
    let step = 1 << encoding.zeros.max(if encoding.fields[0].from == 0 { 0 } else { 1 });
    let far = (1i64 << (range - 1)) - 64;
    let bits =
        (0..range - 1).map(|bit| 1 << bit).chain([0, far, 0x5555_5555 & far, 0x2aaa_aaaa & far, 0x7ff & far]);
    bits.flat_map(|distance: i64| [distance, -distance]).map(|distance| distance & -step).collect()
}

fn zig(folder: &Path, arguments: impl IntoIterator<Item = String>) {
    let output =
        Command::new(pinned_toolchain().unwrap()).args(arguments).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

fn compare_with_lld(name: &str, target: &Target, instruction: &str) {
    let encoding = &target.encodings.relocations[name];
    let destinations: Vec<i64> =
        (0..).zip(distances(encoding)).map(|(n, distance)| (TEXT + n * SLOT) as i64 + distance).collect();
    let line = |n: usize| {
        format!(".org {}\n{}\n", n * SLOT, instruction.replace('@', &format!("to{n}")).replace('#', "@"))
    };
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("a.s"), (0..destinations.len()).map(line).collect::<String>()).unwrap();
    let words = |text: &str| text.split(' ').map(str::to_owned).collect::<Vec<_>>();
    zig(
        folder.path(),
        [words(&format!("clang -w -c a.s --target={}", target.triple)), target.flags.clone()].concat(),
    );
    // With the offset table at address 0, it is where an image has it.
    let link = format!("ld.lld a.o -o a -n -e 0 --no-relax --section-start=.got.plt=0 -Ttext={TEXT:#x}");
    let symbols = destinations.iter().enumerate().map(|(n, address)| format!("--defsym=to{n}={address:#x}"));
    zig(folder.path(), words(&link).into_iter().chain(symbols));

    let [object, linked] = ["a.o", "a"].map(|file| std::fs::read(folder.path().join(file)).unwrap());
    let [object, linked] = [&object, &linked].map(|bytes| object::File::parse(&**bytes).unwrap());
    let [text, expected] = [&object, &linked].map(|file| file.section_by_name(".text").unwrap());
    let (code, expected) = (text.data().unwrap(), expected.data().unwrap());
    let mut image = vec![0; TEXT + code.len()];
    image[TEXT..].copy_from_slice(code);
    let mut compared = 0;
    for (offset, relocation) in text.relocations() {
        if relocation.flags() != (RelocationFlags::Elf { r_type: encoding.number }) {
            continue;
        }
        let offset = offset as usize;
        let addend = match relocation.has_implicit_addend() {
            true => encoding.implicit_addend(code, offset).unwrap(),
            false => relocation.addend(),
        };
        let destination = match encoding.value {
            Value::ToStart => 0,
            Value::Paired => destinations[offset / SLOT] + (offset % SLOT) as i64,
            _ => destinations[offset / SLOT],
        };
        encoding.patch(&mut image, TEXT + offset, destination + addend).unwrap();
        let patched = offset..offset + encoding.bytes();
        assert_eq!(
            image[TEXT..][patched.clone()],
            expected[patched],
            "{name} at {offset:#x} to {destination:#x}"
        );
        compared += 1;
    }
    assert_eq!(compared, destinations.len(), "{name}");
}

#[test]
fn every_encoding_writes_what_lld_writes() {
    let targets = Targets::builtin();
    for target in targets.all().unwrap() {
        for name in target.encodings.relocations.keys() {
            assert!(CASES.iter().any(|(case, ..)| case == name), "{name} needs a line in CASES");
        }
    }
    for (name, target, instruction) in CASES {
        compare_with_lld(name, &targets.get(target).unwrap(), instruction);
    }
}

#[test]
fn a_patch_out_of_reach_or_misaligned_is_refused() {
    let patch = |target: &str, name: &str, distance: i64| {
        Targets::builtin().get(target).unwrap().encodings.relocations[name].patch(&mut [0; 8], 0, distance)
    };
    // The reaches are those of each architecture's manual.
    for (target, name, lowest, highest, step) in [
        ("x86_64", "R_X86_64_PC32", -(1 << 31), (1 << 31) - 1, 1),
        ("aarch64", "R_AARCH64_CONDBR19", -(1 << 20), (1 << 20) - 4, 4),
        ("aarch64", "R_AARCH64_CALL26", -(1 << 27), (1 << 27) - 4, 4),
        ("armv6", "R_ARM_CALL", -(1 << 25), (1 << 25) - 4, 4),
        ("cortex-m3", "R_ARM_THM_CALL", -(1 << 24), (1 << 24) - 2, 2),
        ("cortex-m3", "R_ARM_THM_JUMP19", -(1 << 20), (1 << 20) - 2, 2),
        ("riscv64", "R_RISCV_JAL", -(1 << 20), (1 << 20) - 2, 2),
        ("riscv64", "R_RISCV_CALL_PLT", -(1 << 31) - 0x800, (1 << 31) - 0x801, 1),
        ("loongarch64", "R_LARCH_B21", -(1 << 22), (1 << 22) - 4, 4),
    ] {
        assert_eq!((patch(target, name, lowest), patch(target, name, highest)), (Ok(()), Ok(())), "{name}");
        for beyond in [lowest - step, highest + step] {
            assert!(matches!(patch(target, name, beyond), Err(PatchError::Range { .. })), "{name}");
        }
    }
    assert!(matches!(patch("aarch64", "R_AARCH64_CALL26", 6), Err(PatchError::Alignment { .. })));
    assert!(matches!(patch("aarch64", "R_AARCH64_LDST64_ABS_LO12_NC", 4), Err(PatchError::Alignment { .. })));
}
