//! The sections that tell a linker which ABI an exported object follows.

use object::LittleEndian as LE;
use object::elf::{self, FileHeader32};
use object::read::elf::AttributesSection;
use object::write::elf::AttributesWriter;

use super::elf::Section;
use crate::{Error, Image};

// Tags from "Addenda to the ABI for the Arm Architecture".
const CPU_RAW_NAME: u64 = 4;
const CPU_NAME: u64 = 5;
const PROFILE: u64 = 7;
const FLOAT_ARGUMENTS: u64 = 28;
const COMPATIBILITY: u64 = 32;
/// The architecture and its extensions, and stack alignment. The rest describe how C was compiled (the size of
/// an enum, say). No such thing crosses the entry point, yet a linker warns if they differ.
const KEPT: [u64; 12] = [6, PROFILE, 8, 9, 10, 12, 24, 25, 27, 34, 36, 44];
/// No float crosses it either, so it suits firmware that passes them in either kind of register.
const IN_ANY_REGISTERS: u64 = 3;

pub(super) fn sections(image: &Image) -> Result<Vec<Section<'static>>, Error> {
    let unloaded = |name: &str, kind, bytes: Vec<u8>| Section::new(name, kind, 0, 1, bytes);
    let (mut sections, mut is_bare) = (Vec::from_iter(branch_protection(image)), false);
    let attributes = &image.platform.elf_attributes;
    match image.platform.elf_machine {
        _ if attributes.is_empty() => {}
        elf::EM_ARM => {
            let kept;
            (kept, is_bare) =
                arm(attributes).map_err(|error| Error::Malformed(format!("its ABI attributes: {error}")))?;
            sections.push(unloaded(".ARM.attributes", elf::SHT_ARM_ATTRIBUTES, kept));
        }
        elf::EM_RISCV => {
            sections.push(unloaded(".riscv.attributes", elf::SHT_RISCV_ATTRIBUTES, attributes.clone()))
        }
        machine => return Err(Error::Export(format!("the attributes of ELF machine {machine} are unknown"))),
    }
    // GNU ld warns when only some objects have this note, and toolchains for microcontrollers write none.
    sections.extend((!is_bare).then(|| unloaded(".note.GNU-stack", elf::SHT_PROGBITS, Vec::new())));
    Ok(sections)
}

/// The note that the code suits CET or BTI. One object without it turns them off for the whole program.
///
/// Code returns to where it was called from and makes no indirect branch, so only its entry needs a landing pad.
fn branch_protection(image: &Image) -> Option<Section<'static>> {
    const CET: u32 = elf::GNU_PROPERTY_X86_FEATURE_1_IBT | elf::GNU_PROPERTY_X86_FEATURE_1_SHSTK;
    let (property, bits) = match (image.platform.elf_machine, image.text.first_chunk()?) {
        (elf::EM_X86_64, b"\xf3\x0f\x1e\xfa") | (elf::EM_386, b"\xf3\x0f\x1e\xfb") => {
            (elf::GNU_PROPERTY_X86_FEATURE_1_AND, CET)
        }
        (elf::EM_AARCH64, b"\x5f\x24\x03\xd5") => {
            (elf::GNU_PROPERTY_AARCH64_FEATURE_1_AND, elf::GNU_PROPERTY_AARCH64_FEATURE_1_BTI)
        }
        _ => return None,
    };
    let align = image.platform.word_bytes;
    let size = 12u32.next_multiple_of(align);
    let words = [4, size, elf::NT_GNU_PROPERTY_TYPE_0, u32::from_le_bytes(*b"GNU\0"), property, 4, bits, 0];
    let note = words.map(u32::to_le_bytes).as_flattened()[..16 + size as usize].to_vec();
    Some(Section::new(".note.gnu.property", elf::SHT_NOTE, elf::SHF_ALLOC, align, note))
}

/// The attributes to keep, and whether they are a microcontroller's.
fn arm(bytes: &[u8]) -> object::Result<(Vec<u8>, bool)> {
    let mut writer = AttributesWriter::new(object::Endianness::Little);
    let mut is_bare = false;
    writer.start_subsection(b"aeabi");
    writer.start_subsubsection(elf::Tag_File);
    for vendor in AttributesSection::<FileHeader32<LE>>::new(LE, bytes)?.subsections()? {
        let vendor = vendor?;
        for scope in vendor.subsubsections().filter(|_| vendor.vendor() == b"aeabi") {
            let mut reader = scope?.attributes();
            while let Some(tag) = reader.read_tag()? {
                let is_text = tag == CPU_RAW_NAME || tag == CPU_NAME || (tag > COMPATIBILITY && tag % 2 == 1);
                let number = if is_text { 0 } else { reader.read_integer()? };
                if is_text || tag == COMPATIBILITY {
                    reader.read_string()?;
                }
                if KEPT.contains(&tag) {
                    writer.write_attribute_tag(tag);
                    writer.write_attribute_integer(number);
                }
                is_bare |= tag == PROFILE && number == u64::from(b'M');
            }
        }
    }
    writer.write_attribute_tag(FLOAT_ARGUMENTS);
    writer.write_attribute_integer(IN_ANY_REGISTERS);
    writer.end_subsubsection();
    writer.end_subsection();
    Ok((writer.data(), is_bare))
}
