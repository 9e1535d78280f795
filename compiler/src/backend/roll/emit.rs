//! Writes the rolled kernel: each repeat as a loop, and all else as it was.

use roneo_stencil_db::{Kind, Machine};
use smallvec::SmallVec;

use super::repeat::{Course, Feed, Homes, Repeat, Stream};
use super::sequence::Sequence;
use crate::kernel::{BufferId, Builder, Instruction, Kernel, Place, Storage, Value};

pub(super) struct Emitter<'a> {
    sequence: &'a Sequence<'a>,
    old: &'a Kernel,
    machine: &'a Machine,
    code: Builder,
    /// Each old value in the new kernel, once it is there.
    values: Vec<Value>,
    /// The rank of the next item to write.
    rank: usize,
    /// The results that new loops have left in tables which are still in scope.
    exported: Vec<Value>,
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

impl<'a> Emitter<'a> {
    pub fn new(sequence: &'a Sequence<'a>, machine: &'a Machine) -> Self {
        let old = sequence.kernel;
        let (code, values) = (Builder::with_data_of(old), vec![Value::UNSET; old.instructions.len()]);
        Emitter {
            sequence,
            old,
            machine,
            code,
            values,
            rank: 0,
            exported: Vec::new(),
            reloaded: Vec::new(),
            loops: Vec::new(),
        }
    }

    /// The kernel, and its new loops.
    pub fn finish(mut self, homes: &Homes) -> (Kernel, Vec<Value>) {
        self.copy_up_to(self.sequence.items.len(), homes);
        let mut kernel = self.code.finish(self.old.fixed_bytes);
        for buffer in &mut kernel.buffers[..self.old.buffers.len()] {
            if let Storage::Local(head) = &mut buffer.storage {
                *head = self.values[head.index()];
            }
        }
        (kernel, self.loops)
    }

    /// Writes all that precedes a repeat, and then its loop.
    pub fn roll(&mut self, repeat: &Repeat, homes: &mut Homes) {
        self.copy_up_to(repeat.start, homes);
        let sequence = self.sequence;
        self.code.origin = self.old.origins[sequence.items[repeat.start].index()];
        let mut reads = self.tabulate(repeat, homes);
        let (mut inputs, mut firsts, mut carried) =
            (vec![Value::UNSET; repeat.streams.len()], Vec::new(), Vec::new());
        for (id, &stream) in repeat.streams.iter().enumerate() {
            let first = repeat.value(sequence, stream, 0);
            match stream.course {
                Course::Fixed => inputs[id] = self.value(first, homes),
                Course::Carried(step) => {
                    firsts.push(self.value(first, homes));
                    carried.push((id, step as usize));
                }
                Course::Strided(load, stride) => reads.push((id, load, stride)),
                Course::Listed => {}
            }
        }
        let exports = repeat.exports(sequence);
        let kinds = exports.iter().map(|&step| self.old.kind(repeat.item(sequence, 0, step))).collect();
        let mut exports = exports.into_iter().zip(self.scratch_table(kinds, repeat.count)).peekable();

        let (counter, carries) = self.code.begin_loop(repeat.count as u32, &firsts);
        carried.iter().zip(carries).for_each(|(&(id, _), carry)| inputs[id] = carry);
        for (id, load, stride) in reads {
            let load = load.map_place(|place| self.place(place, Some((counter, stride))));
            inputs[id] = self.code.push(load, self.old.kind(repeat.value(sequence, repeat.streams[id], 0)));
        }
        let mut results = Vec::with_capacity(repeat.period);
        for (step, learnt) in repeat.body.iter().enumerate() {
            let (first, mut feeds) = (repeat.item(sequence, 0, step), learnt.feeds.iter());
            let instruction = self.old[first].map_operands(|_| match feeds.next() {
                Some(&Feed::Local(step)) => results[step as usize],
                Some(&Feed::Stream(id)) => inputs[id as usize],
                None => Value::UNSET,
            });
            let result = self.write(first, instruction, Some((counter, learnt.stride)));
            results.push(result);
            match exports.next_if(|export| export.0 == step) {
                Some((_, column)) => {
                    let place = self.place(column.place, Some((counter, column.stride)));
                    self.code.store(place, result);
                    for iteration in 0..repeat.count {
                        let item = repeat.item(sequence, iteration, step);
                        homes.insert(item, column.row(iteration));
                        self.exported.push(item);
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
    fn tabulate(&mut self, repeat: &Repeat, homes: &Homes) -> Vec<(usize, Instruction, i32)> {
        let (sequence, old) = (self.sequence, self.old);
        let listed =
            repeat.streams.iter().copied().enumerate().filter(|entry| entry.1.course == Course::Listed);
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
                let value = self.value(repeat.value(sequence, entry.1, iteration), homes);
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

    fn copy_up_to(&mut self, end: usize, homes: &Homes) {
        for &item in &self.sequence.items[self.rank..end] {
            if self.old[item].is_control() {
                self.leave_run(item, homes);
            }
            let instruction = self.old[item].map_operands(|operand| self.value(operand, homes));
            self.values[item.index()] = self.write(item, instruction, None);
        }
        self.rank = end;
    }

    /// Fetches what a control instruction reads, and what is needed later from tables that it puts out of scope.
    fn leave_run(&mut self, control: Value, homes: &Homes) {
        let sequence = self.sequence;
        let is_in_scope = |item: &Value| sequence.is_in_scope(*item, control);
        // What was read within the block may not have been read at all.
        if self.old[control] == Instruction::EndIf {
            self.reloaded
                .drain(..)
                .filter(is_in_scope)
                .for_each(|item| self.values[item.index()] = Value::UNSET);
        }
        for item in self.exported.split_off(self.exported.partition_point(is_in_scope)) {
            if sequence.last_use(item) >= sequence.position(control) {
                self.value(item, homes);
            }
        }
        for operand in self.old.control_operands(control) {
            self.value(operand, homes);
        }
    }

    /// An old value in the new kernel. One that floats, or that a loop left in memory, is fetched on first need.
    fn value(&mut self, old: Value, homes: &Homes) -> Value {
        if self.values[old.index()] == Value::UNSET {
            let home = homes.get(&old).inspect(|_| self.reloaded.push(old));
            let fetch = home.map_or(self.old[old], |&home| Instruction::Load(home));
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
