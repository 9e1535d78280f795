//! Copies stencils and fills their register and number fields.

use crate::index::{FIELD_BITS, NUMBER_SHIFT, Piece, Referent, Relocation, Stencil, span};
use crate::link::{Linked, link};
use crate::{Archive, Call, Error, Operands, RegSet, StencilId};

/// A place in the code that branches go to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label(u32);

/// Stitches an archive's stencils into one function.
#[derive(Debug)]
pub struct Assembler<'a> {
    archive: &'a Archive,
    templates: &'a [u8],
    code: Vec<u8>,
    labels: Vec<Option<u32>>,
    /// Branches, each with its label, at their offsets in `code`.
    branches: Vec<(Relocation, Label)>,
    /// Every other relocation, at its offset in `code`.
    relocations: Vec<Relocation>,
    deepest_call: u32,
    saved_bytes: u32,
}

/// What a stencil's open relocation stands for.
#[derive(Clone, Copy)]
enum Exit<'a> {
    None,
    Branch(Label),
    Call(&'a Call),
}

impl<'a> Assembler<'a> {
    /// Starts with no code.
    pub fn new(archive: &'a Archive) -> Assembler<'a> {
        Assembler {
            archive,
            templates: archive.code(),
            code: Vec::with_capacity(1024),
            labels: Vec::new(),
            branches: Vec::new(),
            relocations: Vec::new(),
            deepest_call: 0,
            saved_bytes: 0,
        }
    }

    /// Makes room for this many more bytes of code.
    pub fn reserve(&mut self, bytes: usize) {
        self.code.reserve(bytes);
    }

    /// How many bytes have been emitted. They keep their offsets in the finished code.
    #[inline]
    pub fn position(&self) -> u32 {
        self.code.len() as u32
    }

    /// Appends a stencil that neither branches nor calls. Operands that it has no field for are ignored.
    #[inline]
    pub fn emit(&mut self, stencil: StencilId, operands: &Operands) -> Result<(), Error> {
        self.append(stencil, operands, Exit::None)
    }

    /// Appends a stencil that may branch to `label`.
    pub fn branch(&mut self, stencil: StencilId, operands: &Operands, label: Label) -> Result<(), Error> {
        self.append(stencil, operands, Exit::Branch(label))
    }

    /// Appends a call. The routine is linked in once, however often it is called.
    pub fn call(&mut self, call: &Call) -> Result<(), Error> {
        self.append(call.stencil, &Operands::default(), Exit::Call(call))
    }

    /// Counts the stack that the save at this position in [`Machine::saves`](crate::Machine::saves) takes.
    pub fn count_save(&mut self, position: u8) {
        self.saved_bytes +=
            self.archive.machine().saves.get(usize::from(position)).map_or(0, |save| save.stack_bytes);
    }

    /// A new label, to be bound before [`Assembler::finish`].
    pub fn label(&mut self) -> Label {
        self.labels.push(None);
        Label(self.labels.len() as u32 - 1)
    }

    /// Puts `label` at the current position.
    ///
    /// # Panics
    /// If another assembler made the label.
    pub fn bind(&mut self, label: Label) {
        self.labels[label.0 as usize] = Some(self.position());
    }

    /// Appends the routines and tables that the code reaches, then `constants`, and patches every reference.
    pub fn finish(mut self, constants: &[u8]) -> Result<Linked, Error> {
        for (branch, label) in self.branches {
            let position = self.labels.get(label.0 as usize).copied().flatten().ok_or(Error::UnboundLabel)?;
            self.relocations
                .push(Relocation { addend: branch.addend.wrapping_add(position as i32), ..branch });
        }
        let stack_bytes =
            (self.archive.index.facts.enter_stack + self.saved_bytes).saturating_add(self.deepest_call);
        link(self.archive, self.code, self.relocations, constants, stack_bytes)
    }

    #[inline(always)]
    fn append(&mut self, id: StencilId, operands: &Operands, exit: Exit) -> Result<(), Error> {
        let stencil = self.archive.index.stencils.get(id.0 as usize);
        let selected = stencil.and_then(|stencil| select(self.archive, stencil, operands));
        let Some((piece, word)) = selected else { return Err(self.refuse(id, format_args!("{operands:?}"))) };

        let start = self.code.len();
        let (template, runs) = piece.split(self.templates);
        let end = start + template.len();
        // Runs work on whole words, so the copy runs past the end. Most templates are patched in two registers, which
        // spares them a call to memcpy, and each run a wait for the store of the one before.
        match self.templates[piece.start as usize..].first_chunk::<16>() {
            Some(&chunk) if template.len() <= 16 => {
                let (low, high) = runs.fold((0, 0), |(low, high), run| {
                    let (change, in_high) = (run.apply(word), u64::from(run.word & 1).wrapping_neg());
                    (low ^ change & !in_high, high ^ change & in_high)
                });
                let patched = u128::from_le_bytes(chunk) ^ (u128::from(high) << 64 | u128::from(low));
                self.code.extend_from_slice(&patched.to_le_bytes());
            }
            _ => {
                self.code.extend_from_slice(template);
                self.code.extend_from_slice(&[0; 8]);
                let words = self.code[start..].as_chunks_mut::<8>().0;
                for run in runs {
                    let bytes = &mut words[usize::from(run.word)];
                    *bytes = (u64::from_le_bytes(*bytes) ^ run.apply(word)).to_le_bytes();
                }
            }
        }
        self.code.truncate(end);

        if piece.relocations.is_empty() && matches!(exit, Exit::None) {
            return Ok(());
        }
        self.record(id, piece, start as u32, exit)
    }

    #[inline(never)]
    fn record(&mut self, id: StencilId, piece: &Piece, start: u32, mut exit: Exit) -> Result<(), Error> {
        let index = &self.archive.index;
        for relocation in &index.relocations[span(&piece.relocations)] {
            let mut placed = Relocation { offset: start.wrapping_add(relocation.offset), ..*relocation };
            match (relocation.referent, exit) {
                (Referent::Label, Exit::Branch(label)) => {
                    self.branches.push((placed, label));
                    exit = Exit::None;
                }
                (Referent::Callee, Exit::Call(call)) => {
                    let routine = index.routines.get(call.routine.0 as usize);
                    let routine = routine.ok_or_else(|| self.refuse(id, "an unknown routine"))?;
                    self.deepest_call = self.deepest_call.max(routine.stack);
                    placed.referent = Referent::Section(routine.section);
                    placed.addend = placed.addend.wrapping_add(routine.offset as i32);
                    self.relocations.push(placed);
                    exit = Exit::None;
                }
                (Referent::Label | Referent::Callee, _) => {
                    return Err(self.refuse(id, "a missing destination"));
                }
                _ => self.relocations.push(placed),
            }
        }
        if matches!(exit, Exit::None) { Ok(()) } else { Err(self.refuse(id, "a label or routine")) }
    }

    #[cold]
    fn refuse(&self, stencil: StencilId, what: impl std::fmt::Display) -> Error {
        Error::Operand { stencil: self.archive.stencil_name(stencil).to_owned(), what: what.to_string() }
    }
}

impl Archive {
    /// The registers that a stencil reads with these operands, and those that it writes.
    #[inline]
    pub fn reads_and_writes(&self, stencil: StencilId, operands: &Operands) -> (RegSet, RegSet) {
        let holes = &self.index.stencils[stencil.0 as usize].holes;
        let [a, b, c] = operands.inputs;
        let fields = [operands.result, a, b, c, operands.base];
        let named = |field: usize| RegSet(u64::from(holes.registers[field].0 != 0) << fields[field].0);
        let tied = if holes.tied.is_some() { named(0) } else { RegSet::default() };
        ((1..fields.len()).map(named).fold(tied, RegSet::or), named(0))
    }
}

/// The piece for these operands and the word that its runs read, if every field takes its operand.
#[inline(always)]
pub(crate) fn select<'a>(
    archive: &'a Archive,
    stencil: &Stencil,
    operands: &Operands,
) -> Option<(&'a Piece, u64)> {
    let holes = &stencil.holes;
    let [a, b, c] = operands.inputs;
    let result = holes.tied.map_or(operands.result, |input| operands.inputs[usize::from(input)]);
    let (mut piece, mut word) = (0, 0);
    for (field, reg) in [result, a, b, c, operands.base].into_iter().enumerate() {
        let register = &archive.registers[usize::from(reg.0 & 63)];
        let taken = holes.registers[field].0;
        if taken == 0 {
            continue;
        }
        if reg.0 >= 64 || taken >> reg.0 & 1 == 0 {
            return None;
        }
        piece += usize::from(register.banks[field]) * usize::from(holes.strides[field]);
        word |= u64::from(register.number) << (field * FIELD_BITS);
    }
    if let Some(reach) = holes.reach {
        if !reach.holds(operands.number.into()) {
            return None;
        }
        piece += usize::from(!holes.short.holds(operands.number.into()));
        word |= u64::from(operands.number) << NUMBER_SHIFT;
    }
    Some((archive.index.pieces[span(&stencil.pieces)].get(piece)?, word))
}
