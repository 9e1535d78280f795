//! The ELF object of an export. An image needs no patching, so the object has no relocations.

use object::Endianness;
use object::elf::{self, SHF_ALLOC, SHF_EXECINSTR, SHT_PROGBITS};
use object::write::elf::{FileHeader, SectionHeader, Sym, Writer};

use super::attributes::attributes;
use super::initial;
use super::names::Names;
use crate::{Error, Image};

struct Section<'a> {
    name: String,
    kind: u32,
    flags: u32,
    align: u32,
    bytes: &'a [u8],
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
    let plain = |name: String, flags, align, bytes| Section { name, kind: SHT_PROGBITS, flags, align, bytes };
    let attributes = attributes(&image.platform)?;
    // Constants share the code's section, which keeps them at the distance that the code assumes.
    let mut sections = vec![
        plain(format!(".text.{step}"), SHF_ALLOC | SHF_EXECINSTR, image.load_align, &image.text[..]),
        plain(format!(".rodata.{values}"), SHF_ALLOC, 1, initial(image)),
    ];
    if let Some(attributes) = &attributes {
        sections.push(Section {
            kind: attributes.kind,
            ..plain(attributes.name.into(), 0, 1, &attributes.bytes)
        });
    }
    // GNU ld warns when only some objects have this note.
    if !attributes.as_ref().is_some_and(|attributes| attributes.is_bare) {
        sections.push(plain(".note.GNU-stack".into(), 0, 1, &[]));
    }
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
        placed.push((name, index, writer.reserve(section.bytes.len(), 1)));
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
    sections.iter().for_each(|section| writer.write(section.bytes));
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
