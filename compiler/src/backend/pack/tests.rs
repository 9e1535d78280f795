//! Packed kernels against their scalar selves, and the lane checker against damaged ones.

use std::sync::Arc;

use roneo_stencil_db::{Archive, Shuffle};

use super::{Packed, pack};
use crate::backend::check::check_packing;
use crate::backend::layered::{layered, run};
use crate::backend::stencils::Stencils;
use crate::backend::usage::Usage;
use crate::kernel::{Instruction, Kernel, Place, Value};

/// Every target that this machine runs: they differ in width, and in how they move lanes.
fn archives() -> Vec<Arc<Archive>> {
    let all = roneo_stencil_db::targets().into_iter().map(|target| Archive::find(&target).unwrap());
    all.filter(|archive| roneo_runner::host_runs(&archive.platform().isa, &archive.platform().features))
        .collect()
}

fn packed(kernel: &Kernel, archive: &Archive) -> Option<Packed> {
    pack(kernel, &Usage::of(kernel), &Stencils::of(archive).unwrap())
}

#[test]
fn packing_changes_no_bit() {
    let (archives, mut vectorised) = (archives(), 0);
    for (seed, archive) in (0..1500).zip(archives.iter().flat_map(|archive| [archive; 8]).cycle()) {
        let (kernel, inputs) = layered(archive, seed);
        let Some(packed) = packed(&kernel, archive) else { continue };
        check_packing(&kernel, &packed, archive).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        let outputs = [&kernel, &packed.kernel].map(|kernel| {
            run(kernel, archive, &inputs).unwrap_or_else(|error| panic!("seed {seed}: {error}"))
        });
        assert_eq!(outputs[0], outputs[1], "seed {seed}");
        vectorised += 1;
    }
    assert!(vectorised > 400, "only {vectorised} kernels were vectorised");
}

#[test]
fn whatever_the_lane_checker_accepts_computes_the_same() {
    let (archives, mut refused) = (archives(), 0);
    for (seed, archive) in (0..48).zip(archives.iter().flat_map(|archive| [archive; 8]).cycle()) {
        let (kernel, inputs) = layered(archive, seed);
        let Some(mut packed) = packed(&kernel, archive) else { continue };
        let expected = run(&kernel, archive, &inputs).unwrap();
        for at in 0..packed.claims.len() {
            let original = packed.kernel.instructions[at];
            let damaged = match original {
                Instruction::Shuffle(Shuffle::Even(bytes), operands) => {
                    Instruction::Shuffle(Shuffle::Odd(bytes), operands)
                }
                Instruction::Shuffle(shuffle, [a, b]) => Instruction::Shuffle(shuffle, [b, a]),
                Instruction::Apply(overload, [a, b, c]) => Instruction::Apply(overload, [b, a, c]),
                Instruction::Permute([a, b, numbers]) if at % 2 == 0 => Instruction::Permute([b, a, numbers]),
                Instruction::Permute([a, b, numbers]) => Instruction::Permute([a, b, Value(numbers.0 - 1)]),
                Instruction::Splat(a) => Instruction::Splat(Value(a.0.saturating_sub(1))),
                other => other.map_place(|place| Place { offset: place.offset + 8, ..place }),
            };
            packed.kernel.instructions[at] = damaged;
            match check_packing(&kernel, &packed, archive)
                .and_then(|()| run(&packed.kernel, archive, &inputs))
            {
                Ok(found) => assert_eq!(found, expected, "seed {seed}: {original:?} became {damaged:?}"),
                Err(_) => refused += 1,
            }
            packed.kernel.instructions[at] = original;
        }
    }
    assert!(refused > 500, "only {refused} were refused");
}
