//! Machine code as text.

use std::fmt;

use capstone::{Arch, Capstone, ExtraMode, Mode};
use roneo_runner::Platform;

/// One instruction, or bytes that are none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instruction<'a> {
    /// Where it starts.
    pub offset: u32,
    /// Its encoding.
    pub bytes: &'a [u8],
    /// Its mnemonic and operands.
    pub text: String,
}

impl fmt::Display for Instruction<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:6x}  {:20} {}", self.offset, hex::encode(self.bytes), self.text)
    }
}

/// The decoder if there is one, and the size of the shortest instruction.
fn decoder(platform: &Platform) -> (Option<Capstone>, usize) {
    let (arch, mode, extra, shortest): (_, _, &[ExtraMode], _) = match platform.isa.as_str() {
        "x86_64" => (Arch::X86, Mode::Mode64, &[], 1),
        "x86" => (Arch::X86, Mode::Mode32, &[], 1),
        "aarch64" => (Arch::ARM64, Mode::Arm, &[], 4),
        // Cortex-M7's float instructions are ARMv8's.
        "arm" if platform.thumb => (Arch::ARM, Mode::Thumb, &[ExtraMode::V8], 2),
        "arm" => (Arch::ARM, Mode::Arm, &[], 4),
        "riscv64" => (Arch::RISCV, Mode::RiscV64, &[ExtraMode::RiscVC], 2),
        "riscv32" => (Arch::RISCV, Mode::RiscV32, &[ExtraMode::RiscVC], 2),
        _ => return (None, 4),
    };
    (Capstone::new_raw(arch, mode, extra.iter().copied(), None).ok(), shortest)
}

/// Decodes `bytes`, which start at `offset` in their image. x86 is in Intel's syntax.
///
/// Bytes that are no instruction come out as `.data` with their little-endian value. So does all code for
/// LoongArch and for instruction sets that users add, which the decoder does not know; its first line says so.
pub fn disassemble<'a>(platform: &Platform, bytes: &'a [u8], offset: u32) -> Vec<Instruction<'a>> {
    let (decoder, shortest) = decoder(platform);
    let mut all = Vec::new();
    let mut done = 0;
    while done < bytes.len() {
        let mut take = |length: usize, text: String, done: &mut usize| {
            all.push(Instruction { offset: offset + *done as u32, bytes: &bytes[*done..][..length], text });
            *done += length;
        };
        let address = u64::from(offset) + done as u64;
        let decoded = decoder.as_ref().and_then(|decoder| decoder.disasm_all(&bytes[done..], address).ok());
        for instruction in decoded.iter().flat_map(|decoded| decoded.iter()) {
            let parts = [instruction.mnemonic(), instruction.op_str()].map(Option::unwrap_or_default);
            take(instruction.len(), parts.join(" ").trim_end().to_owned(), &mut done);
        }
        let unknown: Vec<u8> = bytes[done..].iter().take(shortest).rev().copied().collect();
        if !unknown.is_empty() {
            take(unknown.len(), format!(".data 0x{}", hex::encode(&unknown)), &mut done);
        }
    }
    if let (None, Some(first)) = (decoder, all.first_mut()) {
        first.text +=
            &format!("  ; Roneo cannot disassemble {}: run llvm-objdump -d on an export", platform.isa);
    }
    all
}
