//! Writes the rolled kernel: each repeat as a loop, and all else as it was.

use roneo_ir::kernel::{BufferId, Builder, Instruction, Kernel, Place, Storage, Value};
use roneo_stencil_db::{Kind, Machine};
use smallvec::SmallVec;

use super::repeat::{Evolution, OperandSource, Repeat, Stream, TableSlots};
use super::sequence::Sequence;

pub(super) struct LoopEmitter<'a> {
    sequence: &'a Sequence<'a>,
    old: &'a Kernel,
    machine: &'a Machine,
    code: Builder,
    /// Each old value in the new kernel, once it is there.
    values: Vec<Value>,
    /// The rank of the next item to write.
    rank: usize,
    /// The results that new loops have left in tables which are still in scope.
    live_out_items: Vec<Value>,
    /// Those that have been read back since the last `EndIf`.
    reloaded: Vec<Value>,
    loops: Vec<Value>,
}

/// The place of a value in the first iteration, and the bytes to that of the next.
#[derive(Clone, Copy)]
struct Column {
    place: Place,
    stride: i32,
}

impl Column {
    fn row(self, iteration: usize) -> Place {
        Place { offset: self.place.offset + self.stride * iteration as i32, ..self.place }
    }
}

impl<'a> LoopEmitter<'a> {
    pub fn new(sequence: &'a Sequence<'a>, machine: &'a Machine) -> Self {
        let old = sequence.kernel;
        let (code, values) = (Builder::with_data_of(old), vec![Value::UNSET; old.instructions.len()]);
        LoopEmitter {
            sequence,
            old,
            machine,
            code,
            values,
            rank: 0,
            live_out_items: Vec::new(),
            reloaded: Vec::new(),
            loops: Vec::new(),
        }
    }

    /// The kernel, and its new loops.
    pub fn finish(mut self, slots: &TableSlots) -> (Kernel, Vec<Value>) {
        self.copy_up_to(self.sequence.items.len(), slots);
        let mut kernel = self.code.finish(self.old.fixed_bytes);
        for buffer in &mut kernel.buffers[..self.old.buffers.len()] {
            if let Storage::Local(head) = &mut buffer.storage {
                *head = self.values[head.index()];
            }
        }
        (kernel, self.loops)
    }

    /// Writes all that precedes a repeat, and then its loop.
    pub fn roll(&mut self, repeat: &Repeat, slots: &mut TableSlots) {
        self.copy_up_to(repeat.start, slots);
        let sequence = self.sequence;
        self.code.origin = self.old.origins[sequence.items[repeat.start].index()];
        let mut reads = self.tabulate(repeat, slots);
        let (mut inputs, mut firsts, mut carried) =
            (vec![Value::UNSET; repeat.streams.len()], Vec::new(), Vec::new());
        for (id, &stream) in repeat.streams.iter().enumerate() {
            let first = repeat.value(sequence, stream, 0);
            match stream.evolution {
                Evolution::Invariant => inputs[id] = self.value(first, slots),
                Evolution::Carried(step) => {
                    firsts.push(self.value(first, slots));
                    carried.push((id, step as usize));
                }
                Evolution::Strided(load, stride) => reads.push((id, load, stride)),
                Evolution::Tabulated => {}
            }
        }
        let live_outs = repeat.live_outs(sequence);
        let kinds = live_outs.iter().map(|&step| self.old.kind(repeat.item(sequence, 0, step))).collect();
        let mut live_outs = live_outs.into_iter().zip(self.scratch_table(kinds, repeat.count)).peekable();

        let (counter, carries) = self.code.begin_loop(repeat.count as u32, &firsts);
        carried.iter().zip(carries).for_each(|(&(id, _), carry)| inputs[id] = carry);
        for (id, load, stride) in reads {
            let load = load.map_place(|place| self.place(place, Some((counter, stride))));
            inputs[id] = self.code.push(load, self.old.kind(repeat.value(sequence, repeat.streams[id], 0)));
        }
        let mut results = Vec::with_capacity(repeat.period);
        for (step, learnt) in repeat.body.iter().enumerate() {
            let (first, mut sources) = (repeat.item(sequence, 0, step), learnt.sources.iter());
            let instruction = self.old[first].map_operands(|_| match sources.next() {
                Some(&OperandSource::Local(step)) => results[step as usize],
                Some(&OperandSource::Stream(id)) => inputs[id as usize],
                None => Value::UNSET,
            });
            let result = self.write(first, instruction, Some((counter, learnt.stride)));
            results.push(result);
            match live_outs.next_if(|live_out| live_out.0 == step) {
                Some((_, column)) => {
                    let place = self.place(column.place, Some((counter, column.stride)));
                    self.code.store(place, result);
                    for iteration in 0..repeat.count {
                        let item = repeat.item(sequence, iteration, step);
                        slots.insert(item, column.row(iteration));
                        self.live_out_items.push(item);
                    }
                }
                None => self.values[repeat.item(sequence, repeat.count - 1, step).index()] = result,
            }
        }
        self.code.end_loop(&Vec::from_iter(carried.iter().map(|&(_, step)| results[step])), None);
        self.loops.push(counter);
        self.rank = repeat.end();
    }

    /// Puts the listed streams in tables. Gives each one's number, first load and stride.
    fn tabulate(&mut self, repeat: &Repeat, slots: &TableSlots) -> Vec<(usize, Instruction, i32)> {
        let (sequence, old) = (self.sequence, self.old);
        let listed = repeat
            .streams
            .iter()
            .copied()
            .enumerate()
            .filter(|entry| entry.1.evolution == Evolution::Tabulated);
        let (computed, constant): (Vec<_>, Vec<_>) =
            listed.partition(|entry| repeat.is_computed_list(sequence, entry.1));
        let kinds = |streams: &[(usize, Stream)]| {
            streams.iter().map(|entry| old.kind(repeat.value(sequence, entry.1, 0))).collect()
        };
        let mut columns = self.table(kinds(&constant), |code, members, bytes| {
            let mut contents = Vec::with_capacity(repeat.count * bytes as usize);
            for iteration in 0..repeat.count {
                for &member in members {
                    contents.extend(
                        old.known(repeat.value(sequence, constant[member].1, iteration))
                            .iter()
                            .flat_map(|scalar| scalar.bytes()),
                    );
                }
            }
            code.buffer(Storage::Constant(contents), repeat.count as u32 * bytes)
        });
        for (column, entry) in self.scratch_table(kinds(&computed), repeat.count).into_iter().zip(&computed) {
            for iteration in 0..repeat.count {
                let value = self.value(repeat.value(sequence, entry.1, iteration), slots);
                self.code.store(column.row(iteration), value);
            }
            columns.push(column);
        }
        let streams = constant.iter().chain(&computed).zip(columns);
        streams.map(|(entry, column)| (entry.0, Instruction::Load(column.place), column.stride)).collect()
    }

    fn scratch_table(&mut self, kinds: Vec<Kind>, rows: usize) -> Vec<Column> {
        self.table(kinds, |code, _, bytes| code.scratch(rows as u32 * bytes))
    }

    /// A column for each kind. Those of one size share a buffer, which `make` gets their positions and a row's
    /// bytes for. Its rows follow each other as the results did, so that a later loop finds them evenly spaced.
    fn table(
        &mut self,
        kinds: Vec<Kind>,
        mut make: impl FnMut(&mut Builder, &[usize], u32) -> BufferId,
    ) -> Vec<Column> {
        let size = |&position: &usize| self.machine.bytes(kinds[position]);
        let mut by_size: Vec<usize> = (0..kinds.len()).collect();
        by_size.sort_by_key(size);
        let mut columns = vec![Column { place: Place::at(BufferId(0), 0), stride: 0 }; kinds.len()];
        for members in by_size.chunk_by(|a, b| size(a) == size(b)) {
            let row_bytes = size(&members[0]) * members.len() as u32;
            let buffer = make(&mut self.code, members, row_bytes);
            for (member, column) in members.iter().zip(0..) {
                let place = Place::at(buffer, (column * size(member)) as i32);
                columns[*member] = Column { place, stride: row_bytes as i32 };
            }
        }
        columns
    }

    fn copy_up_to(&mut self, end: usize, slots: &TableSlots) {
        for &item in &self.sequence.items[self.rank..end] {
            if self.old[item].is_control() {
                self.leave_run(item, slots);
            }
            let instruction = self.old[item].map_operands(|operand| self.value(operand, slots));
            self.values[item.index()] = self.write(item, instruction, None);
        }
        self.rank = end;
    }

    /// Fetches what a control instruction reads, and what is needed later from tables that it puts out of scope.
    fn leave_run(&mut self, control: Value, slots: &TableSlots) {
        let sequence = self.sequence;
        let is_in_scope = |item: &Value| sequence.is_in_scope(*item, control);
        // What was read within the block may not have been read at all.
        if self.old[control] == Instruction::EndIf {
            self.reloaded
                .drain(..)
                .filter(is_in_scope)
                .for_each(|item| self.values[item.index()] = Value::UNSET);
        }
        for item in self.live_out_items.split_off(self.live_out_items.partition_point(is_in_scope)) {
            if sequence.last_use(item) >= sequence.position(control) {
                self.value(item, slots);
            }
        }
        for operand in self.old.control_operands(control) {
            self.value(operand, slots);
        }
    }

    /// An old value in the new kernel. One that floats, or that a loop left in memory, is fetched on first need.
    fn value(&mut self, old: Value, slots: &TableSlots) -> Value {
        if self.values[old.index()] == Value::UNSET {
            let slot = slots.get(&old).inspect(|_| self.reloaded.push(old));
            let fetch = slot.map_or(self.old[old], |&slot| Instruction::Load(slot));
            self.values[old.index()] = self.write(old, fetch, None);
        }
        self.values[old.index()]
    }

    /// Appends an instruction that stands for an old one. Its place is still the old kernel's.
    fn write(&mut self, old: Value, instruction: Instruction, term: Option<(Value, i32)>) -> Value {
        self.code.origin = self.old.origins[old.index()];
        let instruction = instruction.map_place(|place| self.place(place, term));
        self.code.push(instruction, self.old.kind(old))
    }

    fn place(&mut self, old: Place, term: Option<(Value, i32)>) -> Place {
        let terms = self.old.terms(old).iter().map(|&(value, stride)| (self.values[value.index()], stride));
        self.code.place(old.buffer, old.offset, SmallVec::from_iter(terms.chain(term)))
    }
}
