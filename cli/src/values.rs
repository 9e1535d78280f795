//! A port's value as JSON: nested arrays, a complex number as `[re, im]`, and "NaN", "Infinity" and
//! "-Infinity" as strings, since JSON has no such numbers.

use anyhow::{Context, Result, bail};
use roneo_runner::Port;
use roneo_types::{Category, DType, Literal, Scalar};
use serde_json::Value;

/// A complex element is one more axis, of its two real parts.
fn layout(port: &Port) -> (DType, Vec<u32>) {
    let parts = (port.dtype.category() == Category::Complex).then_some(2);
    (port.dtype.real(), port.shape.iter().copied().chain(parts).collect())
}

/// The bytes of `value` as a value of `port`.
pub fn parse(port: &Port, value: &Value) -> Result<Vec<u8>> {
    let ((dtype, shape), mut bytes) = (layout(port), Vec::new());
    flatten(dtype, &shape, value, &mut bytes)
        .with_context(|| format!("{} {:?} is {}", port.role, port.name, port.type_name()))?;
    Ok(bytes)
}

fn flatten(dtype: DType, shape: &[u32], value: &Value, bytes: &mut Vec<u8>) -> Result<()> {
    match (shape.split_first(), value) {
        (Some((&extent, rest)), Value::Array(items)) if items.len() == extent as usize => {
            items.iter().try_for_each(|item| flatten(dtype, rest, item, bytes))
        }
        (Some((extent, _)), Value::Array(items)) => bail!("expected {extent} items, not {}", items.len()),
        (Some((extent, _)), _) => bail!("expected an array of {extent} items"),
        (None, _) => {
            bytes.extend(literal(value)?.to_scalar(dtype)?.bytes());
            Ok(())
        }
    }
}

fn literal(value: &Value) -> Result<Literal> {
    let literal = match value {
        Value::Bool(truth) => Some(Literal::Bool(*truth)),
        Value::Number(number) => number.as_i128().map(Literal::Int).or(number.as_f64().map(Literal::Float)),
        Value::String(text) => text.parse().ok().filter(|float: &f64| !float.is_finite()).map(Literal::Float),
        _ => None,
    };
    literal.context(r#"expected a number, true, false, "NaN", "Infinity" or "-Infinity""#)
}

/// The JSON text of a value of `port`. A float has the fewest digits that give its bits back.
pub fn print(port: &Port, bytes: &[u8]) -> String {
    let (dtype, shape) = layout(port);
    nest(dtype, &shape, bytes)
}

fn nest(dtype: DType, shape: &[u32], bytes: &[u8]) -> String {
    let Some((&extent, rest)) = shape.split_first() else { return number(Scalar::from_bytes(dtype, bytes)) };
    let size = bytes.len() / extent.max(1) as usize;
    let items: Vec<String> =
        (0..extent as usize).map(|item| nest(dtype, rest, &bytes[item * size..][..size])).collect();
    format!("[{}]", items.join(","))
}

fn number(scalar: Scalar) -> String {
    match scalar.to_literal() {
        Literal::Bool(truth) => truth.to_string(),
        Literal::Float(float) if float.is_nan() => r#""NaN""#.to_owned(),
        Literal::Float(f64::INFINITY) => r#""Infinity""#.to_owned(),
        Literal::Float(f64::NEG_INFINITY) => r#""-Infinity""#.to_owned(),
        Literal::Float(float) => {
            // Readers take a number as a float64, from which a float32's fewest digits may round to its neighbour.
            let survives = |text: &String| text.parse().is_ok_and(|wide: f64| wide as f32 == float as f32);
            let narrow = scalar.get::<f32>().map(|narrow| format!("{narrow:?}"));
            narrow.filter(survives).unwrap_or_else(|| format!("{float:?}"))
        }
        _ => scalar.to_string(),
    }
}
