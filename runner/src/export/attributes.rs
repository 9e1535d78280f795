//! The sections that tell a linker which ABI an exported object follows.

use object::LittleEndian as LE;
use object::elf::{self, FileHeader32};
use object::read::elf::AttributesSection;
use object::write::elf::AttributesWriter;

use super::elf::Section;
use crate::{Error, Image, Platform};

// Tags from "Addenda to the ABI for the Arm Architecture".
const CPU_RAW_NAME: u64 = 4;
const CPU_NAME: u64 = 5;
const ARCHITECTURE: u64 = 6;
const PROFILE: u64 = 7;
const FLOAT_ARGUMENTS: u64 = 28;
const COMPATIBILITY: u64 = 32;
/// The architecture and its extensions, and stack alignment. The rest describe how C was compiled (the size of
/// an enum, say). No such thing crosses the entry point, yet a linker warns if they differ.
const KEPT: [u64; 12] = [ARCHITECTURE, PROFILE, 8, 9, 10, 12, 24, 25, 27, 34, 36, 44];
/// No float crosses it either, so it suits firmware that passes them in either kind of register.
const IN_ANY_REGISTERS: u64 = 3;

pub(super) fn sections(image: &Image) -> Result<Vec<Section<'static>>, Error> {
    let unloaded = |name: &str, kind, bytes: Vec<u8>| Section::new(name, kind, 0, 1, bytes);
    let (mut sections, mut is_bare) = (Vec::from_iter(branch_protection(image)), false);
    let attributes = &image.platform.elf_attributes;
    match image.platform.elf_machine {
        _ if attributes.is_empty() => {}
        elf::EM_ARM => {
            let tags = arm_tags(attributes)?;
            is_bare = tags.contains(&(PROFILE, b'M'.into()));
            sections.push(unloaded(".ARM.attributes", elf::SHT_ARM_ATTRIBUTES, arm_section(&tags)));
        }
        elf::EM_RISCV => {
            sections.push(unloaded(".riscv.attributes", elf::SHT_RISCV_ATTRIBUTES, attributes.clone()))
        }
        machine => return Err(Error::Export(format!("the attributes of ELF machine {machine} are unknown"))),
    }
    // GNU ld warns when only some objects have this note. GCC for Cortex-M, its libgcc and newlib have none, so
    // there the note itself would cause the warning.
    sections.extend((!is_bare).then(|| unloaded(".note.GNU-stack", elf::SHT_PROGBITS, Vec::new())));
    Ok(sections)
}

/// The note that the code suits CET, or BTI and GCS. One object without it turns them off for the whole program.
///
/// Code returns to where it was called from and makes no indirect branch, so only its entry needs a landing pad.
fn branch_protection(image: &Image) -> Option<Section<'static>> {
    const CET: u32 = elf::GNU_PROPERTY_X86_FEATURE_1_IBT | elf::GNU_PROPERTY_X86_FEATURE_1_SHSTK;
    const GCS: u32 = 1 << 2;
    let (property, bits) = match (image.platform.elf_machine, image.text.first_chunk()?) {
        (elf::EM_X86_64, b"\xf3\x0f\x1e\xfa") | (elf::EM_386, b"\xf3\x0f\x1e\xfb") => {
            (elf::GNU_PROPERTY_X86_FEATURE_1_AND, CET)
        }
        (elf::EM_AARCH64, b"\x5f\x24\x03\xd5") => {
            (elf::GNU_PROPERTY_AARCH64_FEATURE_1_AND, elf::GNU_PROPERTY_AARCH64_FEATURE_1_BTI | GCS)
        }
        _ => return None,
    };
    let align = image.platform.word_bytes;
    let size = 12u32.next_multiple_of(align);
    let words = [4, size, elf::NT_GNU_PROPERTY_TYPE_0, u32::from_le_bytes(*b"GNU\0"), property, 4, bits, 0];
    let note = words.map(u32::to_le_bytes).as_flattened()[..16 + size as usize].to_vec();
    Some(Section::new(".note.gnu.property", elf::SHT_NOTE, elf::SHF_ALLOC, align, note))
}

/// The version of the 32-bit Arm architecture that the code needs, as `__ARM_ARCH` counts.
pub(super) fn arm_version(platform: &Platform) -> Result<Option<u32>, Error> {
    if platform.elf_machine != elf::EM_ARM || platform.elf_attributes.is_empty() {
        return Ok(None);
    }
    let tags = arm_tags(&platform.elf_attributes)?;
    Ok(tags.iter().find(|(tag, _)| *tag == ARCHITECTURE).map(|(_, architecture)| match architecture {
        0..=2 => 4,
        3..=5 => 5,
        6..=9 | 11 | 12 => 6,
        10 | 13 => 7,
        _ => 8,
    }))
}

/// The attributes to keep, with their values.
fn arm_tags(bytes: &[u8]) -> Result<Vec<(u64, u64)>, Error> {
    let read = || -> object::Result<_> {
        let mut tags = Vec::new();
        for vendor in AttributesSection::<FileHeader32<LE>>::new(LE, bytes)?.subsections()? {
            let vendor = vendor?;
            for scope in vendor.subsubsections().filter(|_| vendor.vendor() == b"aeabi") {
                let mut reader = scope?.attributes();
                while let Some(tag) = reader.read_tag()? {
                    let is_text =
                        tag == CPU_RAW_NAME || tag == CPU_NAME || (tag > COMPATIBILITY && tag % 2 == 1);
                    let number = if is_text { 0 } else { reader.read_integer()? };
                    if is_text || tag == COMPATIBILITY {
                        reader.read_string()?;
                    }
                    tags.extend(KEPT.contains(&tag).then_some((tag, number)));
                }
            }
        }
        Ok(tags)
    };
    read().map_err(|error| Error::Malformed(format!("its ABI attributes: {error}")))
}

fn arm_section(tags: &[(u64, u64)]) -> Vec<u8> {
    let mut writer = AttributesWriter::new(object::Endianness::Little);
    writer.start_subsection(b"aeabi");
    writer.start_subsubsection(elf::Tag_File);
    for &(tag, number) in tags.iter().chain(&[(FLOAT_ARGUMENTS, IN_ANY_REGISTERS)]) {
        writer.write_attribute_tag(tag);
        writer.write_attribute_integer(number);
    }
    writer.end_subsubsection();
    writer.end_subsection();
    writer.data()
}
