//! Relocation encodings: how an address is written into an instruction.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The span that page-relative addressing rounds to.
pub const PAGE: u32 = 4096;

/// An instruction set's file in `isa/`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Isa {
    /// The version of the file format.
    pub version: u32,
    /// For each architecture that uses the instruction set, the CPU features that loaders know.
    pub features: BTreeMap<String, Vec<String>>,
    /// The ELF numbers of relocations that write an absolute address, by name.
    #[serde(default)]
    pub absolute: BTreeMap<String, u32>,
    /// The position-independent relocations, by name.
    pub relocations: BTreeMap<String, Encoding>,
}

/// What a relocation computes from its destination (symbol plus addend) and its own place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Value {
    /// The distance from the place.
    Relative,
    /// The distance from the start of the place's page.
    Page,
    /// The destination's offset in its page.
    InPage,
    /// The distance from the start of the image, which stands in for the global offset table.
    FromStart,
    /// The distance from the place to the start of the image, plus the addend.
    ToStart,
    /// The value of the relocation at the destination, whose low bits this one writes.
    Paired,
}

/// Consecutive bits of a value, and where they go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Field {
    /// The lowest bit of the value.
    pub from: u8,
    /// How many bits.
    pub bits: u8,
    /// The lowest bit of the little-endian instruction.
    pub to: u8,
    /// Whether to round to nearest, because the bits below are added back as a signed number.
    #[serde(default)]
    pub round: bool,
}

/// One relocation type.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Encoding {
    /// The ELF type.
    pub number: u32,
    /// What is written.
    pub value: Value,
    /// The value's width as a signed number; 0 if only its low bits are wanted.
    #[serde(default)]
    pub range: u8,
    /// How many low bits of the value must be zero.
    #[serde(default)]
    pub zeros: u8,
    /// Instruction bits that are inverted unless the value is negative.
    #[serde(default)]
    pub flip: u64,
    /// Where the value's bits go.
    pub fields: Vec<Field>,
}

/// Why a value cannot be written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum PatchError {
    #[error("it spans {value} bytes, and the instruction reaches {reach}")]
    Range { value: i64, reach: i64 },
    #[error("{value} is not a multiple of {multiple}")]
    Alignment { value: i64, multiple: i64 },
    #[error("it lies past the end of the code")]
    Bounds,
}

impl Field {
    fn mask(self) -> u64 {
        (1 << self.bits) - 1
    }

    fn half(self) -> i64 {
        if self.round { 1 << (self.from - 1) } else { 0 }
    }
}

impl Encoding {
    /// Whether the numbers are ones that [`Encoding::patch`] can work with.
    pub fn is_sound(&self) -> bool {
        let fits = |f: &Field| {
            (1..=32).contains(&f.bits) && f.from <= 32 && f.to <= 64 - f.bits && (f.from > 0 || !f.round)
        };
        self.range < 63 && self.zeros < 8 && !self.fields.is_empty() && self.fields.iter().all(fits)
    }

    /// How many bytes are patched.
    pub fn bytes(&self) -> usize {
        self.fields.iter().map(|field| usize::from(field.to + field.bits).div_ceil(8)).max().unwrap_or(0)
    }

    /// What the image's address must be a multiple of for the patch to hold.
    pub fn load_alignment(&self) -> u32 {
        if matches!(self.value, Value::Page | Value::InPage) { PAGE } else { 1 }
    }

    /// Whether the instruction should be kept away from `place`. A Cortex-A53 may take the wrong page from an
    /// `adrp` in the last two words of a page (erratum 843419), and other CPUs lose nothing by the same care.
    pub fn is_unreliable_at(&self, place: u32) -> bool {
        self.value == Value::Page && place % PAGE >= PAGE - 8
    }

    /// Makes the instruction at `place` in `image` refer to the offset `destination`.
    pub fn patch(&self, image: &mut [u8], place: usize, destination: i64) -> Result<(), PatchError> {
        let value = match self.value {
            Value::Relative | Value::ToStart | Value::Paired => destination - place as i64,
            Value::Page => destination - (place as i64 & -i64::from(PAGE)),
            Value::InPage => destination & i64::from(PAGE - 1),
            Value::FromStart => destination,
        };
        if self.range > 0 {
            let reach = 1 << (self.range - 1);
            let half = self.fields.iter().map(|field| field.half()).max().unwrap_or(0);
            if !(-reach..reach).contains(&(value + half)) {
                return Err(PatchError::Range { value, reach });
            }
        }
        let multiple = 1 << self.zeros;
        if value % multiple != 0 {
            return Err(PatchError::Alignment { value, multiple });
        }
        self.write(image, place, value)
    }

    /// Zeroes the value in the instruction at `place`, where assemblers leave different things.
    pub fn clear(&self, code: &mut [u8], place: usize) -> Result<(), PatchError> {
        self.write(code, place, 0)
    }

    fn write(&self, image: &mut [u8], place: usize, value: i64) -> Result<(), PatchError> {
        let mut word = self.read(image, place)?;
        for field in &self.fields {
            let bits = ((value + field.half()) >> field.from) as u64 & field.mask();
            word = word & !(field.mask() << field.to) | bits << field.to;
        }
        if value >= 0 {
            word ^= self.flip;
        }
        let bytes = self.bytes();
        image[place..place + bytes].copy_from_slice(&word.to_le_bytes()[..bytes]);
        Ok(())
    }

    /// The addend that an object without explicit addends keeps in the instruction at `place`.
    pub fn implicit_addend(&self, code: &[u8], place: usize) -> Result<i64, PatchError> {
        let word = self.read(code, place)?;
        let width = self.fields.iter().map(|field| field.from + field.bits).max().unwrap_or(64);
        let decode = |word: u64| {
            let bits = self.fields.iter().fold(0, |bits, f| bits | (word >> f.to & f.mask()) << f.from);
            (bits as i64) << (64 - width) >> (64 - width)
        };
        Ok(if decode(word) < 0 { decode(word) } else { decode(word ^ self.flip) })
    }

    fn read(&self, code: &[u8], place: usize) -> Result<u64, PatchError> {
        let bytes = code.get(place..place + self.bytes()).ok_or(PatchError::Bounds)?;
        Ok(bytes.iter().rev().fold(0, |word, byte| word << 8 | u64::from(*byte)))
    }
}
