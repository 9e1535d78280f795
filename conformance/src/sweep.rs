//! Runs a float32 function on every one of its 2^32 operands, on the host.

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use roneo_runner::{Executable, Frame};
use roneo_stencil_db::Archive;
use roneo_templates::Catalogue;
use roneo_types::DType;

use crate::values::{Loop, Variant};

/// The ops whose float32 algorithms are Roneo's own, each with a float64 function as its reference.
pub const SWEPT_OPS: [(&str, Reference); 21] = [
    ("sin", f64::sin),
    ("cos", f64::cos),
    ("tan", f64::tan),
    ("arcsin", f64::asin),
    ("arccos", f64::acos),
    ("arctan", f64::atan),
    ("exp", f64::exp),
    ("exp2", f64::exp2),
    ("expm1", f64::exp_m1),
    ("log", f64::ln),
    ("log2", f64::log2),
    ("log10", f64::log10),
    ("log1p", f64::ln_1p),
    ("sinh", f64::sinh),
    ("cosh", f64::cosh),
    ("tanh", f64::tanh),
    ("cbrt", f64::cbrt),
    ("arcsinh", libm::asinh),
    ("arccosh", f64::acosh),
    ("arctanh", libm::atanh),
    ("erf", libm::erf),
];

type Reference = fn(f64) -> f64;

const BATCH: u32 = 1 << 12;

/// What a sweep found.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sweep {
    /// The largest error, in units in the last place. It is infinite if a NaN, infinity or zero's sign is wrong.
    pub ulps: f64,
    /// An operand with that error.
    pub worst: f32,
    /// How many operands give other bits in a vector than alone.
    lane_mismatches: u64,
}

impl Sweep {
    fn merge(self, other: Sweep) -> Sweep {
        let lane_mismatches = self.lane_mismatches + other.lane_mismatches;
        Sweep { lane_mismatches, ..if other.ulps > self.ulps { other } else { self } }
    }
}

fn same(a: f32, b: f32) -> bool {
    a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan()
}

fn ulps(found: f32, exact: f64) -> f64 {
    if exact == 0.0 || !(exact as f32).is_finite() || found.is_nan() {
        return if same(found, exact as f32) { 0.0 } else { f64::INFINITY };
    }
    let binade = f64::from_bits(exact.abs().max(f32::MIN_POSITIVE.into()).to_bits() & 0x7ff << 52);
    (f64::from(found) - exact).abs() / (binade * f64::from(f32::EPSILON))
}

fn floats(bytes: &[u8]) -> impl Iterator<Item = f32> {
    bytes.as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes))
}

fn run_batch(frames: &mut [Frame; 2], batch: u32, reference: Reference) -> Sweep {
    for frame in frames.iter_mut() {
        // Lanes are 2^20 apart, so that vectors mix operands on and off the fast path.
        for (lane, bytes) in (0..).zip(frame.bytes_mut(0).as_chunks_mut().0) {
            *bytes = u32::to_le_bytes(lane << 20 | batch);
        }
        frame.step();
    }
    let [scalar, vector] = &*frames;
    let rows = floats(scalar.bytes(0)).zip(floats(scalar.bytes(1))).zip(floats(vector.bytes(1)));
    let judge = |((operand, alone), in_lane): ((f32, f32), f32)| Sweep {
        ulps: ulps(alone, reference(operand.into())),
        worst: operand,
        lane_mismatches: u64::from(!same(alone, in_lane)),
    };
    rows.map(judge).fold(Sweep::default(), Sweep::merge)
}

/// Runs the scalar and the vector code of a float32 op on one in `stride` of all operands.
///
/// # Errors
/// If the two differ, an error passes the op's bound, or the archive is not for this CPU.
pub fn sweep(
    catalogue: &Catalogue,
    archive: &Archive,
    op: &str,
    reference: Reference,
    stride: usize,
) -> Result<Sweep> {
    let table = archive.ops();
    let overload = table.find(op).and_then(|op| table.overload(op, &[DType::F32], DType::F32));
    let overload = overload.with_context(|| format!("`{op}` does not take one float32"))?;
    #[allow(unsafe_code)]
    let load = |lanes: u32| -> Result<Executable> {
        let variant =
            Variant::find(archive, overload, lanes as u8).context("this target has no vector form of it")?;
        archive.check_trusted()?;
        let image = Loop::new(archive, &variant, BATCH / lanes)?.image;
        // SAFETY: the loop runs one stencil of a trusted archive on the ports that it declares.
        Ok(unsafe { Executable::load(&image) }?)
    };
    let programs = [load(1)?, load((archive.machine().vector_bytes / 4).max(2))?];
    let batches: Vec<u32> = (0..=u32::MAX / BATCH).step_by(stride).collect();
    let run_all = |batches: &[u32]| -> Result<Sweep> {
        let mut frames = [programs[0].frame()?, programs[1].frame()?];
        Ok(batches
            .iter()
            .map(|batch| run_batch(&mut frames, *batch, reference))
            .fold(Sweep::default(), Sweep::merge))
    };
    let found = batches.par_chunks(256).map(run_all).try_reduce(Sweep::default, |a, b| Ok(a.merge(b)))?;
    let (Sweep { ulps, worst, lane_mismatches }, bound) =
        (found, catalogue.reference(overload).ulps.unwrap_or(0.5));
    ensure!(lane_mismatches == 0, "{op}: {lane_mismatches} operands give other bits in a vector");
    ensure!(ulps <= bound, "{op}({worst:e}) is {ulps} ULP off, but its file allows {bound}");
    Ok(found)
}
