//! Swaps ops for cheaper ones that give the same bits.
//!
//! A `minimum` or `maximum` against a constant need not look for NaN or signed zeros on both sides, the sine
//! and cosine of one angle can share their range reduction, and half of a complex number is only a load.

#[cfg(test)]
mod tests;

use std::borrow::Cow;

use roneo_ir::kernel::{Builder, Instruction, Kernel, Value};
use roneo_stencil_db::{Archive, Class, Implementation, Kind};
use roneo_types::{Category, DType, Literal, Overload};
use rustc_hash::FxHashMap;

/// The kernel with its substitutions, or `None` if it has none.
pub(super) fn substitute(kernel: &Kernel, archive: &Archive) -> Option<Kernel> {
    let [minimum, maximum, sin, cos, real, imag] =
        ["minimum", "maximum", "sin", "cos", "real", "imag"].map(|name| archive.ops().find(name));
    let mut new = Cow::Borrowed(kernel);
    // The sines and cosines since the last branch that have no partner yet, by angle and by whether they are sines.
    let (mut single, mut pairs) = (FxHashMap::default(), Vec::new());
    for (value, instruction) in (0..).map(Value).zip(&kernel.instructions) {
        match *instruction {
            Instruction::Apply(old, [a, b, _]) if [minimum, maximum].contains(&Some(old.op)) => {
                let bounded = |(a, bound)| bounded(kernel, archive, old, Some(old.op) == maximum, a, bound);
                if let Some(cheaper) = [(a, b), (b, a)].into_iter().find_map(bounded) {
                    new.to_mut().instructions[value.index()] = cheaper;
                }
            }
            Instruction::Apply(Overload { op, .. }, [angle, ..])
                if [sin, cos].contains(&Some(op)) && kernel.kind(value) == Kind::scalar(DType::F32) =>
            {
                let is_sine = Some(op) == sin;
                match single.remove(&(angle, !is_sine)) {
                    Some(first) => pairs.push(Pair { angle, first, second: value, sine_first: !is_sine }),
                    None => drop(single.insert((angle, is_sine), value)),
                }
            }
            Instruction::Apply(Overload { op, .. }, [whole, ..])
                if [real, imag].contains(&Some(op))
                    && kernel.kind(whole).dtype.category() == Category::Complex
                    && archive.machine().class(kernel.kind(value)) != Class::Memory =>
            {
                let offset = if Some(op) == imag { kernel.kind(value).dtype.bytes() as u8 } else { 0 };
                new.to_mut().instructions[value.index()] = Instruction::Part(whole, offset);
            }
            other if other.is_control() => single = FxHashMap::default(),
            _ => {}
        }
    }
    if !pairs.is_empty()
        && let Some(cis) = archive.ops().named("cis", &[DType::F32], DType::C64)
    {
        return Some(share_reductions(new.into_owned(), cis, pairs));
    }
    if let Cow::Owned(kernel) = new { Some(kernel) } else { None }
}

/// The size of an op's shortest in-line form, or more than any if it is a call.
fn size(archive: &Archive, overload: Overload, lanes: u8) -> Option<u32> {
    match &archive.method(overload, lanes)?.implementation {
        Implementation::Inline(forms) => forms.iter().map(|form| archive.stencil_bytes(form.stencil)).min(),
        Implementation::Call(_) => Some(u32::MAX),
    }
}

/// What computes the `minimum` or `maximum` of `a` and `bound` in less code, if `bound` is a constant that allows it.
fn bounded(
    kernel: &Kernel,
    archive: &Archive,
    old: Overload,
    is_maximum: bool,
    a: Value,
    bound: Value,
) -> Option<Instruction> {
    let Instruction::Constant(id) = kernel[bound] else { return None };
    let Literal::Float(constant) = kernel.scalars[id as usize].to_literal() else { return None };
    // `at_least` and `at_most` keep `a` in a tie, which is wrong only if the bound is the zero that should win.
    let wins_ties = constant == 0.0 && constant.is_sign_positive() == is_maximum;
    let (name, operands) = match (is_maximum, wins_ties) {
        _ if constant.is_nan() => return None,
        (true, true) => ("relu", &[a][..]),
        (true, false) => ("at_least", &[a, bound][..]),
        (false, false) => ("at_most", &[a, bound][..]),
        (false, true) => return None,
    };
    let Kind { dtype, lanes } = kernel.kind(bound);
    let new = archive.ops().named(name, &[dtype; 2][..operands.len()], dtype)?;
    (size(archive, new, lanes)? <= size(archive, old, lanes)?).then(|| Builder::application(new, operands))
}

/// A sine and a cosine of one angle, in one straight run of code.
struct Pair {
    angle: Value,
    first: Value,
    second: Value,
    sine_first: bool,
}

/// Computes each pair by one `cis`, at the place of its first.
fn share_reductions(mut kernel: Kernel, cis: Overload, mut pairs: Vec<Pair>) -> Kernel {
    pairs.sort_unstable_by_key(|pair| pair.first);
    // A `cis` goes in before each pair's first, and all that follows moves up.
    let mut moved = Vec::with_capacity(kernel.instructions.len());
    for (count, end) in
        pairs.iter().map(|pair| pair.first.0).chain([kernel.instructions.len() as u32]).enumerate()
    {
        moved.extend((moved.len() as u32..end).map(|position| Value(position + count as u32)));
    }
    let moved = |value: Value| moved[value.index()];
    kernel.instructions.iter_mut().for_each(|instruction| *instruction = instruction.map_operands(moved));
    for pair in &pairs {
        for (value, is_sine) in [(pair.first, pair.sine_first), (pair.second, !pair.sine_first)] {
            let offset = if is_sine { DType::F32.bytes() as u8 } else { 0 };
            kernel.instructions[value.index()] = Instruction::Part(Value(moved(pair.first).0 - 1), offset);
        }
    }
    kernel.instructions =
        inserted(&kernel.instructions, &pairs, |pair| Builder::application(cis, &[moved(pair.angle)]));
    kernel.kinds = inserted(&kernel.kinds, &pairs, |_| Kind::scalar(DType::C64));
    kernel.origins = inserted(&kernel.origins, &pairs, |pair| kernel.origins[pair.first.index()]);
    kernel.renumber_data(kernel.buffers.len(), moved);
    kernel
}

/// A column of the kernel, with one more entry before each pair's first.
fn inserted<T: Copy>(column: &[T], pairs: &[Pair], entry: impl Fn(&Pair) -> T) -> Vec<T> {
    let (mut longer, mut copied) = (Vec::with_capacity(column.len() + pairs.len()), 0);
    for pair in pairs {
        longer.extend_from_slice(
            &column[std::mem::replace(&mut copied, pair.first.index())..pair.first.index()],
        );
        longer.push(entry(pair));
    }
    longer.extend_from_slice(&column[copied..]);
    longer
}
