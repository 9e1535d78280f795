//! The ELF object of an export. An image needs no patching, so the object has no relocations.

use std::borrow::Cow;

use object::Endianness;
use object::elf::{self, SHF_ALLOC, SHF_EXECINSTR, SHT_PROGBITS};
use object::write::elf::{FileHeader, SectionHeader, Sym, Writer};

use super::names::Names;
use super::{attributes, initial, mapping};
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

/// Positions among the sections.
const TEXT: usize = 0;
const VALUES: usize = 1;

struct Symbol {
    name: String,
    binding: u8,
    kind: u8,
    section: usize,
    value: u64,
    size: usize,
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
    let local = |(offset, name): (usize, &str)| Symbol {
        name: name.to_owned(),
        binding: elf::STB_LOCAL,
        kind: elf::STT_NOTYPE,
        section: TEXT,
        value: offset as u64,
        size: 0,
    };
    let mut symbols: Vec<Symbol> = mapping::symbols(image).into_iter().map(local).collect();
    for (suffix, kind, section, value, size) in [
        ("step", elf::STT_FUNC, TEXT, image.platform.thumb.into(), image.code_bytes as usize),
        ("initial", elf::STT_OBJECT, VALUES, 0, initial(image).len()),
    ] {
        // With no size, the second name stays out of listings and is not counted twice.
        let both = [(names.symbol(suffix), size), (names.stamped(suffix), 0)];
        symbols.extend(both.map(|(name, size)| Symbol {
            name,
            binding: elf::STB_GLOBAL,
            kind,
            section,
            value,
            size,
        }));
    }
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
    for symbol in symbols {
        let (_, section, _) = placed[symbol.section];
        writer.reserve_symbol_index(Some(section));
        entries.push(Sym {
            name: Some(writer.add_string(symbol.name.as_bytes())),
            section: Some(section),
            st_info: symbol.binding << 4 | symbol.kind,
            st_other: elf::STV_DEFAULT,
            st_shndx: 0,
            st_value: symbol.value,
            st_size: symbol.size as u64,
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
    let locals = symbols.partition_point(|symbol| symbol.binding == elf::STB_LOCAL);
    writer.write_symtab_section_header(1 + locals as u32);
    writer.write_strtab_section_header();
    writer.write_shstrtab_section_header();
    Ok(file)
}
