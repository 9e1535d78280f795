//! Sorts a segment's values by the shape of their expression trees.
//!
//! A class is numbered after those of its operands. So no member depends on another, and packs, which never
//! span classes, cannot depend on each other in a cycle.

use std::ops::Range;

use roneo_types::{DType, Law, Overload};
use rustc_hash::FxHashMap;

use super::ports::Ports;
use crate::backend::stencils::Stencils;
use crate::backend::usage::Usage;
use crate::kernel::{Instruction, Kernel, Value};

/// The classes of the values that a segment does not compute.
const OUTSIDE: u32 = 0;
const CONSTANT: u32 = 1;
const INPUT: u32 = 2;

/// How a class's op runs on vectors.
#[derive(Clone, Copy, Default)]
pub(super) struct Class {
    /// Zero if it does not.
    pub width: u8,
    pub arity: u8,
    pub commutative: bool,
    overload: Option<Overload>,
    /// How many times its op has been applied to its own result, as in a running sum.
    pub chain: u8,
}

pub(super) struct Classes<'a> {
    kernel: &'a Kernel,
    usage: &'a Usage,
    stencils: &'a Stencils<'a>,
    pub all: Vec<Class>,
    /// Each class's members in order, through `members`.
    starts: Vec<u32>,
    members: Vec<Value>,
    pub segment_start: u32,
    of_value: Vec<u32>,
    by_shape: FxHashMap<(u64, u64), u32>,
    by_overload: FxHashMap<Overload, Class>,
    /// The overloads that were described last: programs repeat a few.
    recent: [Option<(Overload, Class)>; 16],
}

impl<'a> Classes<'a> {
    pub fn new(kernel: &'a Kernel, usage: &'a Usage, stencils: &'a Stencils<'a>) -> Self {
        Classes {
            kernel,
            usage,
            stencils,
            all: Vec::new(),
            starts: Vec::new(),
            members: Vec::new(),
            segment_start: 0,
            of_value: Vec::new(),
            by_shape: FxHashMap::default(),
            by_overload: FxHashMap::default(),
            recent: [None; 16],
        }
    }

    #[inline]
    pub fn of(&self, value: Value) -> u32 {
        match value.0.checked_sub(self.segment_start) {
            Some(position) => self.of_value[position as usize],
            None if matches!(self.kernel[value], Instruction::Constant(_)) => CONSTANT,
            None => OUTSIDE,
        }
    }

    pub fn members(&self, class: usize) -> &[Value] {
        &self.members[self.starts[class] as usize..self.starts[class + 1] as usize]
    }

    pub fn vector_bytes(&self) -> u32 {
        self.stencils.machine.vector_bytes
    }

    /// Sorts a segment, and says whether any class could be packed.
    pub fn sort(&mut self, segment: Range<u32>, ports: &Ports) -> bool {
        let kernel = self.kernel;
        self.segment_start = segment.start;
        self.of_value.clear();
        self.all.clear();
        self.all.resize(INPUT as usize + 1, Class::default());
        self.by_shape = FxHashMap::with_capacity_and_hasher(segment.len().min(1024), Default::default());
        for value in segment.clone().map(Value) {
            let class = match kernel[value] {
                Instruction::Constant(_) => CONSTANT,
                Instruction::Load(_) if ports.input(kernel, value).is_some() => INPUT,
                Instruction::Store(..) => OUTSIDE,
                Instruction::Apply(overload, operands) if kernel.kind(value).lanes == 1 => {
                    match self.usage.users[value.index()] {
                        0 => OUTSIDE,
                        _ => self.application(overload, operands),
                    }
                }
                instruction => {
                    let mut latest = OUTSIDE;
                    kernel.for_each_operand(instruction, |operand| latest = latest.max(self.of(operand)));
                    if latest <= INPUT {
                        OUTSIDE
                    } else {
                        self.intern((u64::MAX, latest.into()), Class::default())
                    }
                }
            };
            self.of_value.push(class);
        }

        self.starts.clear();
        self.starts.resize(self.all.len() + 2, 0);
        self.of_value.iter().for_each(|&class| self.starts[class as usize + 2] += 1);
        if !self.all.iter().zip(&self.starts[2..]).any(|(class, &count)| class.width > 0 && count > 1) {
            return false;
        }
        (2..self.starts.len()).for_each(|class| self.starts[class] += self.starts[class - 1]);
        self.members.resize(segment.len(), Value(0));
        for (&class, value) in self.of_value.iter().zip(segment) {
            let next = &mut self.starts[class as usize + 1];
            self.members[*next as usize] = Value(value);
            *next += 1;
        }
        true
    }

    #[inline]
    fn application(&mut self, overload: Overload, operands: [Value; 3]) -> u32 {
        let mut class = self.describe(overload);
        let [mut a, mut b, c] = operands.map(|operand| self.of(operand));
        if class.commutative && a > b {
            (a, b) = (b, a);
        }
        if class.width == u8::MAX {
            // An op on masks alone is as wide as the comparison that made them.
            class.width = self.all[a.max(b) as usize].width;
            class.width *= u8::from(self.stencils.vectorises(overload, class.width));
        }
        let deepest = self.all[a.max(b) as usize];
        if deepest.overload == class.overload {
            class.chain = deepest.chain.saturating_add(1);
        }
        let op = u64::from(overload.op.0) << 16 | u64::from(overload.signature);
        let c = if class.arity > 2 { c } else { 0 };
        self.intern((op << 32 | u64::from(a), u64::from(b) << 32 | u64::from(c)), class)
    }

    #[inline]
    fn intern(&mut self, shape: (u64, u64), class: Class) -> u32 {
        *self.by_shape.entry(shape).or_insert_with(|| {
            self.all.push(class);
            self.all.len() as u32 - 1
        })
    }

    #[inline]
    fn describe(&mut self, overload: Overload) -> Class {
        let recent = &mut self.recent[usize::from(overload.op.0 ^ overload.signature) % 16];
        if let Some((_, class)) = recent.filter(|entry| entry.0 == overload) {
            return class;
        }
        let stencils = self.stencils;
        let class = *self.by_overload.entry(overload).or_insert_with(|| {
            let signature = stencils.ops.signature(overload);
            let numbers =
                signature.inputs.iter().chain([&signature.output]).filter(|&&dtype| dtype != DType::Bool);
            let width = numbers.map(|dtype| (stencils.machine.vector_bytes / dtype.bytes()) as u8).min();
            Class {
                width: width.map_or(u8::MAX, |width| width * u8::from(stencils.vectorises(overload, width))),
                arity: signature.inputs.len() as u8,
                overload: Some(overload),
                chain: 0,
                commutative: stencils.ops.laws(overload).any(|law| law == Law::Commutative),
            }
        });
        *recent = Some((overload, class));
        class
    }
}
