//! The ELF object of an export. An image needs no patching, so the object has no relocations.
//!
//! Nor has it mapping symbols, on purpose. An image does not record where the tables among its code lie, and a
//! linker that took one for instructions might rewrite it to work around an erratum.

use std::borrow::Cow;

use object::Endianness;
use object::elf::{self, SHF_ALLOC, SHF_EXECINSTR, SHT_PROGBITS};
use object::write::elf::{FileHeader, SectionHeader, Sym, Writer};

use super::names::Names;
use super::{attributes, initial};
use crate::{Error, Image};

/// Enough for linkers that read a note where it lies in the file.
const FILE_ALIGN: usize = 8;

pub(super) struct Section<'a> {
    name: String,
    kind: u32,
    flags: u32,
    align: u32,
    bytes: Cow<'a, [u8]>,
}

impl<'a> Section<'a> {
    pub fn new(
        name: &str,
        kind: u32,
        flags: u32,
        align: u32,
        bytes: impl Into<Cow<'a, [u8]>>,
    ) -> Section<'a> {
        Section { name: name.to_owned(), kind, flags, align, bytes: bytes.into() }
    }
}

/// A global symbol in the section of the same position.
struct Symbol {
    name: String,
    kind: u8,
    value: u64,
    size: u64,
}

pub(super) fn object(image: &Image, names: &Names) -> Result<Vec<u8>, Error> {
    let (step, values) = (names.symbol("step"), names.symbol("initial"));
    // Constants share the code's section, which keeps them at the distance that the code assumes.
    let mut sections = vec![
        Section::new(
            &format!(".text.{step}"),
            SHT_PROGBITS,
            SHF_ALLOC | SHF_EXECINSTR,
            image.load_align,
            &image.text,
        ),
        Section::new(&format!(".rodata.{values}"), SHT_PROGBITS, SHF_ALLOC, 1, initial(image)),
    ];
    sections.extend(attributes::sections(image)?);
    let symbols = [
        Symbol {
            name: step,
            kind: elf::STT_FUNC,
            value: image.platform.thumb.into(),
            size: image.code_bytes.into(),
        },
        Symbol { name: values, kind: elf::STT_OBJECT, value: 0, size: initial(image).len() as u64 },
    ];
    write(image, &sections, &symbols).map_err(|error| Error::Export(error.to_string()))
}

fn write(image: &Image, sections: &[Section], symbols: &[Symbol]) -> object::write::Result<Vec<u8>> {
    let platform = &image.platform;
    let mut file = Vec::new();
    let mut writer = Writer::new(Endianness::Little, platform.word_bytes == 8, &mut file);

    writer.reserve_file_header();
    writer.reserve_null_section_index();
    let mut placed = Vec::new();
    for section in sections {
        let (name, index) =
            (writer.add_section_name(section.name.as_bytes()), writer.reserve_section_index());
        placed.push((name, index, writer.reserve(section.bytes.len(), FILE_ALIGN)));
    }
    writer.reserve_null_symbol_index();
    let mut entries = Vec::new();
    for (symbol, &(_, section, _)) in symbols.iter().zip(&placed) {
        writer.reserve_symbol_index(Some(section));
        entries.push(Sym {
            name: Some(writer.add_string(symbol.name.as_bytes())),
            section: Some(section),
            st_info: elf::STB_GLOBAL << 4 | symbol.kind,
            st_other: elf::STV_DEFAULT,
            st_shndx: 0,
            st_value: symbol.value,
            st_size: symbol.size,
        });
    }
    writer.reserve_symtab_section_index();
    writer.reserve_symtab();
    writer.reserve_strtab_section_index();
    writer.reserve_strtab();
    writer.reserve_shstrtab_section_index();
    writer.reserve_shstrtab();
    writer.reserve_section_headers();

    writer.write_file_header(&FileHeader {
        os_abi: elf::ELFOSABI_NONE,
        abi_version: 0,
        e_type: elf::ET_REL,
        e_machine: platform.elf_machine,
        e_entry: 0,
        e_flags: platform.elf_flags,
    })?;
    for section in sections {
        writer.write_align(FILE_ALIGN);
        writer.write(&section.bytes);
    }
    writer.write_null_symbol();
    entries.iter().for_each(|entry| writer.write_symbol(entry));
    writer.write_strtab();
    writer.write_shstrtab();
    writer.write_null_section_header();
    for (section, &(name, _, offset)) in sections.iter().zip(&placed) {
        writer.write_section_header(&SectionHeader {
            name: Some(name),
            sh_type: section.kind,
            sh_flags: section.flags.into(),
            sh_addr: 0,
            sh_offset: offset as u64,
            sh_size: section.bytes.len() as u64,
            sh_link: 0,
            sh_info: 0,
            sh_addralign: section.align.into(),
            sh_entsize: 0,
        });
    }
    writer.write_symtab_section_header(1);
    writer.write_strtab_section_header();
    writer.write_shstrtab_section_header();
    Ok(file)
}
