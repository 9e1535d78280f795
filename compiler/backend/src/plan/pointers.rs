//! Chooses the pointers through which varying places are reached.
//!
//! Each pointer adds one term to its parent: a loop's term makes it an induction variable, which moves on every iteration.
//! Places with the same terms share a pointer as far as the offset field reaches, even across buffers.

use roneo_ir::kernel::{Instruction, Kernel, Place, Storage, Value};
use roneo_stencil_db::{Primitive, Reach};
use rustc_hash::FxHashMap;

use super::Var;
use crate::Error;
use crate::layout::Layout;
use crate::stencils::Stencils;

/// What a buffer's offset counts from.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Root {
    Register(Var),
    /// The address at this offset in the frame.
    Borrowed(u32),
}

#[derive(Clone, Copy)]
pub(super) struct Pointer {
    pub root: Root,
    /// A position in [`Pointers::all`], or none for the root itself.
    pub parent: Option<usize>,
    pub stride: i32,
    /// Its distance from the root when every term is zero.
    pub anchor: i64,
    /// How much further its accesses' offsets could reach.
    pub slack: i64,
}

#[derive(Default)]
pub(super) struct Pointers {
    pub all: Vec<Pointer>,
    /// The pointers that each `Loop` or `Clamp` adds its term to.
    pub by_term: FxHashMap<Value, Vec<usize>>,
    /// The pointer of each load or store with terms.
    pub by_access: FxHashMap<Value, usize>,
}

/// A place's root, and its distance from there when every term is zero.
pub(super) fn locate(kernel: &Kernel, layout: &Layout, place: Place) -> (Root, i64) {
    let buffer = place.buffer.0 as usize;
    let root = match kernel.buffers[buffer].storage {
        Storage::Constant(_) => Root::Register(Var::CONSTANTS),
        Storage::Borrowed(offset) => Root::Borrowed(offset),
        _ => Root::Register(Var::FRAME),
    };
    (root, i64::from(layout.offsets[buffer]) + i64::from(place.offset))
}

/// The first pointer that was made for a root and a list of terms.
type Known<'a> = FxHashMap<(Root, &'a [(Value, i32)]), usize>;

/// How many of a group's latest pointers are tried: one for each misalignment of a vector.
const CANDIDATES: usize = 4;

impl Pointers {
    pub fn choose(
        kernel: &Kernel,
        order: &[Value],
        layout: &Layout,
        stencils: &Stencils,
    ) -> Result<Pointers, Error> {
        let mut pointers = Pointers::default();
        if kernel.strides.len() <= 1 {
            return Ok(pointers);
        }
        let mut accesses = Vec::new();
        for &value in order {
            if let Some(place) = kernel[value].place().filter(|&place| !kernel.terms(place).is_empty()) {
                let (root, distance) = locate(kernel, layout, place);
                accesses.push((kernel.terms(place), root, distance, value));
            }
        }
        // Shorter lists come first, so an inner loop's pointers start from those that the outer one has anyway.
        accesses.sort_unstable();
        let mut known = FxHashMap::default();
        for group in accesses.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
            let mut candidates: Vec<usize> = Vec::new();
            for &(terms, root, distance, value) in group {
                let reach = reach(kernel, value, stencils)?;
                let mut latest = candidates.iter().copied().rev().take(CANDIDATES);
                let pointer =
                    latest.find(|&p| reach.holds(distance - pointers.all[p].anchor)).unwrap_or_else(|| {
                        let pointer = pointers.add(root, terms, distance, &mut known);
                        candidates.push(pointer);
                        pointer
                    });
                let Pointer { anchor, slack, .. } = &mut pointers.all[pointer];
                *slack = (*slack).min(i64::from(reach.max) - (distance - *anchor));
                pointers.by_access.insert(value, pointer);
            }
        }
        Ok(pointers)
    }

    fn add<'a>(
        &mut self,
        root: Root,
        terms: &'a [(Value, i32)],
        anchor: i64,
        known: &mut Known<'a>,
    ) -> usize {
        let mut parent = None;
        for (depth, &(term, stride)) in terms.iter().enumerate() {
            let fresh = self.all.len();
            let shared = *known.entry((root, &terms[..=depth])).or_insert(fresh);
            if shared != fresh && depth + 1 < terms.len() {
                parent = Some(shared);
                continue;
            }
            self.all.push(Pointer { root, parent, stride, anchor, slack: i64::MAX });
            self.by_term.entry(term).or_default().push(fresh);
            parent = Some(fresh);
        }
        self.all.len() - 1
    }
}

fn reach(kernel: &Kernel, access: Value, stencils: &Stencils) -> Result<Reach, Error> {
    let kind = kernel.kind(access);
    Ok(match kernel[access] {
        Instruction::Store(..) => stencils.store(kind)?.reach,
        Instruction::Broadcast(_) => stencils.primitive(Primitive::Broadcast(kind))?.reach,
        _ => stencils.load(kind)?.reach,
    })
}
