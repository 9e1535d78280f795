//! Arrays that are made from nothing but numbers. However large, they take no room in an image.

use roneo_types::{DType, Literal};

use super::{Arg, Builder, call, check_shape, require, select};
use crate::graph::{NodeId, Operation};
use crate::{Error, Result};

impl Builder {
    /// An array of one type with every element `fill`.
    pub fn filled(&mut self, shape: &[usize], fill: impl Into<Arg>, dtype: DType) -> Result<NodeId> {
        let fill = self.astype(fill, dtype)?;
        self.broadcast_to(fill, shape)
    }

    /// Zeros of a value's type and shape.
    pub fn zeros_like(&mut self, x: NodeId) -> Result<NodeId> {
        self.zeros(&self.dims(x), self.dtype(x))
    }

    /// An array of zeros.
    pub fn zeros(&mut self, shape: &[usize], dtype: DType) -> Result<NodeId> {
        let zero = self.scalar(roneo_types::Scalar::zero(dtype))?;
        self.broadcast_to(zero, shape)
    }

    /// The `int32` vector `0, 1, ..., length - 1`.
    pub fn iota(&mut self, length: usize) -> Result<NodeId> {
        self.make(Operation::Iota, DType::I32, &[length])
    }

    /// `start, start + step, ...` up to but without `stop`. The default type is `int32` or `float32`.
    pub fn arange(
        &mut self,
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
        let natural = self.result_type(&[start.into(), stop.into(), step.into()]);
        let dtype = dtype.unwrap_or(natural);
        if let (Literal::Int(start), Literal::Int(step), true) = (start, step, length > 0) {
            Literal::Int(step.saturating_mul(length as i128 - 1).saturating_add(start)).to_scalar(dtype)?;
        }
        let working = match dtype {
            DType::I32 if natural == dtype => dtype,
            _ if !natural.is_inexact() && dtype.is_integer() => DType::I64,
            _ => self.inexact_type(dtype),
        };
        let counts = self.iota(length)?;
        let counts = self.astype(counts, working)?;
        let values = self.eval(counts * step + start)?;
        self.astype(values, dtype)
    }

    /// `count` evenly spaced values from the scalar `start` to the scalar `stop`, which `endpoint` includes.
    pub fn linspace(
        &mut self,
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
            self.inexact_type(dtype.unwrap_or(self.result_type(&[start, stop])))
        };
        let (start, stop) = (self.astype(start, working)?, self.astype(stop, working)?);
        require!(self.rank(start) + self.rank(stop) == 0, "`linspace` takes scalar ends");
        let (counts, steps) = (self.iota(count)?, count.saturating_sub(endpoint.into()).max(1));
        let values = select(counts.equals(steps), stop, counts * ((stop - start) / steps) + start);
        let values = self.eval(if is_whole { call("floor", [values]) } else { values })?;
        self.astype(values, dtype.unwrap_or(working))
    }

    /// A matrix with ones on one diagonal. A positive `offset` is above the main one.
    pub fn eye(&mut self, rows: usize, columns: usize, offset: isize, dtype: DType) -> Result<NodeId> {
        check_shape(&[rows, columns], dtype)?;
        // Each row is a window on one vector that holds a single one.
        let length = (rows + columns).saturating_sub(1);
        let line = match usize::try_from(offset.saturating_add(rows as isize - 1)) {
            Ok(before) if before < length => {
                let one = self.filled(&[1], true, dtype)?;
                self.pad(one, 0, [before, length - before - 1], false.into())?
            }
            _ => self.zeros(&[length], dtype)?,
        };
        self.view(line, rows.saturating_sub(1), &[-1, 1], &[rows, columns])
    }
}
