//! Whether a plain `for` loop may be rolled.
//!
//! Unrolled, Python computes all that follows from the counter, in integers that never overflow and in double
//! precision. Rolled, the program does, and must come to the same.

use roneo::builder::{Builder, Precision};
use roneo::graph::{NodeId, Operation};
use roneo::{DType, Literal};
use rustc_hash::FxHashMap;

/// The least and the greatest value of an integer.
pub type Span = (i128, i128);

/// The integers up to this are exact in single precision.
const EXACT_IN_SINGLE: i128 = 1 << 24;

fn of_constant(builder: &Builder, x: NodeId) -> Option<Span> {
    let stored = builder.dtype(x).is_integer().then(|| builder.stored(x).ok())??;
    let integers = stored
        .elements()
        .filter_map(|it| if let Literal::Int(it) = it.to_literal() { Some(it) } else { None });
    integers.fold(None, |span, it| {
        Some(span.map_or((it, it), |(least, most): Span| (least.min(it), most.max(it))))
    })
}

fn of_op(name: &str, [a, b, c]: [Option<Span>; 3]) -> Option<Span> {
    let hull = |(a, b): Span, (c, d): Span| (a.min(c), b.max(d));
    let largest = |(least, most): Span| least.abs().max(most.abs());
    Some(match name {
        "cast" => a.unwrap_or((0, 1)),
        "add" => (a?.0 + b?.0, a?.1 + b?.1),
        "subtract" => (a?.0 - b?.1, a?.1 - b?.0),
        "multiply" => {
            let bound = largest(a?).checked_mul(largest(b?))?;
            (if a?.0 >= 0 && b?.0 >= 0 { 0 } else { -bound }, bound)
        }
        "negative" | "absolute" => (-largest(a?), largest(a?)),
        "floor_divide" if b?.0 > 0 => (a?.0.min(0), a?.1.max(0)),
        "remainder" if b?.0 > 0 => (0, b?.1),
        "right_shift" | "bitwise_and" if a?.0 >= 0 && b?.0 >= 0 => (0, a?.1),
        "minimum" | "maximum" => hull(a?, b?),
        "where" => hull(b?, c?),
        _ => return None,
    })
}

/// The spans of the `asked` values, unless one that follows from the `known` may overflow, or be rounded.
pub fn ranges(
    builder: &Builder,
    since: NodeId,
    known: &[(u32, Option<Span>)],
    asked: &[u32],
    may_round: bool,
) -> Option<Vec<Option<Span>>> {
    let mut spans: FxHashMap<NodeId, Option<Span>> =
        known.iter().map(|(x, span)| (NodeId(*x), *span)).collect();
    for id in (since.0..builder.position().0).map(NodeId) {
        let (operation, dtype) = (&builder.graph()[id].operation, builder.dtype(id));
        let (mut follows, mut is_known) = (false, true);
        operation.for_each_operand(|x| {
            follows |= spans.contains_key(&x);
            is_known &= spans.contains_key(&x) || builder.stored_size(x).is_some();
        });
        if !follows || !is_known || spans.contains_key(&id) {
            continue;
        }
        let span_of = |x: NodeId| spans.get(&x).copied().unwrap_or_else(|| of_constant(builder, x));
        let span = match *operation {
            Operation::Apply(overload, operands) => {
                let (name, given) = (builder.ops()[overload.op].name.as_str(), operands.map(span_of));
                let is_exact_cast = name == "cast"
                    && given[0].is_none_or(|(least, most)| least.abs().max(most) <= EXACT_IN_SINGLE);
                let is_single = |x: NodeId| Precision::of(builder.dtype(x)) == Some(Precision::Single);
                if !may_round
                    && !is_exact_cast
                    && name != "where"
                    && (is_single(id) || is_single(operands[0]))
                {
                    return None;
                } else if !dtype.is_integer() {
                    None
                } else {
                    let span = of_op(name, given).filter(|_| !builder.dtype(operands[0]).is_inexact())?;
                    let fits = |end: i128| Literal::Int(end).to_scalar(dtype).is_ok();
                    Some((dtype == DType::Bool || fits(span.0) && fits(span.1)).then_some(span)?)
                }
            }
            Operation::Take { array, .. } | Operation::View(array, _) => span_of(array),
            _ => continue,
        };
        spans.insert(id, span);
    }
    Some(asked.iter().map(|x| spans.get(&NodeId(*x)).copied().flatten()).collect())
}
