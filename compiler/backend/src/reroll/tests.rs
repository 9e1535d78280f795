//! Rolled kernels against their straight selves, and their checker against damaged ones.

use roneo_ir::kernel::{Instruction, Kernel, Place, Value};
use roneo_stencil_db::Archive;

use super::{Policy, Rerolled, reroll};
use crate::check::check_rerolling;
use crate::layered::{layered, run};
use crate::runner::{Runner, WIDTHS};
use crate::schedule::schedule;
use crate::slp::vectorise;
use crate::stencils::Stencils;
use crate::usage::Usage;

/// Rolls whatever can be rolled.
fn rolled(kernel: &Kernel, archive: &Archive, seed: u64) -> Option<Rerolled> {
    let policy =
        Policy { shortest_kernel: 0, shortest_body: [1, 4, 8][seed as usize % 3], least_saving: 1, lanes: 1 };
    let usage = Usage::of(kernel);
    reroll(
        kernel,
        &usage,
        &schedule(kernel, &usage, &Stencils::of(archive).unwrap()),
        archive.machine(),
        policy,
    )
}

#[test]
fn rolling_changes_no_bit() {
    let (mut runners, mut loops, mut carries) = (WIDTHS.map(Runner::new), 0, 0);
    for seed in 0..600 {
        let runner = &mut runners[seed as usize / 120];
        let archive = runner.archive.clone();
        let stencils = Stencils::of(&archive).unwrap();
        let (mut kernel, inputs) = layered(&archive, seed);
        let expected = run(&kernel, runner, &inputs).unwrap();
        if let Some(packed) = vectorise(&kernel, &Usage::of(&kernel), &stencils).filter(|_| seed % 5 == 0) {
            kernel = packed.kernel;
        }
        for _ in 0..2 {
            let Some(rolled) = rolled(&kernel, &archive, seed) else { break };
            let found = check_rerolling(&kernel, &rolled, &archive)
                .and_then(|()| run(&rolled.kernel, runner, &inputs));
            assert_eq!(found.unwrap_or_else(|error| panic!("seed {seed}: {error}")), expected, "seed {seed}");
            let is_carry = |head: &&Value| matches!(rolled.kernel[Value(head.0 + 1)], Instruction::Carry(_));
            (loops, carries) =
                (loops + rolled.loops.len(), carries + rolled.loops.iter().filter(is_carry).count());
            kernel = rolled.kernel;
        }
    }
    assert!(loops > 600 && carries > 50, "only {loops} loops were made, {carries} of them with carries");
}

#[test]
fn whatever_the_checker_accepts_computes_the_same() {
    let (mut runners, mut refused) = (WIDTHS.map(Runner::new), 0);
    for seed in 0..60 {
        let runner = &mut runners[seed as usize / 12];
        let archive = runner.archive.clone();
        let (kernel, inputs) = layered(&archive, seed);
        let Some(mut rolled) = rolled(&kernel, &archive, seed) else { continue };
        let expected = run(&kernel, runner, &inputs).unwrap();
        for at in 0..rolled.kernel.instructions.len() {
            let original = rolled.kernel.instructions[at];
            let earlier = |value: Value| Value(value.0.saturating_sub(1));
            let damaged = match original {
                Instruction::Loop(count) => Instruction::Loop(count - 1 + 2 * (seed as u32 % 2)),
                Instruction::Constant(id) => Instruction::Constant(id.saturating_sub(1)),
                Instruction::Next(carry, next) => Instruction::Next(carry, earlier(next)),
                Instruction::Store(..) if seed % 2 == 0 => original.map_operands(earlier),
                _ if original.place().is_none() => original.map_operands(earlier),
                _ if at % 2 == 0 => original.map_place(|place| Place::at(place.buffer, place.offset)),
                _ => original.map_place(|place| Place { offset: place.offset + 8, ..place }),
            };
            if damaged == original {
                continue;
            }
            rolled.kernel.instructions[at] = damaged;
            match check_rerolling(&kernel, &rolled, &archive)
                .and_then(|()| run(&rolled.kernel, runner, &inputs))
            {
                Ok(found) => assert_eq!(found, expected, "seed {seed}: {original:?} became {damaged:?}"),
                Err(_) => refused += 1,
            }
            rolled.kernel.instructions[at] = original;
        }
    }
    assert!(refused > 3000, "only {refused} were refused");
}
