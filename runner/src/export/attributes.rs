//! The ABI attributes of an exported object.

use object::LittleEndian as LE;
use object::elf::{self, FileHeader32};
use object::read::elf::AttributesSection;
use object::write::elf::AttributesWriter;

use crate::{Error, Platform};

/// The section that holds the attributes.
pub(super) struct Attributes {
    pub name: &'static str,
    pub kind: u32,
    pub bytes: Vec<u8>,
    /// Whether the CPU is a microcontroller, whose toolchains do not mark stacks as non-executable.
    pub is_bare: bool,
}

// Tags from "Addenda to the ABI for the Arm Architecture".
const CPU_RAW_NAME: u64 = 4;
const CPU_NAME: u64 = 5;
const PROFILE: u64 = 7;
const COMPATIBILITY: u64 = 32;
/// The architecture and its extensions, stack alignment, and the float ABI. The rest describe how C was
/// compiled (the size of an enum, say). No such thing crosses the entry point, yet a linker warns if they differ.
const KEPT: [u64; 13] = [6, PROFILE, 8, 9, 10, 12, 24, 25, 27, 28, 34, 36, 44];

pub(super) fn attributes(platform: &Platform) -> Result<Option<Attributes>, Error> {
    let bytes = &platform.elf_attributes;
    match platform.elf_machine {
        _ if bytes.is_empty() => Ok(None),
        elf::EM_ARM => {
            arm(bytes).map(Some).map_err(|error| Error::Malformed(format!("its ABI attributes: {error}")))
        }
        elf::EM_RISCV => {
            let kind = elf::SHT_RISCV_ATTRIBUTES;
            Ok(Some(Attributes { name: ".riscv.attributes", kind, bytes: bytes.clone(), is_bare: false }))
        }
        machine => Err(Error::Export(format!("the attributes of ELF machine {machine} are unknown"))),
    }
}

fn arm(bytes: &[u8]) -> object::Result<Attributes> {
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
    writer.end_subsubsection();
    writer.end_subsection();
    Ok(Attributes { name: ".ARM.attributes", kind: elf::SHT_ARM_ATTRIBUTES, bytes: writer.data(), is_bare })
}
