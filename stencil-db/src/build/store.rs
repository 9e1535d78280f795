//! Collects stencils and sections into the tables of the index, each distinct one once.

use std::collections::HashMap;
use std::ops::Range;

use super::derive::Derived;
use super::elf::Constant;
use super::fit::Code;
use crate::StencilId;
use crate::index::{Piece, Referent, Relocation, Section, Stencil};

#[derive(Default)]
pub(super) struct Store {
    pub code: Vec<u8>,
    pub stencils: Vec<Stencil>,
    pub pieces: Vec<Piece>,
    pub sections: Vec<Section>,
    pub relocations: Vec<Relocation>,
    known_pieces: HashMap<Vec<Code>, Range<u32>>,
    known_constants: HashMap<Constant, u32>,
}

fn append<T>(table: &mut Vec<T>, items: impl IntoIterator<Item = T>) -> Range<u32> {
    let start = table.len() as u32;
    table.extend(items);
    start..table.len() as u32
}

impl Store {
    pub fn add_stencil(&mut self, name: String, Derived { holes, pieces }: Derived) -> StencilId {
        if !self.known_pieces.contains_key(&pieces) {
            let added: Vec<Piece> = pieces.iter().map(|code| self.piece(code)).collect();
            self.known_pieces.insert(pieces.clone(), append(&mut self.pieces, added));
        }
        self.stencils.push(Stencil { name, holes, pieces: self.known_pieces[&pieces].clone() });
        StencilId(self.stencils.len() as u32 - 1)
    }

    fn piece(&mut self, code: &Code) -> Piece {
        let mut relocations = Vec::new();
        for Relocation { offset, encoding, referent, addend } in code.relocations.iter().cloned() {
            let referent = match referent {
                Referent::Section(constant) => Referent::Section(self.add_constant(&constant)),
                Referent::Start => Referent::Start,
                Referent::Constants => Referent::Constants,
                Referent::Label => Referent::Label,
                Referent::Callee => Referent::Callee,
            };
            relocations.push(Relocation { offset, encoding, referent, addend });
        }
        let runs = code.runs.iter().flat_map(|run| [run.word, run.to, run.from, run.bits]);
        Piece {
            start: append(&mut self.code, code.bytes.iter().copied().chain(runs)).start,
            bytes: code.bytes.len() as u16,
            runs: code.runs.len() as u16,
            relocations: append(&mut self.relocations, relocations),
        }
    }

    pub fn add_section(&mut self, name: String, is_code: bool, alignment: u32, bytes: &[u8]) -> u32 {
        let bytes = append(&mut self.code, bytes.iter().copied());
        self.sections.push(Section { name, is_code, alignment, bytes, relocations: 0..0 });
        self.sections.len() as u32 - 1
    }

    pub fn set_relocations(&mut self, section: u32, relocations: Vec<Relocation>) {
        self.sections[section as usize].relocations = append(&mut self.relocations, relocations);
    }

    pub fn add_constant(&mut self, constant: &Constant) -> u32 {
        if !self.known_constants.contains_key(constant) {
            let section = self.add_section("constant".to_owned(), false, constant.alignment, &constant.bytes);
            self.known_constants.insert(constant.clone(), section);
        }
        self.known_constants[constant]
    }
}
