//! Spill slots, loads and stores, and addresses past an offset field's reach.

use roneo_ir::kernel::Value;
use roneo_stencil_db::{Class, Kind, Operands, Primitive, Reach, Reg, RegSet};

use super::Allocator;
use crate::Error;
use crate::machine_code::{MachineInst, NO_SOURCE};
use crate::plan::{Access, Remat, Var};
use crate::stencils::RangedStencil;

/// The spill area: slots of 4 to 64 bytes, each aligned to its size.
pub(super) struct SpillSlots {
    start: u32,
    end: u64,
    free: [Vec<u32>; 5],
}

impl SpillSlots {
    pub fn new(start: u32) -> SpillSlots {
        SpillSlots { start, end: start.into(), free: Default::default() }
    }

    pub fn end(&self) -> u64 {
        self.end
    }

    fn list(&mut self, bytes: u32) -> &mut Vec<u32> {
        &mut self.free[bytes.max(4).trailing_zeros() as usize - 2]
    }

    fn claim(&mut self, bytes: u32) -> u32 {
        self.list(bytes).pop().unwrap_or_else(|| {
            let size = u64::from(bytes.max(4));
            // The padding is given out as the largest slots that it holds.
            while !self.end.is_multiple_of(size) {
                let (start, piece) = (self.end as u32, 1 << self.end.trailing_zeros());
                self.list(piece).push(start);
                self.end += u64::from(piece);
            }
            self.end += size;
            (self.end - size) as u32
        })
    }
}

/// An idle register that holds an address in the frame or the constants.
#[derive(Clone, Copy)]
pub(super) struct AddressWindow {
    pub reg: Reg,
    at: Access,
    /// How many steps there were once it was made.
    pub since: usize,
}

impl Allocator<'_> {
    fn bytes(&self, var: Var) -> u32 {
        self.stencils.machine.bytes(self.variable(var).kind)
    }

    pub(super) fn claim_slot(&mut self, var: Var) -> Access {
        let offset = self.slots.claim(self.bytes(var));
        self.state_mut(var).slot = Some(offset);
        Access { base: Var::FRAME, offset }
    }

    #[inline]
    pub(super) fn free_slot(&mut self, var: Var) {
        if let Some(slot) = self.state_mut(var).slot.take() {
            let bytes = self.bytes(var);
            self.slots.list(bytes).push(slot);
        }
    }

    /// Where the variable's own bytes are, if in memory.
    #[inline]
    pub(super) fn address_of(&self, var: Var) -> Option<Access> {
        match self.variable(var).remat {
            Remat::Memory(access) => Some(access),
            _ => self.state(var).slot.map(|offset| Access { base: Var::FRAME, offset }),
        }
    }

    /// Makes sure that a variable survives the loss of its register.
    pub(super) fn save(&mut self, var: Var) -> Result<(), Error> {
        if let Some(reg) = self.state(var).reg.filter(|_| !self.is_in_memory(var)) {
            let slot = self.claim_slot(var);
            self.store_register(reg, self.variable(var).kind, slot, NO_SOURCE, 0)?;
        }
        Ok(())
    }

    /// Puts a variable that has no register into `reg`.
    pub(super) fn fetch(&mut self, var: Var, reg: Reg) -> Result<(), Error> {
        let variable = *self.variable(var);
        match (variable.remat, self.address_of(var)) {
            (_, Some(access)) => {
                self.load(self.stencils.load(variable.kind)?, reg, access, variable.value, 0)
            }
            (Remat::Broadcast(access), _) => self.load(
                self.stencils.primitive(Primitive::Broadcast(variable.kind))?,
                reg,
                access,
                variable.value,
                0,
            ),
            (Remat::Number(number), _) => {
                self.number(reg, number, variable.value);
                Ok(())
            }
            _ => Err(Error::Undefined { value: variable.value.0 }),
        }
    }

    pub(super) fn load(
        &mut self,
        stencil: RangedStencil,
        result: Reg,
        from: Access,
        source: Value,
        part: u8,
    ) -> Result<(), Error> {
        let (base, number) = self.reach(from, stencil.reach)?;
        let operands = Operands { result, base, number, ..Operands::default() };
        self.note_slot(from);
        self.steps.push(MachineInst::Run { stencil: stencil.id, operands, source, part });
        Ok(())
    }

    /// Takes the address of the next step.
    #[inline]
    fn note_slot(&mut self, access: Access) {
        if self.stencils.avoids_stalls() && access.base == Var::FRAME && access.offset >= self.slots.start {
            self.slot_accesses.push((self.steps.len(), access.offset));
        }
    }

    fn store_register(
        &mut self,
        reg: Reg,
        kind: Kind,
        to: Access,
        source: Value,
        part: u8,
    ) -> Result<(), Error> {
        let stencil = self.stencils.store(kind)?;
        let (base, number) = self.reach(to, stencil.reach)?;
        let operands = Operands { inputs: [reg; 3], base, number, ..Operands::default() };
        self.note_slot(to);
        self.steps.push(MachineInst::Run { stencil: stencil.id, operands, source, part });
        Ok(())
    }

    /// Writes a variable, as `kind`, to memory.
    pub(super) fn store(&mut self, var: Var, kind: Kind, to: Access, source: Value) -> Result<(), Error> {
        let variable = *self.variable(var);
        match self.address_of(var) {
            Some(from) if variable.class == Class::Memory => {
                self.copy_words(kind, (from, variable.value), (to, source))
            }
            _ => {
                let reg = self.in_register(var)?;
                self.store_register(reg, kind, to, source, 0)
            }
        }
    }

    /// Copies a value that fits no register. Each end comes with the instruction that it serves.
    pub(super) fn copy_words(
        &mut self,
        kind: Kind,
        from: (Access, Value),
        to: (Access, Value),
    ) -> Result<(), Error> {
        let machine = self.stencils.machine;
        let (load, carrier) = (self.stencils.load(kind)?, self.take(Class::Int, RegSet::default())?);
        for part in (0..machine.bytes(kind)).step_by(machine.bytes(machine.unit(kind)) as usize) {
            let word = |access: Access| Access { offset: access.offset + part, ..access };
            self.load(load, carrier, word(from.0), from.1, part as u8)?;
            self.store_register(carrier, kind, word(to.0), to.1, part as u8)?;
        }
        Ok(())
    }

    /// Puts the address of a variable that fits no register into `reg`.
    pub(super) fn point_at(&mut self, var: Var, reg: Reg) -> Result<(), Error> {
        let access = self.address_of(var).ok_or(Error::Undefined { value: self.variable(var).value.0 })?;
        let base = self.in_register(access.base)?;
        self.add_offset(reg, base, access.offset);
        Ok(())
    }

    /// A register and an offset within `reach` for an address. Its base must be pinned or have a register.
    #[inline]
    pub(super) fn reach(&mut self, access: Access, reach: Reach) -> Result<(Reg, u32), Error> {
        let base = self.in_register(access.base)?;
        if reach.holds(access.offset.into()) {
            return Ok((base, access.offset));
        }
        self.window(access, base, reach)
    }

    fn window(&mut self, access: Access, base: Reg, reach: Reach) -> Result<(Reg, u32), Error> {
        let distance = |window: &AddressWindow| i64::from(access.offset) - i64::from(window.at.offset);
        if let Some(found) =
            self.windows.iter().position(|w| w.at.base == access.base && reach.holds(distance(w)))
        {
            let window = self.windows.remove(found);
            self.windows.push(window);
            self.blocks
                .iter_mut()
                .filter(|block| window.since <= block.start)
                .for_each(|block| block.inherited = Some(window));
            return Ok((window.reg, distance(&window) as u32));
        }
        let spare = self.int.and(self.free).except(self.pinned);
        let unused = self.windows.iter().fold(spare, |unused, window| unused.without(window.reg));
        let oldest = self.windows.iter().map(|window| window.reg).find(|&reg| spare.has(reg));
        // The first spill slots get the register that outlasts blocks. Others take it only if it is idle or the last.
        let span = 1 << (reach.max + reach.step.max(1)).ilog2();
        let start =
            if access.base == Var::FRAME && access.offset >= self.slots.start { self.slots.start } else { 0 };
        let is_far_idle = self.windows.iter().all(|window| Some(window.reg) != self.far);
        let far = self.far.filter(|_| is_far_idle || (start > 0 && access.offset - start < span));
        let reg = match far.or(unused.iter().last()).or(oldest).or(self.far) {
            Some(reg) => reg,
            None => self.take(Class::Int, RegSet::default())?,
        };
        // Starting at a round offset lets the window serve the neighbours on both sides.
        let rest = ((access.offset - start) % span) & !reach.step.saturating_sub(1);
        let at = Access { offset: access.offset - rest, ..access };
        self.add_offset(reg, base, at.offset);
        self.windows.retain(|window| window.reg != reg);
        if !access.base.is_allocated() && !self.pinned.has(reg) {
            self.windows.push(AddressWindow { reg, at, since: self.steps.len() });
        }
        Ok((reg, rest))
    }

    /// Brings the first spill slots into reach.
    pub(super) fn open_slot_window(&mut self) -> Result<(), Error> {
        let reach = self.stencils.load(self.stencils.machine.word())?.reach;
        if self.far.is_some() && self.slots.start > reach.max {
            self.reach(Access { base: Var::FRAME, offset: self.slots.start }, reach)?;
        }
        Ok(())
    }

    /// Makes the register for far addresses hold this window again.
    pub(super) fn restore_window(&mut self, window: AddressWindow) -> Result<(), Error> {
        if !self.windows.iter().any(|known| (known.reg, known.at) == (window.reg, window.at)) {
            let base = self.in_register(window.at.base)?;
            self.add_offset(window.reg, base, window.at.offset);
            self.windows.retain(|known| known.reg != window.reg);
            self.windows.push(AddressWindow { since: self.steps.len(), ..window });
        }
        Ok(())
    }

    /// `result = base + bytes`, for two different registers.
    pub(super) fn add_offset(&mut self, result: Reg, base: Reg, bytes: u32) {
        let address = self.stencils.address;
        if address.reach.holds(bytes.into()) {
            self.run(address.id, Operands { result, base, number: bytes, ..Operands::default() }, NO_SOURCE);
        } else {
            self.number(result, bytes, NO_SOURCE);
            self.run_tied(self.stencils.add_base, result, base, 0);
        }
    }

    /// Moves the pointer in a pinned register.
    pub(super) fn bump(&mut self, reg: Reg, bytes: i64) -> Result<(), Error> {
        let (stencils, size) = (self.stencils, bytes.unsigned_abs() as u32);
        let (short, long) = if bytes < 0 {
            (stencils.retreat, stencils.subtract)
        } else {
            (stencils.advance, stencils.add_base)
        };
        if short.reach.holds(size.into()) {
            self.run_tied(short.id, reg, reg, size);
        } else {
            let spare = self.take(Class::Int, RegSet::default())?;
            self.number(spare, size, NO_SOURCE);
            self.run_tied(long, reg, spare, 0);
        }
        Ok(())
    }

    /// Puts a number into a register: its high bits at once, then a byte at a time.
    fn number(&mut self, result: Reg, number: u32, source: Value) {
        let immediate = self.stencils.immediate;
        let bytes = (0..3).find(|bytes| immediate.reach.holds((number >> (8 * bytes)).into())).unwrap_or(3);
        self.run(
            immediate.id,
            Operands { result, number: number >> (8 * bytes), ..Operands::default() },
            source,
        );
        for byte in (0..bytes).rev() {
            self.run_tied(self.stencils.append, result, result, number >> (8 * byte) & 0xff);
        }
    }
}
