//! Worked examples, such as `int8(127), 1 -> -128`.

use roneo_types::{DType, Literal, OpId, OpTable, Operand, Overload, Scalar};

use super::error::unknown;

/// Operands and the result that an op file says they give.
#[derive(Clone, Debug, PartialEq)]
pub struct Example {
    /// The example as it is written.
    pub text: String,
    /// What computes it: for an op with two results, the op that gives one of them.
    pub overload: Overload,
    /// The operands, converted to the signature's types.
    pub operands: Vec<Scalar>,
    /// The result.
    pub result: Scalar,
    /// Whether it was written with `~>`, for a result that is right to six digits.
    pub approximate: bool,
}

/// A number, bare or inside a type's name.
fn value(text: &str) -> Result<(Option<DType>, Literal), String> {
    let text = text.trim();
    let (dtype, number) = match text.strip_suffix(')').and_then(|text| text.split_once('(')) {
        Some((name, number)) => {
            let known = DType::ALL.map(DType::name);
            (Some(DType::from_name(name).ok_or_else(|| unknown("type", name, known))?), number.trim())
        }
        None => (None, text),
    };
    let literal = (number.parse().map(Literal::Bool).ok())
        .or_else(|| number.parse().map(Literal::Int).ok())
        .or_else(|| number.parse().map(Literal::Float).ok())
        .or_else(|| number.parse().map(Literal::Complex).ok());
    Ok((dtype, literal.ok_or_else(|| format!("`{number}` is no number; write true, 3, -1.5, nan or 1+2j"))?))
}

/// One example for each result of `op`.
pub(super) fn parse(text: &str, op: OpId, table: &OpTable) -> Result<Vec<Example>, String> {
    let (left, right) = (text.split_once("->").or(text.split_once("~>")))
        .ok_or("an example reads like `1, 2 -> 3`, or `2.0 ~> 1.414214` if it is rounded")?;
    let values = |text: &str| text.split(',').map(value).collect::<Result<Vec<_>, _>>();
    let (given, results) = (values(left)?, values(right)?);
    let ops = if table[op].results.is_empty() { &[op][..] } else { &table[op].results };
    if results.len() != ops.len() {
        return Err(format!("`{}` gives {} result(s)", table[op].name, ops.len()));
    }
    let operands: Vec<Operand> =
        given.iter().map(|(t, n)| t.map_or(Operand::Weak(*n), Operand::Typed)).collect();
    let resolved = table.resolve(op, &operands).map_err(|error| error.to_string())?;
    let inputs = &table.signature(resolved).inputs;
    let convert = |literal: Literal, dtype| literal.to_scalar(dtype).map_err(|error| error.to_string());
    let example = |(op, (dtype, result)): (&OpId, (Option<DType>, Literal))| {
        let gives = |s: &roneo_types::Signature| s.inputs == *inputs && dtype.is_none_or(|t| t == s.output);
        let position = table[*op].signatures.iter().position(gives);
        let signature = position.ok_or("no signature gives a result of that type for those operands")?;
        let overload = Overload { op: *op, signature: signature as u16 };
        let operand = |((own, number), input): (&(Option<DType>, Literal), &DType)| {
            convert(convert(*number, own.unwrap_or(*input))?.to_literal(), *input)
        };
        Ok(Example {
            text: text.to_owned(),
            overload,
            operands: given.iter().zip(inputs).map(operand).collect::<Result<_, _>>()?,
            result: convert(result, table.signature(overload).output)?,
            approximate: text.contains("~>"),
        })
    };
    ops.iter().zip(results).map(example).collect()
}
