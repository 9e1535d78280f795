//! Writes the vectorised kernel. A pack is emitted where its first member stood, after all that it needs.

use std::ops::Range;

use roneo_stencil_db::Kind;
use roneo_types::DType;
use rustc_hash::FxHashMap;

use super::ports::Ports;
use super::{Claim, NO_PACK, Packed, Packs};
use crate::backend::stencils::Stencils;
use crate::backend::usage::Usage;
use crate::kernel::{Buffer, BufferId, Instruction, Kernel, Place, Storage, Value};

pub(super) const UNSET: Value = Value(u32::MAX);

pub(super) struct Emitter<'a> {
    pub old: &'a Kernel,
    usage: &'a Usage,
    pub vector_bytes: u32,
    pub ports: &'a Ports,
    pub packs: &'a Packs,
    pub new: Kernel,
    claims: Vec<Claim>,
    /// Each old value as a scalar of the new kernel.
    scalars: Vec<Value>,
    /// Each pack's vector.
    pub vectors: Vec<Value>,
    /// Each pack's copy in memory, from which its lanes are read.
    copies: FxHashMap<u32, BufferId>,
    /// The data movements that this segment has made.
    movements: FxHashMap<(Instruction, Kind), Value>,
    pub gathers: FxHashMap<(&'a [Value], u8), Value>,
    /// The buffer of the first region; the others follow.
    first_region: u32,
    /// The buffer that holds the vectors of constants, and its bytes.
    pub table: (BufferId, Vec<u8>),
    open_loops: Vec<Value>,
    origin: u32,
    /// The packs of values before this are out of scope.
    pub segment_start: u32,
    stack: Vec<Value>,
}

pub(super) fn emit(
    old: &Kernel,
    usage: &Usage,
    stencils: &Stencils,
    ports: &Ports,
    packs: Packs,
    segments: &[Range<u32>],
) -> Packed {
    let mut new = Kernel {
        scalars: old.scalars.clone(),
        strides: old.strides.clone(),
        buffers: old.buffers.clone(),
        fixed_bytes: old.fixed_bytes,
        ..Kernel::default()
    };
    let first_region = new.buffers.len() as u32;
    new.buffers.extend(
        ports
            .regions
            .iter()
            .map(|region| Buffer { storage: Storage::Fixed(region.start), bytes: region.end - region.start }),
    );
    let table = BufferId(new.buffers.len() as u32);
    new.buffers.push(Buffer { storage: Storage::Scratch, bytes: 0 });
    let mut emitter = Emitter {
        old,
        usage,
        vector_bytes: stencils.machine.vector_bytes,
        ports,
        packs: &packs,
        new,
        claims: Vec::new(),
        scalars: vec![UNSET; old.instructions.len()],
        vectors: vec![UNSET; packs.all.len()],
        copies: FxHashMap::default(),
        movements: FxHashMap::default(),
        gathers: FxHashMap::default(),
        first_region,
        table: (table, Vec::new()),
        open_loops: Vec::new(),
        origin: 0,
        segment_start: 0,
        stack: Vec::new(),
    };
    let last_users = (segments.len() > 1).then(|| last_users(old));
    let mut position = 0;
    for segment in segments {
        (position..segment.start).for_each(|control| emitter.control(Value(control)));
        emitter.segment(segment.clone(), last_users.as_deref());
        position = segment.end;
    }

    let Emitter { mut new, claims, scalars, table: (table, bytes), .. } = emitter;
    for terms in &mut new.strides {
        terms.iter_mut().for_each(|term| term.0 = scalars[term.0.index()]);
        terms.sort_unstable();
    }
    for buffer in &mut new.buffers[..first_region as usize] {
        if let Storage::Local(head) = &mut buffer.storage {
            *head = scalars[head.index()];
        }
    }
    new.buffers[table.0 as usize] = Buffer { bytes: bytes.len() as u32, storage: Storage::Constant(bytes) };
    Packed { kernel: new, claims, lanes: packs.lanes }
}

fn last_users(kernel: &Kernel) -> Vec<u32> {
    let mut last_users = vec![0; kernel.instructions.len()];
    for (&instruction, position) in kernel.instructions.iter().zip(0..) {
        kernel.for_each_operand(instruction, |operand| last_users[operand.index()] = position);
    }
    last_users
}

impl<'a> Emitter<'a> {
    fn segment(&mut self, segment: Range<u32>, last_users: Option<&[u32]>) {
        for value in segment.clone().map(Value) {
            let is_live =
                self.usage.users[value.index()] > 0 || matches!(self.old[value], Instruction::Store(..));
            if is_live && !self.is_ready(value) {
                self.emit_with_operands(value);
            }
        }
        // Lanes that later blocks read are taken out here, where their vectors are in scope.
        for value in segment.clone().map(Value) {
            if self.packs.seats[value.index()].0 != NO_PACK
                && last_users.is_some_and(|last| last[value.index()] >= segment.end)
            {
                self.scalar(value);
            }
        }
        self.segment_start = segment.end;
        (self.movements, self.gathers) = Default::default();
    }

    fn control(&mut self, control: Value) {
        self.old.control_operands(control).for_each(|operand| _ = self.scalar(operand));
        self.copy(control);
    }

    /// Whether a value can be had without emitting any op.
    #[inline]
    fn is_ready(&self, value: Value) -> bool {
        match self.vectors.get(self.packs.seats[value.index()].0 as usize) {
            Some(&vector) if vector != UNSET => true,
            _ => self.scalars[value.index()] != UNSET || self.usage.is_ambient(value),
        }
    }

    fn emit_with_operands(&mut self, value: Value) {
        let packs = self.packs;
        self.stack.push(value);
        while let Some(&value) = self.stack.last() {
            if self.is_ready(value) {
                self.stack.pop();
                continue;
            }
            let (mut stack, id) =
                (std::mem::take(&mut self.stack), self.packs.seats[value.index()].0 as usize);
            let depth = stack.len();
            let mut need =
                |operand: Value| stack.extend(Some(operand).filter(|&operand| !self.is_ready(operand)));
            let team =
                self.packs.all.get(id).map_or(0..0, |pack| pack.team.0 as usize..pack.team.1 as usize + 1);
            let team = team.filter(|&id| packs.seats[packs.members(packs.all[id])[0].index()].0 != NO_PACK);
            match packs.all.get(id) {
                Some(_) => team
                    .clone()
                    .flat_map(|id| packs.operands(packs.all[id]))
                    .flatten()
                    .for_each(|&operand| need(self.old.underlying(operand))),
                None => self.old.for_each_operand(self.old[value], need),
            }
            stack[depth..].reverse();
            self.stack = stack;
            match packs.all.get(id) {
                _ if self.stack.len() > depth => {}
                Some(_) => team.for_each(|id| self.pack(id)),
                None => self.copy(value),
            }
        }
    }

    fn push(&mut self, instruction: Instruction, kind: Kind, claim: Claim) -> Value {
        self.new.instructions.push(instruction);
        self.new.kinds.push(kind);
        self.new.origins.push(self.origin);
        self.claims.push(claim);
        Value(self.claims.len() as u32 - 1)
    }

    /// An instruction that only moves data, made once in a segment.
    pub fn movement(&mut self, instruction: Instruction, kind: Kind) -> Value {
        if let Some(&known) = self.movements.get(&(instruction, kind)) {
            return known;
        }
        let value = self.push(instruction, kind, Claim::Movement);
        self.movements.insert((instruction, kind), value);
        value
    }

    /// An instruction that only moves data, and that nothing else would want.
    pub fn private_movement(&mut self, instruction: Instruction, kind: Kind) -> Value {
        self.push(instruction, kind, Claim::Movement)
    }

    fn buffer(&mut self, storage: Storage, bytes: u32) -> BufferId {
        self.new.buffers.push(Buffer { storage, bytes });
        BufferId(self.new.buffers.len() as u32 - 1)
    }

    /// The place of an offset in the frame, in a region that is read.
    pub fn in_region(&self, region: u32, offset: u32) -> Place {
        Place::at(
            BufferId(self.first_region + region),
            (offset - self.ports.regions[region as usize].start) as i32,
        )
    }

    /// An output gets a buffer to itself, so that the scheduler may store it at any time.
    fn relocate(&mut self, place: Place, bytes: u32) -> Place {
        match self.ports.locate(place) {
            Some((region, offset)) if self.ports.regions[region as usize].is_written => {
                Place::at(self.buffer(Storage::Fixed(offset), bytes), 0)
            }
            Some((region, offset)) => self.in_region(region, offset),
            None => place,
        }
    }

    /// An old value as the same kind of value in the new kernel.
    pub fn scalar(&mut self, value: Value) -> Value {
        if self.scalars[value.index()] == UNSET {
            match self.packs.seats[value.index()] {
                (NO_PACK, _) => self.copy(value),
                _ if self.old.kind(value).dtype == DType::Bool => self.recompute(value),
                (pack, lane) => {
                    let kind = self.old.kind(value);
                    let instruction = match lane {
                        0 if kind.dtype.is_inexact() => Instruction::Reinterpret(self.vectors[pack as usize]),
                        _ => Instruction::Load(self.lane_in_memory(pack, lane)),
                    };
                    self.scalars[value.index()] = self.push(instruction, kind, Claim::Movement);
                }
            }
        }
        self.scalars[value.index()]
    }

    /// A mask's lanes are not the 0 or 1 that a scalar bool is, so such a bool is computed again from its operands.
    fn recompute(&mut self, test: Value) {
        let mut waiting = vec![test];
        while let Some(&test) = waiting.last() {
            let depth = waiting.len();
            self.old.for_each_operand(self.old[test], |operand| {
                if self.scalars[operand.index()] == UNSET && self.old.kind(operand).dtype == DType::Bool {
                    waiting.push(operand);
                }
            });
            if waiting.len() == depth && waiting.pop().is_some_and(|test| self.scalars[test.index()] == UNSET)
            {
                self.copy(test);
            }
        }
    }

    /// Where a pack's lane can be read. Its vector is stored on first need.
    pub fn lane_in_memory(&mut self, pack: u32, lane: u8) -> Place {
        let vector = self.vectors[pack as usize];
        let kind = self.new.kind(vector);
        let copy = self.copies.get(&pack).copied().unwrap_or_else(|| {
            let storage = self.open_loops.last().map_or(Storage::Scratch, |&head| Storage::Local(head));
            let copy = self.buffer(storage, self.vector_bytes);
            self.push(Instruction::Store(Place::at(copy, 0), vector), kind, Claim::Movement);
            self.copies.insert(pack, copy);
            copy
        });
        Place::at(copy, (u32::from(lane) * kind.dtype.bytes()) as i32)
    }

    fn copy(&mut self, value: Value) {
        let kind = self.old.kind(value);
        let instruction = self.old[value].map_operands(|operand| self.scalar(operand));
        let instruction = instruction.map_place(|place| self.relocate(place, kind.dtype.bytes()));
        self.origin = self.old.origins[value.index()];
        self.scalars[value.index()] = self.push(instruction, kind, Claim::Same(value));
        match instruction {
            Instruction::Loop(_) => self.open_loops.push(self.scalars[value.index()]),
            Instruction::EndLoop(_) => _ = self.open_loops.pop(),
            _ => {}
        }
    }

    fn pack(&mut self, id: usize) {
        let (packs, pack) = (self.packs, self.packs.all[id]);
        let first = packs.members(pack)[0];
        self.origin = self.old.origins[first.index()];
        let mut operands = [UNSET; 3];
        for (position, values) in packs.operands(pack).enumerate() {
            operands[position] = packs
                .producer(values, pack)
                .map(|id| self.vectors[id])
                .unwrap_or_else(|| self.gather(values, pack.width));
        }
        let operands = operands.map(|operand| if operand == UNSET { operands[0] } else { operand });
        let instruction = match self.old[first] {
            Instruction::Store(place, _) => {
                Instruction::Store(self.relocate(place, self.vector_bytes), operands[0])
            }
            Instruction::Apply(overload, _) => Instruction::Apply(overload, operands),
            other => other,
        };
        let kind = Kind { lanes: pack.width, ..self.old.kind(first) };
        self.vectors[id] =
            self.push(instruction, kind, Claim::Lanes { start: pack.start, count: pack.count });
    }
}
