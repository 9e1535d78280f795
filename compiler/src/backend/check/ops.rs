//! Ops, in line and by routine.

use roneo_stencil_db::{Class, Implementation, Operands, Reg, StencilId};
use roneo_types::{Law, Overload};

use super::state::Symbol;
use super::{Checker, Verdict, require};
use crate::backend::Fault;
use crate::kernel::{Instruction, Value};

/// An overload on some number of lanes, as the archive describes it.
#[derive(Clone, Copy)]
struct Description<'a> {
    key: (Overload, u8),
    implementation: &'a Implementation,
    inputs: &'a [roneo_types::DType],
    output: roneo_types::DType,
    commutative: bool,
}

/// A small cache of descriptions.
#[derive(Default)]
pub(super) struct Recent<'a>([Option<Description<'a>>; 32]);

impl<'a> Checker<'a> {
    /// Describes the op that computes `source`, after proving that its operands have its types.
    #[inline]
    fn describe(
        &mut self,
        source: Value,
        overload: Overload,
        inputs: [Value; 3],
    ) -> Verdict<Description<'a>> {
        let (kind, wrong) = (self.kernel.kind(source), Fault::WrongStencil(source.0));
        let key = (overload, kind.lanes);
        let entry = &mut self.recent.0[(usize::from(overload.op.0) * 3
            + usize::from(overload.signature)
            + usize::from(kind.lanes))
            % 32];
        let description = match *entry {
            Some(description) if description.key == key => description,
            _ => {
                let (ops, repertoire) = (self.archive.ops(), self.archive.repertoire());
                let implementation = repertoire.implementation(overload, kind.lanes).ok_or(wrong)?;
                let (signature, commutative) =
                    (ops.signature(overload), ops.laws(overload).any(|law| law == Law::Commutative));
                *entry.insert(Description {
                    key,
                    implementation,
                    inputs: &signature.inputs,
                    output: signature.output,
                    commutative,
                })
            }
        };
        let is_typed = description.inputs.iter().zip(inputs).all(|(&dtype, input)| {
            let given = self.kernel.kind(input);
            given.dtype == dtype && given.lanes == kind.lanes
        });
        require(is_typed && description.output == kind.dtype, wrong)?;
        Ok(description)
    }

    /// Whether `reg` is one that a field of this value's class takes.
    #[inline]
    pub(super) fn fits(&self, reg: Reg, value: Value) -> bool {
        let is_float = self.machine.class(self.kernel.kind(value)) == Class::Float;
        reg.0 < 64 && if is_float { self.machine.float.has(reg) } else { self.machine.int.has(reg) }
    }

    /// Replays a stencil if it is a form of the op, and says whether it is.
    #[inline]
    pub(super) fn inline(
        &mut self,
        source: Value,
        overload: Overload,
        mut inputs: [Value; 3],
        stencil: StencilId,
        operands: &Operands,
    ) -> Verdict<bool> {
        let description = self.describe(source, overload, inputs)?;
        let Implementation::Inline(forms) = description.implementation else { return Ok(false) };
        let Some(form) = forms.iter().find(|form| form.stencil == stencil) else { return Ok(false) };
        if description.commutative {
            let position = usize::from(form.memory == Some(0));
            let held = self.state.register(operands.inputs[position]).symbol;
            if !self.stands_for(held, inputs[position]) {
                inputs.swap(0, 1);
            }
        }
        let mut is_legal = self.fits(operands.result, source);
        for (position, &input) in inputs[..description.inputs.len()].iter().enumerate() {
            if form.memory == Some(position as u8) {
                let address = self.address(operands, form.reach)?;
                self.memory_holds(&address, input, 0, self.machine.bytes(self.kernel.kind(input)))?;
                is_legal &= operands.base != operands.result;
            } else {
                let reg = operands.inputs[position];
                self.register_holds(reg, input, 0)?;
                is_legal &=
                    self.fits(reg, input) && (reg == operands.result) == (form.tied == Some(position as u8));
            }
        }
        require(is_legal, Fault::IllegalOperands)?;
        self.state.set(operands.result, Symbol::of(source), 0);
        Ok(true)
    }

    pub(super) fn call(&mut self, source: Value) -> Verdict {
        let wrong = Fault::WrongStencil(source.0);
        let Some(&Instruction::Apply(overload, inputs)) = self.instruction(source) else { return Err(wrong) };
        let Implementation::Call(call) = self.describe(source, overload, inputs)?.implementation else {
            return Err(wrong);
        };
        let size_in_memory = |value| {
            let kind = self.kernel.kind(value);
            (self.machine.class(kind) == Class::Memory).then(|| self.machine.bytes(kind))
        };
        let (sizes, result_size) = (inputs.map(size_in_memory), size_in_memory(source));

        // The result's cells are lost first, so that an operand which overlaps them is refused.
        let mut result_slot = None;
        if let Some(bytes) = result_size {
            let address = self.state.linear(call.result)?;
            require(self.state.is_slot(&address), Fault::BadSlot)?;
            self.state.set_slot(address.constant, bytes, Symbol::UNKNOWN, 0)?;
            result_slot = Some((address.constant, bytes));
        }
        for ((&reg, input), size) in call.inputs.iter().zip(inputs).zip(sizes) {
            match size {
                Some(bytes) => {
                    let address = self.state.linear(reg)?;
                    self.memory_holds(&address, input, 0, bytes)?;
                }
                None => self.register_holds(reg, input, 0)?,
            }
        }
        let lost = self
            .machine
            .int
            .iter()
            .chain(self.machine.float.iter())
            .filter(|&reg| !self.machine.preserved.has(reg));
        for reg in lost.chain(call.inputs.iter().copied()).chain([call.result]) {
            self.state.set(reg, Symbol::UNKNOWN, 0);
        }
        match result_slot {
            Some((offset, bytes)) => self.state.set_slot(offset, bytes, Symbol::of(source), 0)?,
            None => self.state.set(call.result, Symbol::of(source), 0),
        }
        Ok(())
    }
}
