//! Kernels with far more values than registers, in frames past the reach of an offset. The checker judges each.

use std::fmt;

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use roneo::kernel::{BufferId, Builder, Instruction, Kernel, Place, Storage, Value};
use roneo_stencil_db::{Archive, Kind};
use roneo_types::DType::{self, Bool, C64, F32, F64, I16, I32, I64, U8};
use roneo_types::Scalar;

use crate::harness::{seeds, targets};
use crate::shrink::{Shrink, assert_holds, counterexample};

const BUFFER_BYTES: u32 = 1 << 16;

fn assert_compiles(kernel: &Kernel, archive: &Archive, what: &str) {
    if let Err(error) = roneo::backend::compile(kernel, &[], archive) {
        panic!("{what} on {}: {error}", archive.machine().name);
    }
}

/// The moves that end an iteration are the first to use the register that points at the spill slots, and then need it
/// for slots further on.
#[test]
fn a_loop_restores_the_base_register_that_only_its_last_moves_use() {
    let archive = Archive::find("cortex-m0").unwrap();
    for count in 2..48 {
        let (mut code, int) = (Builder::with_capacity(0), Kind::scalar(I32));
        let [input, output] = [0, 256].map(|offset| code.buffer(Storage::Fixed(offset), 256));
        let firsts: Vec<_> = (0..count).map(|at| code.load(Place::at(input, 4 * at), int)).collect();
        let (counter, mut nexts) = code.begin_loop(9, &firsts);
        for changed in [0, count - 1] {
            let place = code.place(input, changed.min(1) * 4, [(counter, 4)].into_iter().collect());
            nexts[changed as usize] = code.load(place, int);
        }
        code.end_loop(&nexts, None);
        (0..).step_by(4).zip(nexts).for_each(|(offset, last)| code.store(Place::at(output, offset), last));
        assert_compiles(&code.finish(512), &archive, &format!("{count} carries"));
    }
}

struct Maker<'a> {
    archive: &'a Archive,
    rng: SmallRng,
    code: Builder,
    dtypes: Vec<DType>,
    visible: Vec<Value>,
    /// The open loops' counters, and the clamped indices in scope.
    terms: Vec<Value>,
}

impl Maker<'_> {
    fn place(&mut self, buffer: BufferId) -> Place {
        let mut terms = self.terms.clone();
        terms.retain(|_| self.rng.random_ratio(1, 3));
        let strides =
            terms.into_iter().map(|term| (term, *[16, 16, -16, 512].choose(&mut self.rng).unwrap()));
        let (strides, spread) = (strides.collect(), *[4, 64, 2000].choose(&mut self.rng).unwrap());
        self.code.place(buffer, 16 * (100 + self.rng.random_range(0..spread)), strides)
    }

    fn fresh(&mut self, dtype: DType) -> Value {
        let buffer = BufferId(self.rng.random_range(0..3));
        let value = if self.rng.random_ratio(1, 5) {
            self.code.constant(Scalar::from_bytes(dtype, &[self.rng.random_range(0..2); 16]), 1)
        } else {
            let place = self.place(buffer);
            self.code.load(place, Kind::scalar(dtype))
        };
        self.visible.push(value);
        value
    }

    fn pick(&mut self, dtype: DType) -> Value {
        let mut values = self.visible.clone();
        values.retain(|&value| self.code.kind(value).dtype == dtype);
        match values.choose(&mut self.rng) {
            Some(&value) if self.rng.random_ratio(3, 4) => value,
            _ => self.fresh(dtype),
        }
    }

    fn any(&mut self) -> Value {
        let dtype = *self.dtypes.choose(&mut self.rng).unwrap();
        self.pick(dtype)
    }

    fn store(&mut self, value: Value) {
        let place = self.place(BufferId(2));
        self.code.store(place, value);
    }

    fn block(&mut self, depth: u32) {
        let most = *[1, 3, 12].choose(&mut self.rng).unwrap();
        for _ in 0..self.rng.random_range(0..=most) {
            match self.rng.random_range(0..10) {
                0..2 if depth < 3 => self.run_loop(depth + 1),
                2 if depth < 3 => {
                    let (test, visible, terms) = (self.pick(Bool), self.visible.len(), self.terms.len());
                    self.code.begin_if(test);
                    self.block(depth + 1);
                    self.code.end_if();
                    self.visible.truncate(visible);
                    self.terms.truncate(terms);
                }
                3 if self.terms.len() < 4 => {
                    let index = self.pick(I32);
                    self.terms.push(self.code.clamp(index, 3));
                }
                3..6 => {
                    let value = self.any();
                    self.store(value);
                }
                _ => {
                    let (a, ops) = (self.any(), self.archive.ops());
                    let kind = self.code.kind(a);
                    let add = ops.overload(ops.find("add").unwrap(), &[kind.dtype; 2], kind.dtype).unwrap();
                    if self.archive.method(add, 1).is_some() {
                        let b = self.pick(kind.dtype);
                        self.visible.push(self.code.apply(add, &[a, b], kind));
                    }
                }
            }
        }
    }

    fn run_loop(&mut self, depth: u32) {
        let most = *[2, 8, 48].choose(&mut self.rng).unwrap();
        let firsts: Vec<_> = (0..self.rng.random_range(0..most)).map(|_| self.any()).collect();
        let (visible, terms) = (self.visible.len(), self.terms.len());
        let (counter, mut nexts) = self.code.begin_loop(3, &firsts);
        self.terms.push(counter);
        self.visible.extend(&nexts);
        self.block(depth);
        let changed = self.rng.random_range(0.0..1.0_f64).powi(3);
        for next in &mut nexts {
            if self.rng.random_bool(changed) {
                *next = self.pick(self.code.kind(*next).dtype);
            }
        }
        let until = self.rng.random_ratio(1, 4).then(|| self.pick(Bool));
        self.code.end_loop(&nexts, until);
        self.visible.truncate(visible);
        self.terms.truncate(terms);
        self.visible.extend(nexts);
    }
}

fn random_kernel(archive: &Archive, seed: u64) -> Kernel {
    let (mut rng, mut code) = (SmallRng::seed_from_u64(seed), Builder::with_capacity(0));
    let dtypes =
        (0..3).map(|_| *[I32, I32, I32, F32, F64, I64, U8, I16, C64].choose(&mut rng).unwrap()).collect();
    code.buffer(Storage::Constant(vec![0; BUFFER_BYTES as usize]), BUFFER_BYTES);
    code.buffer(Storage::Fixed(0), BUFFER_BYTES);
    code.buffer(Storage::Fixed(BUFFER_BYTES), BUFFER_BYTES);
    let mut maker = Maker { archive, rng, code, dtypes, visible: Vec::new(), terms: Vec::new() };
    maker.run_loop(1);
    maker.block(0);
    maker.visible.clone().into_iter().for_each(|value| maker.store(value));
    maker.code.finish(2 * BUFFER_BYTES)
}

/// A kernel that shrinks by losing lines of its text.
#[derive(Clone)]
struct Case<'a>(Kernel, &'a Archive);

/// What can be done at one instruction.
#[derive(Clone, Copy)]
enum Edit {
    /// Drops this many, from it on.
    Run(usize),
    /// Drops the loop or the `if` that it opens.
    Block,
    /// Drops it, and each that uses it.
    Uses,
    /// If it gives a carry its next value, leaves the carry as it is.
    Freeze,
}

const EDITS: [Edit; 5] = [Edit::Block, Edit::Run(32), Edit::Run(4), Edit::Freeze, Edit::Uses];

impl fmt::Debug for Case<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A constant is padded with zeros anyway.
        let zeros = "00".repeat(BUFFER_BYTES as usize);
        f.write_str(&self.0.display(self.1.ops()).to_string().replace(&zeros, ""))
    }
}

impl Shrink for Case<'_> {
    fn edit_count(&self) -> usize {
        EDITS.len() * self.0.instructions.len()
    }

    fn edited(&self, edit: usize) -> Option<Self> {
        let (text, count) = (format!("{self:?}"), self.0.instructions.len());
        let mut lines: Vec<String> = text.lines().map(String::from).collect();
        let (at, start) = (count - 1 - edit % count, lines.len() - 1 - edit % count);
        match (EDITS[edit / count], self.0.instructions[at]) {
            (Edit::Run(length), _) => drop(lines.drain(start..lines.len().min(start + length))),
            (Edit::Block, Instruction::Loop(_) | Instruction::If(_)) => {
                let indent = |line: &String| line.len() - line.trim_start().len();
                let inside =
                    lines[start + 1..].iter().take_while(|line| indent(line) > indent(&lines[start])).count();
                lines.drain(start..start + inside + 2);
            }
            (Edit::Uses, _) => {
                let name = format!("%{at}");
                lines.remove(start);
                lines.retain(|line| !line.split([' ', ',', '(', ')', ']']).any(|word| word == name));
            }
            (Edit::Freeze, Instruction::Next(carry, next)) if carry != next => {
                lines[start] = format!("next {carry}, {carry}");
            }
            _ => return None,
        }
        Some(Case(Kernel::parse(&lines.join("\n"), self.1.ops()).ok()?, self.1))
    }
}

#[test]
fn loops_and_branches_with_many_values_compile_for_every_target() {
    for target in targets() {
        let archive = Archive::find(&target).unwrap();
        for seed in seeds(300) {
            assert_holds(seed, Case(random_kernel(&archive, seed), &archive), |case| {
                assert_compiles(&case.0, &archive, "a random kernel");
                Ok(())
            });
        }
    }
}

#[test]
fn a_kernel_with_a_planted_fault_shrinks() {
    let archive = Archive::find("x86_64").unwrap();
    let property =
        |case: &Case| if format!("{case:?}").contains("clamp") { Err("planted".into()) } else { Ok(()) };
    let cases = (0..300).map(|seed| Case(random_kernel(&archive, seed), &archive));
    let mut large = cases.filter(|case| (100..300).contains(&case.0.instructions.len()));
    let (smallest, _) = large.find_map(|case| counterexample(case, property)).unwrap();
    assert!(property(&smallest).is_err() && smallest.0.instructions.len() <= 20, "{smallest:?}");
    assert_compiles(&smallest.0, &archive, "the shrunk kernel");
}
