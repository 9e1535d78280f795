//! The image file. `docs/formats.md` describes it, and `device/roneo_device.c` reads it too.

use std::sync::Arc;

use roneo_types::DType;

use super::{Contents, Failure, Image, Platform, Port, Role, require};
use crate::Error;

const MAGIC: &[u8; 8] = b"RONEOIMG";
/// The checksum covers all that follows it.
const CHECKSUM: std::ops::Range<usize> = 16..20;
const HEADER_BYTES: usize = 60;
const SECTIONS: usize = 8;
const PORT_HEADER_BYTES: usize = 16;

impl Contents {
    pub(super) fn file_bytes(&self) -> usize {
        let Platform { target, isa, features, archive_hash, elf_attributes, .. } = &*self.platform;
        let cpu = isa.len() + features.iter().map(|feature| 1 + feature.len()).sum::<usize>();
        let ports: usize =
            self.ports.iter().map(|port| PORT_HEADER_BYTES + 4 * port.shape.len() + port.name.len()).sum();
        let platform = cpu + target.len() + archive_hash.len() + elf_attributes.len();
        HEADER_BYTES
            + 4 * SECTIONS
            + self.text.len()
            + self.initial.len()
            + ports
            + platform
            + self.structure.len()
            + self.failure_table().map_or(0, |table| 4 + table.len())
    }

    /// The section that version 2 adds. An image that needs none stays at version 1, which every loader takes.
    fn failure_table(&self) -> Option<Vec<u8>> {
        let mut table = Vec::new();
        for Failure { message, file, line } in &self.failures {
            table.extend(line.to_le_bytes());
            for text in [file, message] {
                table.extend((text.len() as u32).to_le_bytes());
                table.extend(text.as_bytes());
            }
        }
        (!table.is_empty()).then_some(table)
    }
}

impl Image {
    /// The newest version of the file format.
    pub const VERSION: u32 = 2;

    /// The image as a file. Equal images give equal bytes.
    pub fn to_bytes(&self) -> Vec<u8> {
        let (platform, failures) = (&*self.platform, self.failure_table());
        let mut file = Vec::with_capacity(self.file_bytes());
        file.extend(MAGIC);
        let header = [
            1 + u32::from(failures.is_some()),
            self.file_bytes() as u32,
            0,
            self.load_align,
            platform.thumb.into(),
            self.code_bytes,
            self.frame_bytes,
            self.frame_align,
            self.stack_bytes,
            self.initial_offset,
            platform.word_bytes,
            platform.elf_machine.into(),
            platform.elf_flags,
        ];
        file.extend(header.into_iter().flat_map(u32::to_le_bytes));

        let cpu = platform.features.iter().fold(platform.isa.clone(), |words, feature| words + " " + feature);
        let sections: [&[u8]; SECTIONS] = [
            &self.text,
            cpu.as_bytes(),
            &self.initial,
            &self.port_table(),
            platform.target.as_bytes(),
            &platform.archive_hash,
            &platform.elf_attributes,
            &self.structure,
        ];
        for section in sections.into_iter().chain(failures.as_deref()) {
            file.extend((section.len() as u32).to_le_bytes());
            file.extend(section);
        }
        let checksum = crc32fast::hash(&file[CHECKSUM.end..]);
        file[CHECKSUM].copy_from_slice(&checksum.to_le_bytes());
        file
    }

    /// The checksum that a sound image file states.
    pub(crate) fn checksum_of(file: &[u8]) -> u32 {
        u32::from_le(bytemuck::pod_read_unaligned(&file[CHECKSUM]))
    }

    fn port_table(&self) -> Vec<u8> {
        let mut table = Vec::new();
        for port in &self.ports {
            table.extend([port.role as u8, port.dtype as u8, port.borrowed.into(), port.shape.len() as u8]);
            let sizes = [port.offset, self.footprint(port) as u32, port.name.len() as u32];
            table.extend(sizes.iter().chain(&port.shape).flat_map(|word| word.to_le_bytes()));
            table.extend(port.name.as_bytes());
        }
        table
    }

    /// Reads a file that [`Image::to_bytes`] wrote, refusing one that was cut or changed.
    pub fn from_bytes(file: &[u8]) -> Result<Image, Error> {
        let mut reader = Reader(file.strip_prefix(MAGIC).ok_or(Error::NotAnImage)?);
        if file.len() < HEADER_BYTES {
            return Err(Error::Length { expected: HEADER_BYTES, found: file.len() });
        }
        let [version, length, checksum] = reader.words()?;
        if !(1..=Image::VERSION).contains(&version) {
            return Err(Error::Version { found: version, supported: Image::VERSION });
        }
        if length as usize != file.len() {
            return Err(Error::Length { expected: length as usize, found: file.len() });
        }
        if checksum != crc32fast::hash(reader.0) {
            return Err(Error::Checksum);
        }
        Image::new(reader.contents(version)?)
    }
}

struct Reader<'a>(&'a [u8]);

fn malformed(fault: &str) -> Error {
    Error::Malformed(fault.to_owned())
}

fn text(bytes: &[u8]) -> Result<String, Error> {
    String::from_utf8(bytes.to_vec()).map_err(|_| malformed("a name is not UTF-8"))
}

impl<'a> Reader<'a> {
    fn take(&mut self, count: u32) -> Result<&'a [u8], Error> {
        self.0.split_off(..count as usize).ok_or_else(|| malformed("a section runs past the end"))
    }

    fn word(&mut self) -> Result<u32, Error> {
        Ok(u32::from_le(bytemuck::pod_read_unaligned(self.take(4)?)))
    }

    fn words<const N: usize>(&mut self) -> Result<[u32; N], Error> {
        let mut words = [0; N];
        for word in &mut words {
            *word = self.word()?;
        }
        Ok(words)
    }

    fn section(&mut self) -> Result<&'a [u8], Error> {
        let length = self.word()?;
        self.take(length)
    }

    fn contents(mut self, version: u32) -> Result<Contents, Error> {
        let [load_align, thumb, code_bytes, frame_bytes, frame_align, stack_bytes] = self.words()?;
        let [initial_offset, word_bytes, elf_machine, elf_flags] = self.words()?;
        require(thumb <= 1, "the entry is not at the start")?;
        let code_and_constants = self.section()?.to_vec();
        let cpu = text(self.section()?)?;
        let mut cpu = cpu.split(' ').map(str::to_owned);
        let initial = self.section()?.to_vec();
        let mut table = Reader(self.section()?);
        let mut ports = Vec::new();
        while !table.0.is_empty() {
            ports.push(table.port(word_bytes)?);
        }
        let platform = Platform {
            target: text(self.section()?)?,
            isa: cpu.next().unwrap_or_default(),
            features: cpu.collect(),
            word_bytes,
            thumb: thumb == 1,
            archive_hash: self
                .section()?
                .try_into()
                .map_err(|_| malformed("the archive's hash is no SHA-256"))?,
            elf_machine: elf_machine.try_into().map_err(|_| malformed("the ELF machine is unknown"))?,
            elf_flags,
            elf_attributes: self.section()?.to_vec(),
        };
        let structure = self.section()?.to_vec();
        let (mut table, mut failures) = (Reader(if version > 1 { self.section()? } else { &[] }), Vec::new());
        while !table.0.is_empty() {
            let (line, file) = (table.word()?, text(table.section()?)?);
            failures.push(Failure { line, file, message: text(table.section()?)? });
        }
        require(self.0.is_empty(), "bytes follow the last section")?;
        Ok(Contents {
            platform: Arc::new(platform),
            text: code_and_constants,
            code_bytes,
            load_align,
            frame_bytes,
            frame_align,
            stack_bytes,
            ports,
            initial_offset,
            initial,
            structure,
            failures,
        })
    }

    fn port(&mut self, word_bytes: u32) -> Result<Port, Error> {
        let [kind, offset, footprint, name_bytes] = self.words()?;
        let [role, dtype, borrowed, rank] = kind.to_le_bytes().map(usize::from);
        let (Some(&role), Some(&dtype), 0..=1) = (Role::ALL.get(role), DType::ALL.get(dtype), borrowed)
        else {
            return Err(malformed("a port has an unknown role or type"));
        };
        let shape = (0..rank).map(|_| self.word()).collect::<Result<_, _>>()?;
        let port =
            Port { name: text(self.take(name_bytes)?)?, role, dtype, shape, offset, borrowed: borrowed == 1 };
        let expected = if port.borrowed { word_bytes as usize } else { port.bytes() };
        require(footprint as usize == expected, "a port's size does not match its shape")?;
        Ok(port)
    }
}
