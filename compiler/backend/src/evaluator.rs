//! Computes one op by running the host's own stencil, so that a folded constant has a running program's bits.

use std::collections::hash_map::Entry;
use std::sync::{Arc, Mutex, PoisonError};

use roneo_ir::kernel::{Builder, Place, Storage};
use roneo_runner::{Executable, Frame, Image};
use roneo_stencil_db::{Archive, Kind};
use roneo_types::{Overload, Scalar};
use rustc_hash::FxHashMap;

use crate::Error;

/// Operands, then the result, stand this far apart in a frame.
const SPACING: usize = 16;
const RESULT: usize = 3 * SPACING;

/// Runs single ops on this machine. Each overload is compiled on first use.
#[derive(Debug)]
pub struct Evaluator {
    archive: Arc<Archive>,
    frames: Mutex<FxHashMap<Overload, Frame>>,
}

impl Evaluator {
    /// An evaluator on the stencils of an archive that this machine runs.
    pub fn new(archive: Arc<Archive>) -> Evaluator {
        Evaluator { archive, frames: Mutex::default() }
    }

    /// The op's result, for operands of its signature's types.
    pub fn apply(&self, overload: Overload, operands: &[Scalar]) -> Result<Scalar, Error> {
        let mut frames = self.frames.lock().unwrap_or_else(PoisonError::into_inner);
        let frame = match frames.entry(overload) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(self.compile(overload)?),
        };
        for (room, operand) in frame.memory_mut()[..RESULT].chunks_mut(SPACING).zip(operands) {
            room[..operand.bytes().len()].copy_from_slice(operand.bytes());
        }
        frame.step();
        Ok(Scalar::from_bytes(self.archive.ops().output(overload), &frame.memory()[RESULT..]))
    }

    #[allow(unsafe_code)]
    fn compile(&self, overload: Overload) -> Result<Frame, Error> {
        self.archive.check_trusted()?;
        let signature = self.archive.ops().signature(overload);
        let mut builder = Builder::with_capacity(5);
        let place = |builder: &mut Builder, offset: usize| {
            Place::at(builder.buffer(Storage::Fixed(offset as u32), SPACING as u32), 0)
        };
        let mut operands = Vec::new();
        for (position, &dtype) in signature.inputs.iter().enumerate() {
            let input = place(&mut builder, position * SPACING);
            operands.push(builder.load(input, Kind::scalar(dtype)));
        }
        let (result, output) =
            (builder.apply(overload, &operands, Kind::scalar(signature.output)), place(&mut builder, RESULT));
        builder.store(output, result);
        let code = super::compile(&builder.finish((RESULT + SPACING) as u32), &[], &self.archive)?;
        let image = Image::new(code.into_contents(&self.archive))?;
        // SAFETY: the checker has passed the code, and the archive is trusted.
        Ok(unsafe { Executable::load(&image) }?.frame()?)
    }
}
