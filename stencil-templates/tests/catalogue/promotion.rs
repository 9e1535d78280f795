use std::collections::BTreeSet;

use roneo_templates::Catalogue;
use roneo_types::{Category, Complex64, DType, Literal, Operand, Scalar, TypeError};

type Rows = Vec<(String, Vec<String>, Option<DType>)>;
type Casts = Vec<(DType, DType, bool, DType)>;

fn operand(name: &str) -> Operand {
    match name {
        "int" => Literal::Int(1).into(),
        "float" => Literal::Float(1.0).into(),
        "complex" => Literal::Complex(Complex64::I).into(),
        dtype => DType::from_name(dtype).unwrap().into(),
    }
}

#[test]
fn every_ufunc_promotes_as_in_numpy() {
    let (rows, aliases, casts): (Rows, Vec<(String, String)>, Casts) =
        roneo_reference::run(include_str!("promotion.py"), &DType::ALL).unwrap();
    let catalogue = Catalogue::builtin().unwrap();
    let table = catalogue.table();
    assert_eq!(rows.iter().map(|row| &row.0).collect::<BTreeSet<_>>().len(), 85);
    for (alias, name) in aliases {
        assert_eq!(table.find(&alias).map(|op| &table[op].name), Some(&name), "{alias}");
    }

    let mut differences = Vec::new();
    for (name, names, numpy) in rows {
        let operands: Vec<Operand> = names.iter().map(|name| operand(name)).collect();
        let ours = table.resolve(table.find(&name).unwrap(), &operands).ok();
        let expected = match (name.as_str(), names.iter().all(|name| name == "bool")) {
            ("add" | "subtract" | "negative", true) => Some(DType::I32),
            // NumPy refuses these on bools, and Roneo promotes them as it does for other integer ops.
            ("positive" | "sign" | "gcd" | "lcm", true) => Some(DType::I8),
            _ => numpy,
        };
        let ours = ours.map(|overload| table.signature(overload).output);
        if ours != expected {
            differences.push(format!("{name}{names:?} is {ours:?}, not {expected:?}"));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));

    for (from, to, safe, common) in casts {
        // NumPy calls it safe to round a 64-bit integer to a float64.
        let rounds = from.is_integer() && from.bytes() == 8 && to.category() >= Category::Float;
        assert_eq!(from.can_cast(to), safe && !rounds, "{from} to {to}");
        assert_eq!(from.promote(to), common, "{from} with {to}");
        assert_eq!(Operand::common_dtype(&[from.into(), to.into()]), common, "{from} with {to}");
    }
}

#[test]
fn comparisons_take_types_that_hold_both_operands() {
    let catalogue = Catalogue::builtin().unwrap();
    let table = catalogue.table();
    let inputs = |a: Operand, b: Operand| {
        &table.signature(table.resolve(table.find("less").unwrap(), &[a, b]).unwrap()).inputs
    };
    for a in &DType::ALL[..11] {
        for b in &DType::ALL[..11] {
            let chosen = inputs((*a).into(), (*b).into());
            assert!(a.can_cast(chosen[0]) && b.can_cast(chosen[1]), "{a} < {b}");
        }
        let integers = [-1, 300, 1 << 40, u64::MAX.into(), 1 << 70].map(Literal::Int);
        for literal in integers
            .into_iter()
            .chain([0.1, 2.5, 16_777_217.0].map(Literal::Float))
            .filter(|_| !a.is_inexact())
        {
            let held = literal.to_scalar(inputs((*a).into(), literal.into())[1]).unwrap().to_literal();
            let as_float = literal.to_scalar(DType::F64).unwrap().to_literal();
            assert!(
                held == literal || held == as_float && literal != Literal::Int(u64::MAX.into()),
                "{a} < {literal}"
            );
        }
    }
}

#[test]
fn literals_are_range_checked_and_scalars_print_shortest() {
    assert_eq!(Literal::Int(-128).to_scalar(DType::I8), Ok((-128_i8).into()));
    assert_eq!(
        Literal::Int(128).to_scalar(DType::I8),
        Err(TypeError::LiteralRange { value: 128, dtype: DType::I8 })
    );
    assert!(Literal::Int(-1).to_scalar(DType::U64).is_err());
    assert!(Literal::Float(1.0).to_scalar(DType::I32).is_err());
    let values =
        [0.1_f32.into(), (-0.0).into(), f32::NAN.into(), (-5_i16).into(), Complex64::new(1.0, -2.5).into()];
    assert_eq!(values.map(|value: Scalar| value.to_string()), ["0.1", "-0.0", "nan", "-5", "1.0-2.5j"]);
}
