//! Whether an integer result differs from the true one.

use roneo_ir::graph::{Graph, NodeId, Operation};
use roneo_types::{Category, Literal, OpId, Scalar};

/// Whether a node takes its operands as bits, so that their wrapping was meant: a mask, or a step of a hash.
pub(super) fn is_meant(graph: &Graph, id: NodeId) -> bool {
    let Operation::Apply(overload, _) = graph[id].operation else { return false };
    let dtype = graph.ops.signature(overload).inputs[0];
    match graph.ops[overload.op].name.as_str() {
        "bitwise_and" | "bitwise_xor" | "bitcast" => dtype.is_integer(),
        "bitwise_or" | "left_shift" | "right_shift" => {
            dtype.category() == Category::Unsigned && dtype.bytes() >= 4
        }
        _ => false,
    }
}

/// Whether an element of a node's value has wrapped, or is a float that did not fit. `operands` gives the
/// elements of each operand that it was computed from.
pub(super) fn happened(
    graph: &Graph,
    id: NodeId,
    operands: impl Iterator<Item = Vec<Scalar>>,
    result: Scalar,
) -> bool {
    let Some(result) = result.integer() else { return false };
    let whole = |scalar: Scalar| match scalar.to_literal() {
        Literal::Int(number) => Some(number),
        Literal::Float(number) if number.is_nan() => Some(i128::MAX),
        Literal::Float(number) => Some(number as i128),
        _ => None,
    };
    let numbers: Option<Vec<Vec<i128>>> =
        operands.map(|terms| terms.into_iter().map(whole).collect()).collect();
    let exact = match (&graph[id].operation, numbers.as_deref()) {
        (Operation::Apply(overload, _), Some(operands)) => exact(graph, overload.op, &operands.concat()),
        (Operation::Reduce { with, .. }, Some([terms])) => {
            terms[1..].iter().try_fold(terms[0], |total, term| exact(graph, with.op, &[total, *term]))
        }
        (Operation::MatMul(..), Some([row, column])) => {
            Some(row.iter().zip(column).map(|(a, b)| a.saturating_mul(*b)).fold(0, i128::saturating_add))
        }
        _ => None,
    };
    exact.is_some_and(|exact| exact != result)
}

/// The true result of an op that can overflow. One that is past every type's range may stop at the end of this one's.
fn exact(graph: &Graph, op: OpId, operands: &[i128]) -> Option<i128> {
    let power =
        |base: i128, exponent: i128| base.saturating_pow(exponent.clamp(0, 200 + (exponent & 1)) as u32);
    let is = |name| graph.ops.own(name) == Some(op);
    Some(match (graph.ops[op].name.as_str(), operands) {
        ("cast", &[a]) => a,
        ("negative", &[a]) => a.saturating_neg(),
        ("absolute", &[a]) => a.saturating_abs(),
        ("add", &[a, b]) => a.saturating_add(b),
        ("subtract", &[a, b]) => a.saturating_sub(b),
        ("multiply", &[a, b]) => a.saturating_mul(b),
        ("floor_divide", &[a, -1]) => -a,
        ("left_shift", &[a, count]) if count >= 0 => a.saturating_mul(power(2, count)),
        ("power", &[a, exponent]) if exponent >= 0 => power(a, exponent),
        (_, &[a, b, c]) if is("widening_multiply_add") => a.saturating_mul(b).saturating_add(c),
        (_, &[a, b, places]) if is("multiply_shift") => (a * b) >> (places & 31),
        _ => return None,
    })
}
