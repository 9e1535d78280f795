//! The checker against allocations that are broken on purpose.

use std::cell::RefCell;
use std::sync::Arc;

use roneo_runner::Contents;
use roneo_stencil_db::{Archive, Kind, Reg};
use roneo_types::DType::{self, Bool, C64, F32, I32};
use roneo_types::Scalar;
use smallvec::smallvec;

use super::check;
use crate::backend::runner::{Runner, WIDTHS};
use crate::backend::schedule::schedule;
use crate::backend::stencils::Stencils;
use crate::backend::step::{Allocation, Location, Role, Step};
use crate::backend::usage::Usage;
use crate::backend::{Error, Fault, allocate, stitch};
use crate::kernel::{Builder, Instruction, Kernel, Place, Storage, Value};

const INPUTS: u32 = 40;
const FIXED_BYTES: u32 = 512;

struct Case {
    runner: RefCell<Runner>,
    archive: Arc<Archive>,
    kernel: Kernel,
    allocation: Allocation,
}

/// A kernel with spills around a call, a value that fits no register, two scratch buffers, nested loops with
/// an early exit, a run-time index and an `If`.
fn kernel(archive: &Archive) -> Kernel {
    let ops = archive.ops();
    let apply = |b: &mut Builder, name: &str, operands: &[Value], output: DType| {
        let inputs: Vec<_> = operands.iter().map(|&operand| b.kind(operand).dtype).collect();
        b.apply(
            ops.overload(ops.find(name).unwrap(), &inputs, output).unwrap(),
            operands,
            Kind::scalar(output),
        )
    };
    let mut builder = Builder::with_capacity(0);
    let (b, float) = (&mut builder, Kind::scalar(F32));
    let (input, output) = (b.buffer(Storage::Fixed(0), 4 * INPUTS), b.buffer(Storage::Fixed(256), 256));
    let (first, second) = (b.scratch(24), b.scratch(24));
    let x: Vec<_> = (0..INPUTS as i32).map(|i| b.load(Place::at(input, 4 * i), float)).collect();
    let products: Vec<_> = x.windows(2).map(|pair| apply(b, "multiply", pair, F32)).collect();
    let sine = apply(b, "sin", &[products[0]], F32);
    let total = products.iter().fold(sine, |total, &p| {
        let scaled = apply(b, "multiply", &[p, sine], F32);
        let less = apply(b, "subtract", &[scaled, p], F32);
        apply(b, "add", &[total, less], F32)
    });
    let z = apply(b, "complex", &[total, sine], C64);
    b.store(Place::at(output, 8), z);

    let (i, _) = b.begin_loop(6, &[]);
    let [from, up, down] = [(input, 0, 4), (first, 0, 4), (second, 20, -4)]
        .map(|(buffer, offset, stride)| b.place(buffer, offset, smallvec![(i, stride)]));
    let element = b.load(from, float);
    let (sum, product) =
        (apply(b, "add", &[element, total], F32), apply(b, "multiply", &[element, sine], F32));
    b.store(up, sum);
    b.store(down, product);
    b.end_loop(&[], None);

    let (zero, one, three) = (
        b.constant(Scalar::from(0i32), 1),
        b.constant(Scalar::from(1i32), 1),
        b.constant(Scalar::from(3i32), 1),
    );
    let (row, outer) = b.begin_loop(6, &[zero, x[1]]);
    let (column, inner) = b.begin_loop(6, &[outer[1]]);
    let index = b.clamp(outer[0], 6);
    let places = [b.place(first, 0, smallvec![(column, 4)]), b.place(second, 0, smallvec![(index, 4)])];
    let factors = places.map(|place| b.load(place, float));
    let term = apply(b, "divide", &factors, F32);
    let next = apply(b, "subtract", &[term, inner[0]], F32);
    b.end_loop(&[next], None);
    let count = apply(b, "add", &[outer[0], one], I32);
    let (is_late, is_done) = (apply(b, "less", &[one, count], Bool), apply(b, "less", &[three, count], Bool));
    b.begin_if(is_late);
    let (kept, place) = (apply(b, "exp", &[x[2]], F32), b.place(output, 16, smallvec![(row, 4)]));
    let kept = apply(b, "add", &[kept, next], F32);
    b.store(place, kept);
    b.end_if();
    b.end_loop(&[count, next], Some(is_done));
    b.store(Place::at(output, 0), next);
    builder.finish(FIXED_BYTES)
}

fn allocated(kernel: &Kernel, archive: &Archive) -> Allocation {
    let (usage, stencils) = (Usage::of(kernel), Stencils::of(archive).unwrap());
    allocate(kernel, &usage, &schedule(kernel, &usage, &stencils), &stencils).unwrap()
}

impl Case {
    fn new(target: &str) -> Case {
        let archive = Archive::find(target).unwrap();
        let kernel = kernel(&archive);
        let allocation = allocated(&kernel, &archive);
        Case { runner: Runner::new(target).into(), archive, kernel, allocation }
    }

    /// The code, if the checker accepts the allocation.
    fn code(&self, allocation: &Allocation) -> Result<Contents, Fault> {
        let checked = check(&self.kernel, &self.archive, allocation).map_err(|error| match error {
            Error::Refused { fault, .. } => fault,
            other => panic!("{other}"),
        })?;
        let code =
            stitch::stitch(&self.kernel, &self.archive, &Stencils::of(&self.archive).unwrap(), checked);
        Ok(code.unwrap().into_contents(&self.archive))
    }

    /// The frame's ports after a step.
    fn run(&self, code: Contents) -> Vec<u8> {
        let mut memory: Vec<u8> = (0..INPUTS).flat_map(|i| (0.3 + i as f32 / 7.0).to_le_bytes()).collect();
        memory.resize(FIXED_BYTES as usize, 0);
        self.runner.borrow_mut().step(code, &memory)
    }

    fn fault_after(&self, damage: impl FnOnce(&mut Allocation)) -> Fault {
        let mut allocation = self.allocation.clone();
        damage(&mut allocation);
        self.code(&allocation).expect_err("the damage went unnoticed")
    }
}

/// Every change of one register or number in a step.
fn altered(step: Step, registers: &[Reg]) -> Vec<Step> {
    let mut variants = Vec::new();
    for &reg in registers {
        match step {
            Step::Run { stencil, operands, source, part } => variants.extend((0..7).map(|field| {
                let mut operands = operands;
                match field {
                    0..3 => operands.inputs[field] = reg,
                    3 => operands.result = reg,
                    4 => operands.base = reg,
                    5 => operands.number += 4 * u32::from(reg.0),
                    _ => operands.number = operands.number.saturating_sub(4 * u32::from(reg.0)),
                }
                Step::Run { stencil, operands, source, part }
            })),
            Step::StopIf { test, counter } => {
                variants.extend([Step::StopIf { test: reg, counter }, Step::StopIf { test, counter: reg }])
            }
            Step::Repeat { .. } => variants.push(Step::Repeat { counter: reg }),
            Step::Skip { source, .. } => variants.push(Step::Skip { source, test: reg }),
            _ => {}
        }
    }
    variants.retain(|variant| *variant != step);
    variants
}

#[test]
fn whatever_the_checker_accepts_computes_the_same() {
    WIDTHS.map(Case::new).iter().for_each(damage_each_step);
}

fn damage_each_step(case: &Case) {
    let intact = case.code(&case.allocation).unwrap();
    let expected = case.run(intact.clone());
    let registers: Vec<_> = (0..case.archive.machine().register_names.len() as u8).map(Reg).collect();
    let (mut refused, mut harmless) = (0, 0);
    let mut judge = |damage: &dyn Fn(&mut Vec<Step>)| {
        let mut allocation = case.allocation.clone();
        damage(&mut allocation.steps);
        match case.code(&allocation) {
            // The stencil has no such field.
            Ok(code) if code == intact => {}
            Ok(code) => {
                assert!(case.run(code) == expected, "accepted: {:#?}", allocation.steps);
                harmless += 1;
            }
            Err(_) => refused += 1,
        }
    };
    for (at, &step) in case.allocation.steps.iter().enumerate() {
        judge(&|steps| _ = steps.remove(at));
        judge(&|steps| steps.insert(at, step));
        judge(&|steps| steps.swap(at, at.saturating_sub(1)));
        for variant in altered(step, &registers).into_iter().skip(at % 3).step_by(3) {
            judge(&|steps| steps[at] = variant);
        }
    }
    assert!(refused > 3_000 && harmless > 0, "{refused} refused, {harmless} harmless");
}

#[test]
fn names_each_kind_of_damage() {
    let case = Case::new("x86_64-v3");
    let last = case.allocation.steps.len() - 1;
    let stop = case.allocation.steps.iter().position(|step| matches!(step, Step::StopIf { .. })).unwrap();
    let join = case.allocation.steps.iter().position(|step| *step == Step::Join).unwrap();
    assert!(matches!(case.fault_after(|a| _ = a.steps.remove(last)), Fault::StoreOrder(_)));
    assert_eq!(case.fault_after(|a| _ = a.steps.remove(stop)), Fault::LoopState);
    assert_eq!(case.fault_after(|a| _ = a.steps.remove(join)), Fault::WrongControl);
    assert_eq!(case.fault_after(|a| a.frame_bytes = a.slots_start + 8), Fault::BadSlot);
    assert!(matches!(case.fault_after(|a| a.offsets[2] += 4), Fault::WrongAddress(_)));
    let misdeclare = |entry: &mut (Location, Role)| entry.1 = Role::Cursor(8);
    assert!(matches!(case.fault_after(|a| misdeclare(&mut a.loops[0][1])), Fault::WrongAddress(_)));
}

#[test]
fn refuses_a_loop_that_runs_past_its_buffer() {
    let mut case = Case::new("x86_64-v3");
    let count = case.kernel.instructions.iter_mut().find(|i| matches!(i, Instruction::Loop(_))).unwrap();
    *count = Instruction::Loop(7);
    let refusal = crate::backend::compile(&case.kernel, &case.archive).unwrap_err();
    assert!(matches!(refusal, Error::Refused { fault: Fault::OutOfBounds(_), .. }), "{refusal}");
}

#[test]
fn refuses_buffers_that_overlap_while_they_hold_data() {
    let mut case = Case::new("x86_64-v3");
    // Allocate as if both scratch buffers were at one address, then show the checker the true kernel.
    let mut merged = case.kernel.clone();
    merged.fixed_bytes += 64;
    merged.buffers[2..].iter_mut().for_each(|buffer| buffer.storage = Storage::Fixed(FIXED_BYTES));
    case.allocation = allocated(&merged, &case.archive);
    assert_eq!(case.fault_after(|_| {}), Fault::BadBuffer(3));
}
