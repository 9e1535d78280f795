//! Seeded scalar kernels full of patterns, for the tests of the passes that look for them.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use roneo_ir::kernel::{BufferId, Builder, Kernel, Place, Storage, Value};
use roneo_stencil_db::{Archive, Kind};
use roneo_types::{DType, Scalar};
use smallvec::smallvec;

use crate::runner::Runner;
use crate::schedule::schedule;
use crate::stencils::Stencils;
use crate::usage::Usage;
use crate::{Error, generate};

const INPUTS: usize = 96;

/// Makes layers of values, all of a layer by one formula on operands that are picked in some pattern.
struct Layers<'a> {
    archive: &'a Archive,
    builder: Builder,
    rng: SmallRng,
    dtype: DType,
    layers: Vec<Vec<Value>>,
}

impl Layers<'_> {
    fn apply(&mut self, name: &str, operands: &[Value], output: DType) -> Value {
        let (ops, inputs) =
            (self.archive.ops(), operands.iter().map(|&operand| self.builder.kind(operand).dtype));
        let overload = ops.named(name, &inputs.collect::<Vec<_>>(), output).unwrap();
        self.builder.apply(overload, operands, Kind::scalar(output))
    }

    fn operands(&mut self, count: usize) -> Vec<Value> {
        let latest = self.layers.len() - 1;
        let layer =
            self.layers[if self.rng.random() { latest } else { self.rng.random_range(0..=latest) }].clone();
        let (pattern, start, stride) = (
            self.rng.random_range(0..12),
            self.rng.random_range(0..layer.len()),
            self.rng.random_range(2..13),
        );
        let pick = |lane: usize| match pattern {
            0 => self.builder.constant(number(self.dtype, lane), 1),
            1 => self.builder.constant(number(self.dtype, start), 1),
            2 => layer[start],
            3 => layer[(start + lane) % layer.len()],
            4 => layer[(start + lane * stride) % layer.len()],
            5 => layer[lane / stride % layer.len()],
            6 => layer[self.rng.random_range(0..layer.len())],
            _ => layer[lane % layer.len()],
        };
        (0..count).map(pick).collect()
    }

    fn add_layer(&mut self, count: usize) {
        let (formula, dtype) = (self.rng.random_range(0..9), self.dtype);
        let (a, b) = (self.operands(count), self.operands(count));
        let (is_shifted, mut earlier_test, mut total) = (self.rng.random::<bool>(), None, a[0]);
        let layer = a.into_iter().zip(b).map(|(a, b)| match formula {
            0 if dtype == DType::F32 => self.apply("sin", &[a], dtype),
            1 => {
                let is_less = self.apply("less", &[a, b], DType::Bool);
                // Half of the time each lane selects by its neighbour's test.
                let test =
                    if is_shifted { earlier_test.replace(is_less).unwrap_or(is_less) } else { is_less };
                self.apply("where", &[test, b, a], dtype)
            }
            2 | 3 => self.apply("subtract", &[a, b], dtype),
            4 | 5 => self.apply("add", &[a, b], dtype),
            6 => {
                let product = self.apply("multiply", &[a, b], dtype);
                total = self.apply("add", &[total, product], dtype);
                total
            }
            _ => self.apply("multiply", &[b, a], dtype),
        });
        let layer = layer.collect();
        self.layers.push(layer);
    }
}

fn number(dtype: DType, n: usize) -> Scalar {
    match dtype {
        DType::F32 => Scalar::from(0.3 + n as f32 / 97.0),
        DType::F64 => Scalar::from(0.3 + n as f64 / 97.0),
        _ => Scalar::from(n as i32 * 7 - 40),
    }
}

/// The places of so many elements: in one port, or each in its own.
fn ports(
    builder: &mut Builder,
    mut port: impl FnMut(&mut Builder, u32) -> BufferId,
    count: usize,
    as_array: bool,
    dtype: DType,
) -> Vec<Place> {
    let array = as_array.then(|| port(builder, count as u32));
    let place = |n| match array {
        Some(array) => Place::at(array, (n * dtype.bytes()) as i32),
        None => Place::at(port(builder, 1), 0),
    };
    (0..count as u32).map(place).collect()
}

/// A seeded kernel, half of them with a loop between the layers, and its inputs.
pub(crate) fn layered(archive: &Archive, seed: u64) -> (Kernel, Vec<u8>) {
    let dtype = [DType::F32, DType::F32, DType::F64, DType::I32][seed as usize % 4];
    let mut l = Layers {
        archive,
        builder: Builder::with_capacity(0),
        rng: SmallRng::seed_from_u64(seed),
        dtype,
        layers: Vec::new(),
    };
    let mut end = 0;
    let mut port = |builder: &mut Builder, elements: u32| {
        end += dtype.bytes() * elements;
        builder.buffer(Storage::Fixed(end - dtype.bytes() * elements), dtype.bytes() * elements)
    };
    let as_arrays = seed & 4 == 0;
    let inputs = ports(&mut l.builder, &mut port, INPUTS, as_arrays, dtype);
    l.layers = vec![inputs.into_iter().map(|place| l.builder.load(place, Kind::scalar(dtype))).collect()];
    let count = l.rng.random_range(2..30);
    for stage in 0..3 {
        let firsts = l.layers[l.layers.len() - 1].clone();
        let repeated = (stage == 1 && l.rng.random()).then(|| l.builder.begin_loop(3, &firsts));
        let outer_layers = l.layers.len();
        l.layers.extend(repeated.iter().map(|(_, carries)| carries.clone()));
        for _ in 0..l.rng.random_range(1..6) {
            l.add_layer(count);
        }
        if let Some((counter, _)) = repeated {
            let nexts = l.layers[l.layers.len() - 1].clone();
            let log = port(&mut l.builder, 3);
            let place = l.builder.place(log, 0, smallvec![(counter, dtype.bytes() as i32)]);
            l.builder.store(place, nexts[1]);
            l.builder.end_loop(&nexts, None);
            l.layers.truncate(outer_layers);
            l.layers.push(nexts);
        }
    }
    let outputs = [l.layers[l.layers.len() - 1].clone(), l.operands(count)].concat();
    for (place, value) in
        ports(&mut l.builder, &mut port, outputs.len(), as_arrays, dtype).into_iter().zip(outputs)
    {
        l.builder.store(place, value);
    }
    (l.builder.finish(end), (0..INPUTS).flat_map(|n| number(dtype, n).bytes().to_vec()).collect())
}

/// The ports after one step of a kernel, compiled as it is written.
pub(crate) fn run(kernel: &Kernel, runner: &mut Runner, inputs: &[u8]) -> Result<Vec<u8>, Error> {
    let archive = runner.archive.clone();
    let (usage, stencils) = (Usage::of(kernel), Stencils::of(&archive)?);
    let code = generate(kernel, &usage, &schedule(kernel, &usage, &stencils), &[], &stencils, &mut ())?;
    let mut memory = inputs.to_vec();
    memory.resize(kernel.fixed_bytes as usize, 0);
    Ok(runner.step(code.into_contents(&archive), &memory))
}
