//! A program's file: an image alone, or an image with its graph. `docs/formats.md` describes both.

use super::{Image, require};
use crate::Error;

const MAGIC: &[u8; 8] = b"RONEOPRG";
const VERSION: u32 = 1;
const HEADER_BYTES: usize = 32;
/// The checksum covers all that follows it.
const CHECKSUM: std::ops::Range<usize> = 12..16;

/// What a program's file holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProgramFile {
    /// The machine code.
    pub image: Image,
    /// What it was compiled from. Without it, the file is a plain image.
    pub graph: Option<StoredGraph>,
}

/// A graph, which only the compiler can read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredGraph {
    /// Its stored form.
    pub bytes: Vec<u8>,
    /// Whether it was compiled in fast math.
    pub fast_math: bool,
}

impl From<Image> for ProgramFile {
    fn from(image: Image) -> ProgramFile {
        ProgramFile { image, graph: None }
    }
}

impl ProgramFile {
    /// The file. Equal programs give equal bytes.
    pub fn to_bytes(&self) -> Vec<u8> {
        let image = self.image.to_bytes();
        let Some(graph) = &self.graph else { return image };
        let length = HEADER_BYTES + image.len() + graph.bytes.len();
        let mut file = Vec::with_capacity(length);
        file.extend(MAGIC);
        file.extend([VERSION, 0].into_iter().flat_map(u32::to_le_bytes));
        file.extend((length as u64).to_le_bytes());
        file.extend([graph.fast_math.into(), image.len() as u32].into_iter().flat_map(u32::to_le_bytes));
        file.extend(image);
        file.extend(&graph.bytes);
        let checksum = crc32fast::hash(&file[CHECKSUM.end..]);
        file[CHECKSUM].copy_from_slice(&checksum.to_le_bytes());
        file
    }

    /// Reads either kind of file, refusing one that was cut or changed.
    pub fn from_bytes(file: &[u8]) -> Result<ProgramFile, Error> {
        if !file.starts_with(MAGIC) {
            return Image::from_bytes(file).map(ProgramFile::from);
        }
        let cut = |expected| Error::Length { expected, found: file.len() };
        let (header, body) = file.split_first_chunk::<HEADER_BYTES>().ok_or(cut(HEADER_BYTES))?;
        let [_, _, version, checksum, low, high, math, image_bytes] =
            bytemuck::cast::<_, [u32; 8]>(*header).map(u32::from_le);
        if version != VERSION {
            return Err(Error::Version { found: version, supported: VERSION });
        }
        let length = usize::try_from(u64::from(high) << 32 | u64::from(low)).unwrap_or(usize::MAX);
        if length != file.len() {
            return Err(cut(length));
        }
        if checksum != crc32fast::hash(&file[CHECKSUM.end..]) {
            return Err(Error::Checksum);
        }
        require(math <= 1, "its kind of math is unknown")?;
        require(image_bytes as usize <= body.len(), "a section runs past the end")?;
        let (image, graph) = body.split_at(image_bytes as usize);
        let graph = StoredGraph { bytes: graph.to_vec(), fast_math: math == 1 };
        Ok(ProgramFile { image: Image::from_bytes(image)?, graph: Some(graph) })
    }
}
