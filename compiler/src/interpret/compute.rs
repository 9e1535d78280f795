//! What each operation means, element by element.

use roneo_types::{DType, Overload, Scalar};

use crate::builder::positions;
use crate::graph::{Graph, NodeId, Operation};
use crate::host::Host;
use crate::lower::Order;
use crate::{Result, Tensor};

/// The row that a traced index names.
pub(crate) fn clamp(index: i32, length: usize) -> usize {
    let (index, length) = (i64::from(index), length as i64);
    if index < 0 { index + length } else { index }.clamp(0, length - 1) as usize
}

/// The positions in `a` and in `b` of the factors of each term of one element of `a @ b`.
pub(crate) fn product_terms(
    a: &[usize],
    result: &[usize],
    at: usize,
) -> impl Iterator<Item = (usize, usize)> + use<> {
    let (m, k, n) = (a[a.len() - 2], a[a.len() - 1], result[a.len() - 1]);
    (0..k).map(move |inner| (at / n * k + inner, (at / (m * n) * k + inner) * n + at % n))
}

/// The value of an operation that is no source, loop, cond or routine, given its operands'.
pub(crate) fn compute<'a>(
    host: &Host,
    graph: &Graph,
    operation: &Operation,
    dtype: DType,
    shape: &[usize],
    value: impl Fn(NodeId) -> &'a Tensor,
) -> Result<Tensor> {
    let row = |index: Scalar, array: &Tensor| clamp(index.get().unwrap_or_default(), array.shape()[0]);
    let gather = |pieces: &mut dyn Iterator<Item = &[u8]>| {
        Tensor::written(dtype, shape, |bytes| {
            pieces.fold(0, |start, piece| {
                bytes[start..][..piece.len()].copy_from_slice(piece);
                start + piece.len()
            });
            Ok(())
        })
    };
    let piece = |tensor: &'a Tensor, index: usize, pieces: usize| {
        let width = tensor.bytes().len() / pieces;
        &tensor.bytes()[index * width..][..width]
    };
    let combine = |order: Order, terms: Vec<Scalar>, with: Overload| {
        let mut failure = Ok(());
        let total = order.combine(&terms, |a, b| {
            host.apply(with, &[a, b]).map_err(|error| failure = Err(error)).unwrap_or(a)
        });
        failure.map(|()| total)
    };
    match operation {
        Operation::Scalar(scalar) => Ok((*scalar).into()),
        Operation::Constant(position) => {
            Tensor::from_bytes(dtype, shape, graph.constants[*position as usize].clone())
        }
        Operation::Iota => Tensor::generate(dtype, shape, |at| Ok((at as i32).into())),
        Operation::Apply(overload, operands) => Tensor::generate(dtype, shape, |at| {
            let elements = operands
                .map(&value)
                .map(|operand| operand.element(if operand.shape().is_empty() { 0 } else { at }));
            host.apply(*overload, &elements[..host.facts(*overload).arity])
        }),
        Operation::View(x, view) => {
            let (bytes, width) = (value(*x).bytes(), dtype.bytes() as usize);
            gather(&mut positions(view, shape).map(|at| &bytes[at * width..][..width]))
        }
        Operation::Pack(elements) => gather(&mut elements.iter().map(|element| piece(value(*element), 0, 1))),
        Operation::Concatenate(parts, axis) => {
            let (rows, value) = (shape[..usize::from(*axis)].iter().product(), &value);
            gather(
                &mut (0..rows)
                    .flat_map(|index| parts.iter().map(move |part| piece(value(*part), index, rows))),
            )
        }
        Operation::Take { array, index } => {
            let array = value(*array);
            gather(
                &mut value(*index).elements().map(|index| piece(array, row(index, array), array.shape()[0])),
            )
        }
        Operation::Put { array, index, row: new } => {
            let (array, new) = (value(*array), value(*new).bytes());
            Tensor::written(dtype, shape, |bytes| {
                bytes.copy_from_slice(array.bytes());
                bytes[row(value(*index).element(0), array) * new.len()..][..new.len()].copy_from_slice(new);
                Ok(())
            })
        }
        Operation::Reduce { with, operand, .. } => {
            let operand = value(*operand);
            let terms = operand.size() / shape.iter().product::<usize>();
            Tensor::generate(dtype, shape, |at| {
                combine(
                    Order::reduction(terms),
                    (0..terms).map(|term| operand.element(at * terms + term)).collect(),
                    *with,
                )
            })
        }
        Operation::MatMul(a, b) => {
            let (a, b, rank) = (value(*a), value(*b), shape.len());
            let (m, k, n) = (shape[rank - 2], a.shape()[rank - 1], shape[rank - 1]);
            let names =
                if dtype == DType::Bool { ["logical_and", "logical_or"] } else { ["multiply", "add"] };
            let [times, plus] = names.map(|name| {
                graph
                    .ops
                    .find(name)
                    .and_then(|op| graph.ops.overload(op, &[dtype; 2], dtype))
                    .expect("every type has products")
            });
            Tensor::generate(dtype, shape, |at| {
                let product = |(left, right)| host.apply(times, &[a.element(left), b.element(right)]);
                combine(
                    Order::product(m, k, n),
                    product_terms(a.shape(), shape, at).map(product).collect::<Result<_>>()?,
                    plus,
                )
            })
        }
        _ => Err(crate::lower::Error::Unfinished.into()),
    }
}
