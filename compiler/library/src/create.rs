//! Arrays that are made from nothing but numbers. However large, they take no room in an image.

use roneo_builder::{Arg, Builder, call, require, select};
use roneo_ir::graph::NodeId;
use roneo_ir::graph::limits::check_shape;
use roneo_ir::{Error, Result};
use roneo_types::{DType, Literal};

/// `start, start + step, ...` up to but without `stop`. The default type is `int32` or `float32`.
pub fn arange(
    builder: &mut Builder,
    start: Literal,
    stop: Literal,
    step: Literal,
    dtype: Option<DType>,
) -> Result<NodeId> {
    let real = |literal: Literal| match literal {
        Literal::Int(value) => Ok(value as f64),
        Literal::Float(value) if value.is_finite() => Ok(value),
        _ => Err(Error::Type(format!("`arange` takes finite real numbers, not {literal}"))),
    };
    require!(real(step)? != 0.0, "the step of `arange` is zero");
    let span = match (start, stop) {
        (Literal::Int(start), Literal::Int(stop)) => stop.saturating_sub(start) as f64,
        _ => real(stop)? - real(start)?,
    };
    let length = (span / real(step)?).ceil() as usize;
    let natural = builder.result_type(&[start.into(), stop.into(), step.into()]);
    let dtype = dtype.unwrap_or(natural);
    if let (Literal::Int(start), Literal::Int(step), true) = (start, step, length > 0) {
        Literal::Int(step.saturating_mul(length as i128 - 1).saturating_add(start)).to_scalar(dtype)?;
    }
    let working = match dtype {
        DType::I32 if natural == dtype => dtype,
        _ if !natural.is_inexact() && dtype.is_integer() => DType::I64,
        _ => builder.inexact_type(dtype),
    };
    let counts = builder.iota(length)?;
    let counts = builder.astype(counts, working)?;
    let values = builder.eval(counts * step + start)?;
    builder.astype(values, dtype)
}

/// `count` evenly spaced values from the scalar `start` to the scalar `stop`, which `endpoint` includes.
pub fn linspace(
    builder: &mut Builder,
    start: Arg,
    stop: Arg,
    count: usize,
    endpoint: bool,
    dtype: Option<DType>,
) -> Result<NodeId> {
    let is_whole = dtype.is_some_and(DType::is_integer);
    let working = if is_whole {
        DType::F64
    } else {
        builder.inexact_type(dtype.unwrap_or(builder.result_type(&[start, stop])))
    };
    let (start, stop) = (builder.astype(start, working)?, builder.astype(stop, working)?);
    require!(builder.rank(start) + builder.rank(stop) == 0, "`linspace` takes scalar ends");
    let (counts, steps) = (builder.iota(count)?, count.saturating_sub(endpoint.into()).max(1));
    let values = select(counts.equals(steps), stop, counts * ((stop - start) / steps) + start);
    let values = builder.eval(if is_whole { call("floor", [values]) } else { values })?;
    builder.astype(values, dtype.unwrap_or(working))
}

/// A matrix with ones on one diagonal. A positive `offset` is above the main one.
pub fn eye(
    builder: &mut Builder,
    rows: usize,
    columns: usize,
    offset: isize,
    dtype: DType,
) -> Result<NodeId> {
    check_shape(&[rows, columns], dtype)?;
    // Each row is a window on one vector that holds a single one.
    let length = (rows + columns).saturating_sub(1);
    let line = match usize::try_from(offset.saturating_add(rows as isize - 1)) {
        Ok(before) if before < length => {
            let one = builder.filled(&[1], true, dtype)?;
            builder.pad(one, 0, [before, length - before - 1], false.into())?
        }
        _ => builder.zeros(&[length], dtype)?,
    };
    builder.view(line, rows.saturating_sub(1), &[-1, 1], &[rows, columns])
}
