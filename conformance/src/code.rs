//! Stitches test programs straight from an archive, with no compiler in between.

use anyhow::{Context, Result};
use roneo_runner::{Contents, Image, Port};
use roneo_stencil_db::{
    Archive, Assembler, Kind, Machine, Operands, Primitive, Reach, Reg, RegSet, StencilId,
};

/// What frames, and the areas in them, are aligned to: enough for any vector.
pub const ALIGN: u32 = 64;

/// A function that is being stitched.
pub struct Code<'a> {
    pub archive: &'a Archive,
    pub machine: &'a Machine,
    pub assembler: Assembler<'a>,
}

/// The stencil of a primitive that every target has, and the numbers that it takes.
pub fn primitive(archive: &Archive, wanted: Primitive) -> Result<(StencilId, Reach)> {
    let found = archive.repertoire().primitives().iter().find(|(primitive, ..)| *primitive == wanted);
    found
        .map(|(_, stencil, reach)| (*stencil, *reach))
        .with_context(|| format!("there is no {wanted:?} stencil"))
}

impl<'a> Code<'a> {
    pub fn enter(archive: &'a Archive) -> Result<Code<'a>> {
        let mut code = Code { archive, machine: archive.machine(), assembler: Assembler::new(archive) };
        code.emit(Primitive::Enter, Reg(0), Reg(0), 0)?;
        for save in code.machine.saves_for(RegSet(u64::MAX)) {
            code.emit(Primitive::Save(save), Reg(0), Reg(0), 0)?;
            code.assembler.count_save(save);
        }
        Ok(code)
    }

    /// Emits a primitive that reads or writes `reg`.
    pub fn emit(&mut self, what: Primitive, reg: Reg, base: Reg, number: u32) -> Result<()> {
        let operands = Operands { result: reg, inputs: [reg; 3], base, number };
        Ok(self.assembler.emit(primitive(self.archive, what)?.0, &operands)?)
    }

    pub fn load(&mut self, kind: Kind, reg: Reg, base: Reg, offset: u32) -> Result<()> {
        self.emit(Primitive::Load(kind), reg, base, offset)
    }

    pub fn store(&mut self, kind: Kind, reg: Reg, base: Reg, offset: u32) -> Result<()> {
        self.emit(Primitive::Store(kind), reg, base, offset)
    }

    pub fn advance(&mut self, reg: Reg, bytes: u32) -> Result<()> {
        if bytes == 0 { Ok(()) } else { self.emit(Primitive::Advance, reg, reg, bytes) }
    }

    /// Sets `reg` to a word, which wraps if it is negative.
    pub fn set(&mut self, reg: Reg, word: i64) -> Result<()> {
        let bytes = word.to_be_bytes();
        let mut bytes = bytes[8 - self.machine.word_bytes as usize..].iter().skip_while(|byte| **byte == 0);
        self.emit(Primitive::Immediate, reg, reg, bytes.next().map_or(0, |byte| (*byte).into()))?;
        bytes.try_for_each(|byte| self.emit(Primitive::Append, reg, reg, (*byte).into()))
    }

    /// Sets `reg` to the frame's address plus `offset`.
    pub fn point(&mut self, reg: Reg, offset: i64) -> Result<()> {
        self.set(reg, offset)?;
        self.emit(Primitive::AddBase, reg, self.machine.frame, 0)
    }

    /// Ends the function. The frame ends with the last port.
    pub fn leave(mut self, constants: &[u8], ports: Vec<Port>) -> Result<Image> {
        for save in self.machine.saves_for(RegSet(u64::MAX)).into_iter().rev() {
            self.emit(Primitive::Restore(save), Reg(0), Reg(0), 0)?;
        }
        self.emit(Primitive::Leave, Reg(0), Reg(0), 0)?;
        let linked = self.assembler.finish(constants)?;
        let end = ports.last().map_or(0, |port| port.offset + port.bytes() as u32);
        Ok(Image::new(Contents {
            platform: self.archive.platform().clone(),
            text: linked.bytes,
            code_bytes: linked.code_bytes,
            load_align: linked.alignment,
            frame_bytes: end.next_multiple_of(ALIGN),
            frame_align: ALIGN,
            stack_bytes: linked.stack_bytes,
            ports,
            ..Contents::default()
        })?)
    }
}
