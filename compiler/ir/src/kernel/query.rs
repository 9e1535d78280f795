//! What the passes over a kernel ask of it.

use roneo_types::{Kind, Scalar};

use super::{BufferId, Instruction, Kernel, Place, Storage, Value};

impl Value {
    /// Its position, for indexing tables.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl BufferId {
    /// Its position, for indexing tables.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// The values that an instruction names.
#[derive(Clone, Copy, Debug)]
pub struct Operands {
    values: [Value; 3],
    count: u8,
}

impl std::ops::Deref for Operands {
    type Target = [Value];

    #[inline]
    fn deref(&self) -> &[Value] {
        &self.values[..self.count.min(3).into()]
    }
}

impl IntoIterator for Operands {
    type Item = Value;
    type IntoIter = std::iter::Take<std::array::IntoIter<Value, 3>>;

    #[inline]
    fn into_iter(self) -> Self::IntoIter {
        self.values.into_iter().take(self.count.into())
    }
}

impl Instruction {
    /// The values that it names, repeats included, as [`Instruction::map_operands`] meets them.
    #[inline]
    pub fn operands(self) -> Operands {
        use Instruction::*;
        let (values, count) = match self {
            Apply(_, values) | Permute(values) => (values, 3),
            Shuffle(_, [a, b]) | Next(a, b) => ([a, b, b], 2),
            Splat(a)
            | Reinterpret(a)
            | Part(a, _)
            | Store(_, a)
            | Clamp(a, _)
            | Carry(a)
            | EndLoop(Some(a))
            | If(a) => ([a; 3], 1),
            Constant(_) | Load(_) | Broadcast(_) | Loop(_) | EndLoop(None) | EndIf => ([Value(0); 3], 0),
        };
        Operands { values, count }
    }

    /// The place that it reads or writes.
    #[inline]
    pub fn place(self) -> Option<Place> {
        match self {
            Instruction::Load(place) | Instruction::Broadcast(place) | Instruction::Store(place, _) => {
                Some(place)
            }
            _ => None,
        }
    }

    /// The instruction with each value that it names replaced, those in its place's terms aside.
    #[inline]
    pub fn map_operands(self, mut map: impl FnMut(Value) -> Value) -> Instruction {
        use Instruction::*;
        match self {
            Apply(overload, [a, b, c]) => Apply(overload, [map(a), map(b), map(c)]),
            Shuffle(shuffle, [a, b]) => Shuffle(shuffle, [map(a), map(b)]),
            Permute([a, b, c]) => Permute([map(a), map(b), map(c)]),
            Splat(a) => Splat(map(a)),
            Reinterpret(a) => Reinterpret(map(a)),
            Part(a, offset) => Part(map(a), offset),
            Store(place, a) => Store(place, map(a)),
            Clamp(a, length) => Clamp(map(a), length),
            Carry(a) => Carry(map(a)),
            Next(carry, a) => Next(map(carry), map(a)),
            EndLoop(until) => EndLoop(until.map(map)),
            If(a) => If(map(a)),
            Constant(_) | Load(_) | Broadcast(_) | Loop(_) | EndIf => self,
        }
    }

    /// The instruction with its place, if it has one, replaced.
    #[inline]
    pub fn map_place(self, map: impl FnOnce(Place) -> Place) -> Instruction {
        match self {
            Instruction::Load(place) => Instruction::Load(map(place)),
            Instruction::Broadcast(place) => Instruction::Broadcast(map(place)),
            Instruction::Store(place, value) => Instruction::Store(map(place), value),
            _ => self,
        }
    }

    /// Whether it belongs to the start or end of a block. Straight-line runs lie between these.
    #[inline]
    pub fn is_control(self) -> bool {
        use Instruction::{Carry, EndIf, EndLoop, If, Loop, Next};
        matches!(self, Loop(_) | Carry(_) | Next(..) | EndLoop(_) | If(_) | EndIf)
    }
}

impl Kernel {
    /// Every value, in order.
    pub fn values(&self) -> impl Iterator<Item = Value> + use<> {
        (0..self.instructions.len() as u32).map(Value)
    }

    /// The kind of a value.
    pub fn kind(&self, value: Value) -> Kind {
        self.kinds[value.index()]
    }

    /// The scalar that a value repeats, if it is a constant.
    #[inline]
    pub fn known(&self, value: Value) -> Option<Scalar> {
        match self[value] {
            Instruction::Constant(position) => Some(self.scalars[position as usize]),
            _ => None,
        }
    }

    /// What the top or the bottom of a loop reads, if it starts at this instruction. Nothing may stand among a
    /// loop's carries or nexts, so a pass that adds instructions fetches all of these first.
    pub fn control_operands(&self, control: Value) -> impl Iterator<Item = Value> {
        use Instruction::{Carry, Loop, Next};
        let rest = &self.instructions[control.index()..];
        let length = match rest[0] {
            Loop(_) => 1 + rest[1..].iter().take_while(|next| matches!(next, Carry(_))).count(),
            Next(..) if !matches!(self[Value(control.0 - 1)], Next(..)) => {
                1 + rest.iter().take_while(|next| matches!(next, Next(..))).count()
            }
            _ => 0,
        };
        rest[..length].iter().flat_map(|instruction| instruction.operands())
    }

    /// The most ops and shuffles that a step runs. A vector counts as one.
    pub fn work(&self) -> u64 {
        use Instruction::{Apply, Permute, Shuffle};
        self.executions(self.values(), |instruction| {
            matches!(instruction, Apply(..) | Shuffle(..) | Permute(_))
        })
    }

    /// The most times that a step runs those instructions of a schedule that count.
    pub fn executions(
        &self,
        order: impl Iterator<Item = Value>,
        counts: impl Fn(Instruction) -> bool,
    ) -> u64 {
        let (mut total, mut repeats, mut outer) = (0_u64, 1_u64, Vec::new());
        for instruction in order.map(|value| self[value]) {
            match instruction {
                Instruction::Loop(count) => {
                    outer.push(repeats);
                    repeats = repeats.saturating_mul(count.into());
                }
                Instruction::EndLoop(_) => repeats = outer.pop().unwrap_or(1),
                _ if counts(instruction) => total = total.saturating_add(repeats),
                _ => {}
            }
        }
        total
    }

    /// The terms of an address that vary.
    #[inline]
    pub fn terms(&self, place: Place) -> &[(Value, i32)] {
        self.strides.get(place.strides.0 as usize).map_or(&[], |terms| terms)
    }

    /// Whether a place has one address, and a value there before the first instruction runs.
    #[inline]
    pub fn is_known_on_entry(&self, place: Place) -> bool {
        matches!(self.buffers[place.buffer.index()].storage, Storage::Fixed(_) | Storage::Constant(_))
            && self.terms(place).is_empty()
    }

    /// The value whose bits `value` has, under any reinterpretation.
    #[inline]
    pub fn underlying(&self, mut value: Value) -> Value {
        while let Instruction::Reinterpret(source) = self[value] {
            value = source;
        }
        value
    }

    /// Visits the values that an instruction reads, the clamped indices of its place included.
    pub fn for_each_operand(&self, instruction: Instruction, mut visit: impl FnMut(Value)) {
        match instruction {
            Instruction::Next(_, next) => visit(next),
            _ => instruction.operands().into_iter().for_each(&mut visit),
        }
        let terms = instruction.place().into_iter().flat_map(|place| self.terms(place)).map(|term| term.0);
        terms.filter(|&term| matches!(self[term], Instruction::Clamp(..))).for_each(visit);
    }
}

impl std::ops::Index<Value> for Kernel {
    type Output = Instruction;

    fn index(&self, value: Value) -> &Instruction {
        &self.instructions[value.index()]
    }
}
