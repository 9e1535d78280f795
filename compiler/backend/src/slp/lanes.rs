//! Puts values into lanes, and takes them out again.

use roneo_ir::kernel::{Buffer, BufferId, Instruction, Place, Storage, Value};
use roneo_stencil_db::Kind;
use roneo_types::DType;

use super::emit::VectorEmitter;
use super::sources::Finder;
use super::{Gather, List, PackLane};

impl VectorEmitter<'_> {
    /// A gather's vector, made on first need.
    #[inline]
    pub fn gather(&mut self, id: u32) -> Value {
        if self.gathers[id as usize] == Value::UNSET {
            let finder =
                Finder { context: self.context, packs: self.packs, gather: self.packs.gathers[id as usize] };
            let first = self.packs.values(finder.gather.values)[0];
            let kind = Kind { lanes: finder.gather.width, ..self.context.kernel.kind(first) };
            match self.routes.of_gather[id as usize].group {
                None if finder.gather.is_table => {
                    self.gathers[id as usize] = self.constants(finder.gather.values, kind)
                }
                None => self.gathers[id as usize] = self.everywhere(first, kind),
                Some(group) if finder.is_permuted() => self.permute_group(group, kind),
                Some(_) => self.gathers[id as usize] = self.interleave(finder, kind),
            }
        }
        self.gathers[id as usize]
    }

    /// A vector with one value in every lane.
    pub fn everywhere(&mut self, value: Value, kind: Kind) -> Value {
        let gather = Gather {
            values: List { start: 0, count: 0 },
            width: kind.lanes,
            segment: self.segment,
            is_table: false,
        };
        let (finder, old) =
            (Finder { context: self.context, packs: self.packs, gather }, self.context.kernel[value]);
        let instruction = match (finder.place(value), finder.pack_lane(value)) {
            _ if matches!(old, Instruction::Constant(_)) => old,
            (Some(place), _) => Instruction::Broadcast(place),
            (_, Some((pack, lane))) if kind.dtype != DType::Bool => {
                Instruction::Broadcast(self.lane_in_memory(pack as usize, lane))
            }
            _ => Instruction::Splat(self.scalar(value)),
        };
        self.movement(instruction, kind)
    }

    fn constants(&mut self, values: List, kind: Kind) -> Value {
        let old = self.context.kernel;
        let bits = self
            .packs
            .values(values)
            .iter()
            .map(|&value| old.known(value).map_or(0, |scalar| scalar.bits() as u64));
        self.table(bits, kind)
    }

    /// A constant vector whose lanes have these bits, repeated until it is full.
    #[inline]
    pub fn table(&mut self, lanes: impl Iterator<Item = u64>, kind: Kind) -> Value {
        let (buffer, table) = &mut self.table;
        let (start, vector_bytes) = (table.len(), self.context.stencils.machine.vector_bytes as usize);
        let place = Place::at(*buffer, start as i32);
        match kind.dtype.bytes() {
            4 => lanes.for_each(|bits| table.extend_from_slice(&(bits as u32).to_le_bytes())),
            bytes => lanes.for_each(|bits| table.extend_from_slice(&bits.to_le_bytes()[..bytes as usize])),
        }
        while table.len() - start < vector_bytes {
            let filled = table.len() - start;
            table.extend_from_within(start..start + filled.min(vector_bytes - filled));
        }
        self.movement(Instruction::Load(place), kind)
    }

    /// An old value as the same kind of value in the new kernel.
    #[inline]
    pub fn scalar(&mut self, value: Value) -> Value {
        if self.scalars[value.index()] == Value::UNSET {
            self.fetch(value);
        }
        self.scalars[value.index()]
    }

    fn fetch(&mut self, value: Value) {
        let (pack_lane, kind) = (self.packs.pack_lane(value), self.context.kernel.kind(value));
        let instruction = match pack_lane.lane() {
            _ if pack_lane == PackLane::NONE => return self.copy(value),
            _ if kind.dtype == DType::Bool => return self.recompute(value),
            0 if kind.dtype.is_inexact() => Instruction::Reinterpret(self.vectors[pack_lane.pack()]),
            lane => Instruction::Load(self.lane_in_memory(pack_lane.pack(), lane)),
        };
        self.scalars[value.index()] = self.movement(instruction, kind);
    }

    /// A mask's lanes are not the 0 or 1 that a scalar bool is, so such a bool is computed again from its operands.
    fn recompute(&mut self, test: Value) {
        let (old, mut waiting) = (self.context.kernel, vec![test]);
        while let Some(&test) = waiting.last() {
            let depth = waiting.len();
            let operands = self.context.usage[test].reads().iter();
            waiting.extend(operands.filter(|&&operand| {
                self.scalars[operand.index()] == Value::UNSET && old.kind(operand).dtype == DType::Bool
            }));
            if waiting.len() == depth
                && waiting.pop().is_some_and(|test| self.scalars[test.index()] == Value::UNSET)
            {
                self.copy(test);
            }
        }
    }

    /// Where a pack's lane can be read. Its vector is stored on first need.
    fn lane_in_memory(&mut self, pack: usize, lane: u8) -> Place {
        let kind = self.new.kind(self.vectors[pack]);
        let copy = self.copies[pack].unwrap_or_else(|| {
            let storage = self.open_loops.last().map_or(Storage::Scratch, |&head| Storage::Local(head));
            let copy = BufferId(self.new.buffers.len() as u32);
            self.new.buffers.push(Buffer::new(storage, self.context.stencils.machine.vector_bytes));
            self.movement(Instruction::Store(Place::at(copy, 0), self.vectors[pack]), kind);
            *self.copies[pack].insert(copy)
        });
        Place::at(copy, (u32::from(lane) * kind.dtype.bytes()) as i32)
    }
}
