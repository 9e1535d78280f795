//! Appends instructions to a kernel.

use roneo_types::{DType, Kind, Overload, Scalar};
use rustc_hash::FxHashMap;

use super::{Buffer, BufferId, Instruction, Kernel, Place, Storage, Strides, StridesId, Value};

/// The kind of loop counters, clamped indices and instructions that define nothing.
pub(super) const INDEX: Kind = Kind::scalar(DType::I32);

/// A kernel in the making.
#[derive(Debug)]
pub struct Builder {
    kernel: Kernel,
    strides: FxHashMap<Strides, StridesId>,
    open_loops: Vec<Value>,
    /// The graph node to which new instructions are credited.
    pub origin: u32,
}

impl Builder {
    /// An empty kernel with room for this many instructions.
    pub fn with_capacity(instructions: usize) -> Builder {
        let kernel = Kernel {
            instructions: Vec::with_capacity(instructions),
            kinds: Vec::with_capacity(instructions),
            origins: Vec::with_capacity(instructions),
            strides: vec![Strides::new()],
            ..Kernel::default()
        };
        Builder { kernel, strides: FxHashMap::default(), open_loops: Vec::new(), origin: 0 }
    }

    /// An empty kernel with the scalars and buffers of another.
    pub fn with_data_of(other: &Kernel) -> Builder {
        let mut builder = Builder::with_capacity(0);
        (builder.kernel.scalars, builder.kernel.buffers) = (other.scalars.clone(), other.buffers.clone());
        builder
    }

    /// What has been built so far.
    pub fn kernel(&self) -> &Kernel {
        &self.kernel
    }

    /// The kernel, whose fixed buffers take the first `fixed_bytes` of the frame.
    pub fn finish(self, fixed_bytes: u32) -> Kernel {
        debug_assert!(self.open_loops.is_empty());
        Kernel { fixed_bytes, ..self.kernel }
    }

    /// The kind of a value.
    #[inline]
    pub fn kind(&self, value: Value) -> Kind {
        self.kernel.kinds[value.0 as usize]
    }

    /// Appends an instruction.
    #[inline]
    pub fn push(&mut self, instruction: Instruction, kind: Kind) -> Value {
        let value = Value(self.kernel.instructions.len() as u32);
        match instruction {
            Instruction::Loop(_) => self.open_loops.push(value),
            Instruction::EndLoop(_) => _ = self.open_loops.pop(),
            _ => {}
        }
        self.kernel.instructions.push(instruction);
        self.kernel.kinds.push(kind);
        self.kernel.origins.push(self.origin);
        value
    }

    /// `scalar` in each of `lanes` lanes.
    #[inline]
    pub fn constant(&mut self, scalar: Scalar, lanes: u8) -> Value {
        let constant = self.listed(scalar);
        self.push(constant, Kind { dtype: scalar.dtype(), lanes })
    }

    /// Lists a scalar, and gives the instruction for it.
    #[inline]
    pub(super) fn listed(&mut self, scalar: Scalar) -> Instruction {
        self.kernel.scalars.push(scalar);
        Instruction::Constant(self.kernel.scalars.len() as u32 - 1)
    }

    /// The scalar that a value repeats, if it is a constant.
    pub fn known(&self, value: Value) -> Option<Scalar> {
        self.kernel.known(value)
    }

    /// An op on one to three operands.
    pub fn apply(&mut self, overload: Overload, operands: &[Value], kind: Kind) -> Value {
        self.push(Builder::application(overload, operands), kind)
    }

    /// The instruction that applies an op to one to three operands.
    pub fn application(overload: Overload, operands: &[Value]) -> Instruction {
        Instruction::Apply(overload, std::array::from_fn(|i| *operands.get(i).unwrap_or(&operands[0])))
    }

    /// Reads a value.
    pub fn load(&mut self, place: Place, kind: Kind) -> Value {
        self.push(Instruction::Load(place), kind)
    }

    /// Writes a value.
    pub fn store(&mut self, place: Place, value: Value) {
        self.push(Instruction::Store(place, value), self.kind(value));
    }

    /// An `int32` as an index into `length` rows.
    pub fn clamp(&mut self, index: Value, length: u32) -> Value {
        self.push(Instruction::Clamp(index, length), INDEX)
    }

    /// Declares a buffer.
    pub fn buffer(&mut self, storage: Storage, bytes: u32) -> BufferId {
        self.kernel.buffers.push(Buffer::new(storage, bytes));
        BufferId(self.kernel.buffers.len() as u32 - 1)
    }

    /// Notes that a buffer [is masked](Buffer::is_masked).
    pub fn mark_masked(&mut self, buffer: BufferId) {
        self.kernel.buffers[buffer.index()].is_masked = true;
    }

    /// How often the next instruction runs in a step, at most.
    pub fn repeats(&self) -> f32 {
        let count =
            |&open: &Value| if let Instruction::Loop(count) = self.kernel[open] { count as f32 } else { 1.0 };
        self.open_loops.iter().map(count).product()
    }

    /// The storage of scratch memory that is used only within one iteration of each open loop.
    pub fn scratch_storage(&self) -> Storage {
        self.open_loops.last().map_or(Storage::Scratch, |&innermost| Storage::Local(innermost))
    }

    /// Declares a buffer with that storage.
    pub fn scratch(&mut self, bytes: u32) -> BufferId {
        self.buffer(self.scratch_storage(), bytes)
    }

    /// An address. Its terms may come in any order, repeat, or be zero.
    pub fn place(&mut self, buffer: BufferId, offset: i32, mut terms: Strides) -> Place {
        terms.sort_unstable_by_key(|term| term.0);
        terms.dedup_by(|later, earlier| {
            let same = later.0 == earlier.0;
            earlier.1 += if same { later.1 } else { 0 };
            same
        });
        terms.retain(|term| term.1 != 0);
        if terms.is_empty() {
            return Place::at(buffer, offset);
        }
        let lists = &mut self.kernel.strides;
        let strides = *self.strides.entry(terms).or_insert_with_key(|terms| {
            lists.push(terms.clone());
            StridesId(lists.len() as u32 - 1)
        });
        Place { buffer, offset, strides }
    }

    /// Starts a loop. Gives the value that counts in addresses, and a carry for each of `firsts`.
    pub fn begin_loop(&mut self, count: u32, firsts: &[Value]) -> (Value, Vec<Value>) {
        let counter = self.push(Instruction::Loop(count), INDEX);
        (
            counter,
            firsts.iter().map(|&first| self.push(Instruction::Carry(first), self.kind(first))).collect(),
        )
    }

    /// Ends the innermost loop, giving its carries these values, in order.
    pub fn end_loop(&mut self, nexts: &[Value], until: Option<Value>) {
        let counter = *self.open_loops.last().expect("a loop is open");
        for (carry, &next) in (counter.0 + 1..).zip(nexts) {
            self.push(Instruction::Next(Value(carry), next), self.kind(next));
        }
        self.push(Instruction::EndLoop(until), INDEX);
    }

    /// Starts a block that runs only if `test` is true.
    pub fn begin_if(&mut self, test: Value) {
        self.push(Instruction::If(test), INDEX);
    }

    /// Ends the innermost conditional block.
    pub fn end_if(&mut self) {
        self.push(Instruction::EndIf, INDEX);
    }
}

impl Place {
    /// A fixed address in a buffer.
    pub fn at(buffer: BufferId, offset: i32) -> Place {
        Place { buffer, offset, strides: StridesId(0) }
    }
}
