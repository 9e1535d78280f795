//! A program on `float32` holds no `float64` arithmetic, and runs in vectors.

use rayon::prelude::*;
use roneo::builder::{Arg, Sources};
use roneo::{Archive, Builder, DType};
use roneo_types::{Op, Signature};

/// Each op's signatures that give or take a `float32`, beside nothing wider.
fn single_precision(archive: &Archive) -> Vec<(&Op, &Signature)> {
    let ops = archive.ops().ops.iter().filter(|op| op.results.is_empty());
    let all = ops.flat_map(|op| op.signatures.iter().map(move |signature| (op, signature)));
    let is_single = |(_, Signature { inputs, output }): &(_, &Signature)| {
        let types = || inputs.iter().chain([output]);
        types().any(|dtype| *dtype == DType::F32) && types().all(|dtype| dtype.real().bytes() <= 4)
    };
    all.filter(is_single).collect()
}

/// A program that applies an op to operands of this shape.
fn applying(op: &str, Signature { inputs, output }: &Signature, shape: &[usize]) -> roneo::Graph {
    let mut b = Builder::new().unwrap();
    let operands: Vec<_> =
        (0..).zip(inputs).map(|(at, dtype)| b.input(&format!("x{at}"), *dtype, shape).unwrap()).collect();
    let result = match op {
        "cast" => b.astype(operands[0], *output),
        "bitcast" => b.bitcast(operands[0], *output),
        _ => b.call(op, &Vec::from_iter(operands.into_iter().map(Arg::Node))),
    };
    b.finish(&[("y".into(), result.unwrap())], Sources::All).unwrap()
}

#[test]
fn no_float32_function_pulls_soft_double_into_flash() {
    let has_double = |op: &str, signature: &Signature, target: &str| {
        let listing = applying(op, signature, &[]).compile(target).unwrap().disassemble();
        let mut routines = listing.lines().filter(|line| line.ends_with(':'));
        routines.any(|name| {
            ["__aeabi_d", "2d:", "df"]
                .iter()
                .any(|sign| name.replace("modf", "").replace("invalidf", "").contains(sign))
        })
    };
    ["cortex-m0", "cortex-m3", "cortex-m4f", "cortex-m33", "riscv32", "rv32imc"].par_iter().for_each(
        |target| {
            let archive = Archive::find(target).unwrap();
            let functions = single_precision(&archive);
            assert!(functions.len() > 90, "{}", functions.len());
            let doubles =
                functions.into_iter().filter(|(op, signature)| has_double(&op.name, signature, target));
            assert_eq!(
                Vec::from_iter(doubles.map(|(op, signature)| format!("{} {signature}", op.name))),
                [""; 0],
                "{target}"
            );
            assert!(has_double("tan", &Signature { inputs: vec![DType::F64], output: DType::F64 }, target));
        },
    );
}

#[test]
fn every_real_float32_function_runs_in_vectors() {
    let archive = Archive::find("x86_64-v3").unwrap();
    let is_real = |(_, signature): &(_, &Signature)| {
        signature.inputs.iter().all(|dtype| *dtype == DType::F32)
            && [DType::F32, DType::I32].contains(&signature.output)
    };
    let is_scalar = |(op, signature): &(&Op, &Signature)| {
        let listing = applying(&op.name, signature, &[64]).compile("x86_64-v3").unwrap().disassemble();
        !listing.contains("ymm") || listing.lines().any(|line| line.ends_with("_f32:"))
    };
    let scalar = single_precision(&archive).into_iter().filter(is_real).filter(is_scalar);
    assert_eq!(Vec::from_iter(scalar.map(|(op, _)| &op.name)), [""; 0]);
}
