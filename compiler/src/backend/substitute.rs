//! Swaps ops for cheaper ones that give the same bits.
//!
//! A `minimum` or `maximum` against a constant need not look for NaN or signed zeros on both sides, and the
//! sine and cosine of one angle can share their range reduction.

use std::borrow::Cow;

use roneo_stencil_db::{Archive, Implementation, Kind};
use roneo_types::{DType, Literal, Overload};
use rustc_hash::FxHashMap;

use crate::kernel::{Buffer, BufferId, Builder, Instruction, Kernel, Place, Storage, Value};

/// The kernel with its substitutions, or `None` if it has none.
pub(super) fn substitute(kernel: &Kernel, archive: &Archive) -> Option<Kernel> {
    let [minimum, maximum, sin, cos] =
        ["minimum", "maximum", "sin", "cos"].map(|name| archive.ops().find(name));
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
            other if other.is_control() => single = FxHashMap::default(),
            _ => {}
        }
    }
    if let Some(cis) = overload(archive, "cis", &[DType::F32], DType::C64).filter(|_| !pairs.is_empty()) {
        return Some(share_reductions(new.into_owned(), cis, pairs));
    }
    if let Cow::Owned(kernel) = new { Some(kernel) } else { None }
}

fn overload(archive: &Archive, name: &str, inputs: &[DType], output: DType) -> Option<Overload> {
    archive.ops().find(name).and_then(|op| archive.ops().overload(op, inputs, output))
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
    let new = overload(archive, name, &[dtype; 2][..operands.len()], dtype)?;
    (size(archive, new, lanes)? <= size(archive, old, lanes)?).then(|| Builder::application(new, operands))
}

/// A sine and a cosine of one angle, in one straight run of code.
struct Pair {
    angle: Value,
    first: Value,
    second: Value,
    sine_first: bool,
}

/// Computes each pair by one `cis`, at the place of its first, and reads both from memory.
fn share_reductions(mut kernel: Kernel, cis: Overload, mut pairs: Vec<Pair>) -> Kernel {
    let mut added = Vec::new();
    pairs.sort_unstable_by_key(|pair| pair.first);
    for pair in &pairs {
        let buffer = BufferId(kernel.buffers.len() as u32);
        kernel.buffers.push(Buffer { storage: Storage::Scratch, bytes: DType::C64.bytes() });
        for (value, is_sine) in [(pair.first, pair.sine_first), (pair.second, !pair.sine_first)] {
            kernel.instructions[value.index()] =
                Instruction::Load(Place::at(buffer, if is_sine { 4 } else { 0 }));
        }
        added.push((pair.first, pair.angle, Place::at(buffer, 0)));
    }

    // Two instructions go in before each pair's first, and all that follows moves up.
    let moved = |value: Value| Value(value.0 + 2 * pairs.partition_point(|pair| pair.first <= value) as u32);
    let (instructions, kinds, origins) = (&mut kernel.instructions, &mut kernel.kinds, &mut kernel.origins);
    let old = (0..)
        .map(Value)
        .zip(std::mem::take(instructions))
        .zip(std::mem::take(kinds))
        .zip(std::mem::take(origins));
    let mut added = added.into_iter().peekable();
    for (((value, instruction), kind), origin) in old {
        if let Some((_, angle, place)) = added.next_if(|(first, ..)| *first == value) {
            let both = Value(instructions.len() as u32);
            instructions
                .extend([Builder::application(cis, &[moved(angle)]), Instruction::Store(place, both)]);
            kinds.extend([Kind::scalar(DType::C64); 2]);
            origins.extend([origin; 2]);
        }
        instructions.push(instruction.map_operands(moved));
        kinds.push(kind);
        origins.push(origin);
    }
    kernel.strides.iter_mut().flatten().for_each(|(term, _)| *term = moved(*term));
    for buffer in &mut kernel.buffers {
        if let Storage::Local(owner) = &mut buffer.storage {
            *owner = moved(*owner);
        }
    }
    kernel
}

#[cfg(test)]
mod tests {
    use roneo_runner::{Image, Port, Role};
    use smallvec::smallvec;

    use super::*;

    const EDGES: [f32; 10] =
        [0.0, -0.0, 1.5, -2.5, 4.0, 6400.5, f32::INFINITY, f32::NEG_INFINITY, f32::NAN, -1e-45];

    /// Stores each formula's value for each edge, in a loop, and gives the ops that were swapped in.
    fn run(
        archive: &Archive,
        formulas: impl Fn(&mut Builder, Value) -> Vec<Value>,
    ) -> (Vec<u32>, Vec<String>) {
        let (mut builder, bytes) = (Builder::with_capacity(0), 16 * EDGES.len() as u32);
        let table =
            builder.buffer(Storage::Constant(bytemuck::bytes_of(&EDGES).to_vec()), 4 * EDGES.len() as u32);
        let output = builder.buffer(Storage::Fixed(0), bytes);
        // This pair comes before the loop, so that the loop's own position moves.
        let one = builder.constant(1_f32.into(), 1);
        formulas(&mut builder, one);
        let (counter, _) = builder.begin_loop(EDGES.len() as u32, &[]);
        let place = builder.place(table, 0, smallvec![(counter, 4)]);
        let edge = builder.load(place, Kind::scalar(DType::F32));
        for (offset, value) in (0..).step_by(4).zip(formulas(&mut builder, edge)) {
            let place = builder.place(output, offset, smallvec![(counter, 16)]);
            builder.store(place, value);
        }
        builder.end_loop(&[], None);
        let kernel = builder.finish(bytes);

        let mut contents = crate::backend::compile(&kernel, archive).unwrap().into_contents(archive);
        contents.ports.push(Port::new("y", Role::Output, DType::F32, &[bytes / 4], 0));
        let mut device = archive.emulate().unwrap();
        device.load(&Image::new(contents).unwrap()).unwrap();
        device.step().unwrap();
        let bits = device
            .get_named::<f32>(Role::Output, "y")
            .unwrap()
            .into_iter()
            .map(|y| if y.is_nan() { u32::MAX } else { y.to_bits() });
        let swapped =
            substitute(&kernel, archive).unwrap_or_default().instructions.into_iter().filter_map(|new| {
                match new {
                    Instruction::Apply(overload, _) => Some(archive.ops()[overload.op].name.clone()),
                    _ => None,
                }
            });
        (bits.collect(), swapped.collect())
    }

    fn apply(archive: &Archive, builder: &mut Builder, name: &str, operands: &[Value]) -> Value {
        let overload = overload(archive, name, &[DType::F32; 2][..operands.len()], DType::F32).unwrap();
        builder.apply(overload, operands, Kind::scalar(DType::F32))
    }

    /// The same number, no longer known to be a constant or to be the same value.
    fn disguised(archive: &Archive, builder: &mut Builder, value: Value) -> Value {
        let negated = apply(archive, builder, "negative", &[value]);
        apply(archive, builder, "negative", &[negated])
    }

    #[test]
    fn a_constant_bound_gives_the_bits_of_an_unknown_one() {
        let archive = Archive::find("cortex-m4f").unwrap();
        for bound in EDGES {
            let [(known, swapped), (unknown, unswapped)] = [false, true].map(|hidden| {
                run(&archive, |builder, x| {
                    let bound = builder.constant(bound.into(), 1);
                    let bound = if hidden { disguised(&archive, builder, bound) } else { bound };
                    let x = disguised(&archive, builder, x);
                    let both_ways =
                        |name| [[x, bound], [bound, x]].map(|pair| apply(&archive, builder, name, &pair));
                    ["minimum", "maximum"].map(both_ways).concat()
                })
            });
            assert_eq!(known, unknown, "{bound}");
            assert!(unswapped.is_empty());
            assert_eq!(swapped.is_empty(), bound.is_nan(), "{bound}");
        }
    }

    #[test]
    fn a_shared_reduction_gives_the_bits_of_two() {
        let archive = Archive::find("cortex-m4f").unwrap();
        for order in [["sin", "cos"], ["cos", "sin"]] {
            let [(shared, swapped), (apart, unswapped)] = [false, true].map(|hidden| {
                run(&archive, |builder, x| {
                    let first = apply(&archive, builder, order[0], &[x]);
                    let x = if hidden { disguised(&archive, builder, x) } else { x };
                    vec![first, apply(&archive, builder, order[1], &[x])]
                })
            });
            assert_eq!(shared, apart);
            assert_eq!((swapped, unswapped), (vec!["cis".to_owned(); 2], Vec::new()));
        }
    }
}
