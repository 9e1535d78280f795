//! Finds what may differ between the instances of a batch. The rest stays scalar.

use roneo_ir::kernel::{Instruction, Kernel, Place, Storage, Value};
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Debug, Default)]
pub(super) struct Divergence {
    /// For each buffer, whether its contents may differ.
    pub buffers: Vec<bool>,
    /// The carries that may differ, and the loops and conditional blocks that only some instances may run.
    pub values: FxHashSet<Value>,
    /// The stores that an instance which sits out their block must not make, since others would see them.
    pub masked: FxHashSet<Value>,
    /// For each loop, the values from within it that are used after it, in order.
    pub escapes: FxHashMap<Value, Vec<Value>>,
    /// The last instruction of each block, by its first.
    pub ends: FxHashMap<Value, Value>,
}

impl Divergence {
    /// `buffers` tells which buffers differ from the start.
    pub fn of(kernel: &Kernel, buffers: Vec<bool>) -> Divergence {
        let mut divergence = Divergence { buffers, ..Divergence::default() };
        let mut spans: Vec<Option<(Value, Value)>> = vec![None; kernel.buffers.len()];
        let mut open = Vec::new();
        // For each value, the innermost block around it.
        let mut blocks: Vec<Option<Value>> = Vec::with_capacity(kernel.instructions.len());
        for (value, instruction) in (0..).map(Value).zip(&kernel.instructions) {
            blocks.push(open.last().copied());
            kernel.for_each_operand(*instruction, |operand| {
                let around = std::iter::successors(blocks[operand.index()], |block| blocks[block.index()]);
                for ended in around.take_while(|block| divergence.ends.contains_key(block)) {
                    divergence.escapes.entry(ended).or_default().push(operand);
                }
            });
            match instruction {
                Instruction::Loop(_) | Instruction::If(_) => open.push(value),
                Instruction::EndLoop(_) | Instruction::EndIf => {
                    divergence.ends.extend(open.pop().zip(Some(value)))
                }
                Instruction::Load(place) | Instruction::Store(place, _) => {
                    spans[place.buffer.0 as usize].get_or_insert((value, value)).1 = value;
                }
                _ => {}
            }
        }
        for (span, buffer) in spans.iter_mut().zip(&kernel.buffers) {
            span.take_if(|_| matches!(buffer.storage, Storage::Fixed(_)));
        }
        for escapes in divergence.escapes.values_mut() {
            escapes.sort_unstable();
            escapes.dedup();
        }
        while divergence.sweep(kernel, &spans) {}
        divergence
    }

    /// Spreads what is known, and tells whether there is more of it. `spans` holds each scratch buffer's
    /// first and last access.
    fn sweep(&mut self, kernel: &Kernel, spans: &[Option<(Value, Value)>]) -> bool {
        let mut differs = vec![false; kernel.instructions.len()];
        let mut changed = false;
        // Each open block, with the innermost block up to it that instances may sit out.
        let mut open: Vec<(Value, Option<Value>)> = Vec::new();
        for (value, &instruction) in (0..).map(Value).zip(&kernel.instructions) {
            let of = |value: Value| differs[value.0 as usize];
            let moves = |place: Place| kernel.strides[place.strides.0 as usize].iter().any(|term| of(term.0));
            let mut mark = |values: &mut FxHashSet<Value>, value, differs: bool| {
                changed |= differs && values.insert(value)
            };
            let divergent = open.last().and_then(|block| block.1);
            let result = match instruction {
                Instruction::Apply(_, operands) => operands.into_iter().any(of),
                Instruction::Load(place) => self.buffers[place.buffer.0 as usize] || moves(place),
                Instruction::Clamp(index, _) => of(index),
                Instruction::Store(place, stored) => {
                    let buffer = place.buffer.0 as usize;
                    let is_private = |block| {
                        spans[buffer].is_some_and(|(first, last)| block < first && last < self.ends[&block])
                    };
                    let is_masked = divergent.is_some_and(|block| !is_private(block));
                    mark(&mut self.masked, value, is_masked);
                    if is_masked || of(stored) || moves(place) {
                        changed |= !std::mem::replace(&mut self.buffers[buffer], true);
                    }
                    false
                }
                Instruction::Carry(first) => {
                    mark(&mut self.values, value, of(first));
                    self.values.contains(&value)
                }
                Instruction::Next(carry, next) => {
                    mark(&mut self.values, carry, of(next));
                    false
                }
                Instruction::Loop(_) | Instruction::If(_) => {
                    mark(&mut self.values, value, matches!(instruction, Instruction::If(test) if of(test)));
                    open.push((value, self.values.contains(&value).then_some(value).or(divergent)));
                    false
                }
                Instruction::EndLoop(until) => {
                    let (start, _) = open.pop().expect("a loop is open");
                    mark(&mut self.values, start, until.is_some_and(of));
                    // Instances that stop at different times leave with different values.
                    for escape in self.escapes.get(&start).into_iter().flatten() {
                        differs[escape.index()] |= self.values.contains(&start);
                    }
                    false
                }
                Instruction::EndIf => {
                    open.pop();
                    false
                }
                _ => false,
            };
            differs[value.0 as usize] = result;
        }
        changed
    }
}
