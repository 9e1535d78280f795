//! Finite values with an overflowed part: `1 / (1 + exp(-x))` is 0 at -100, and so is its slope.
//!
//! The chain rule would multiply the part's infinite slope by zero. So where an op gives a finite result for an
//! infinite operand, the change through that operand is nothing. The test for that costs time, so it is made only for
//! operands whose slopes can overflow. It is also left out at a pole: `1 / (1 / x)` has no slope of 0 at zero.

use roneo_ir::graph::{NodeId, Operation, Routine};
use roneo_types::{DType, Literal, Overload};
use rustc_hash::FxHashMap;

use super::change::Application;
use crate::{Builder, Result, call};

/// How a value can grow with the program's inputs, from the tamest up.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Growth {
    Bounded,
    Linear,
    /// It can overflow, but its slopes are no larger than the inputs.
    Quadratic,
    Steep,
    /// It is infinite where some divisor is zero.
    Pole,
    /// It is infinite there, but only as a logarithm is: its exponential is a pole.
    Logarithmic,
    /// Faster than any pole that it holds.
    Explosive,
}

impl Growth {
    fn times(self, other: Growth) -> Growth {
        match (self.min(other), self.max(other)) {
            (Growth::Linear, Growth::Linear) => Growth::Quadratic,
            (Growth::Bounded, most) => most,
            (_, most) => most.max(Growth::Steep),
        }
    }

    fn squared(self) -> Growth {
        if self == Growth::Pole { Growth::Explosive } else { self.times(self) }
    }
}

/// What an op does as one operand grows. Trying it tells, so a user's own ops are covered too.
#[derive(Clone, Copy)]
struct Response {
    growth: Growth,
    /// Whether the result is finite at minus infinity, and at infinity.
    levels_off: [bool; 2],
    /// Whether it gets there exponentially, which outweighs any pole.
    is_quick: bool,
    /// Whether it does so only for some other operands, as a power does.
    depends: bool,
    is_infinite_at_zero: bool,
}

#[derive(Default)]
pub(super) struct Growths {
    /// Of the nodes so far, in order.
    of_nodes: Vec<Growth>,
    /// Values that stand for others, which may tell more.
    models: FxHashMap<NodeId, NodeId>,
    responses: FxHashMap<(Overload, usize), Response>,
}

impl Builder {
    /// A test that fails where an op's result is finite although this operand has overflowed, if that can matter.
    pub(super) fn unless_overflowed(&mut self, at: &Application, position: usize) -> Result<Option<NodeId>> {
        let (known, operand) = (self.op_set.known, at.operands[position]);
        if [known.add, known.subtract, known.multiply].contains(&at.overload.op) {
            return Ok(None);
        }
        let Response { levels_off, is_quick, depends, .. } = self.response(at.overload, position)?;
        if levels_off == [false; 2] {
            return Ok(None);
        }
        match self.growth(operand)? {
            Growth::Steep | Growth::Explosive => {}
            Growth::Pole if is_quick => {}
            _ => return Ok(None),
        }
        let test = match levels_off {
            [true, true] => call("absolute", [operand]).differs(f64::INFINITY),
            [true, false] => operand.differs(f64::NEG_INFINITY),
            _ => operand.differs(f64::INFINITY),
        };
        self.eval(if depends { test | !call("isfinite", [at.result]) } else { test }).map(Some)
    }

    /// Notes that a new value has the numbers of an earlier one.
    pub(super) fn grows_like(&mut self, new: NodeId, model: NodeId) {
        self.derived.growth.models.insert(new, model);
    }

    fn growth(&mut self, x: NodeId) -> Result<Growth> {
        for id in (self.derived.growth.of_nodes.len() as u32..=x.0).map(NodeId) {
            let growth = self.find_growth(id)?;
            self.derived.growth.of_nodes.push(growth);
        }
        Ok(self.derived.growth.of_nodes[x.0 as usize])
    }

    /// The growth of a node whose operands' is known.
    fn find_growth(&mut self, id: NodeId) -> Result<Growth> {
        let known = self.op_set.known;
        let of = |builder: &Builder, x: NodeId| builder.derived.growth.of_nodes[x.0 as usize];
        if !self.dtype(id).is_inexact() || self.stored_size(id).is_some() {
            return Ok(Growth::Bounded);
        } else if let Some(model) = self.derived.growth.models.get(&id) {
            return Ok(of(self, *model));
        }
        Ok(match self.graph[id].operation {
            Operation::Source(_) | Operation::Carry(_) => Growth::Linear,
            Operation::Result(..) | Operation::Argument(_) => Growth::Steep,
            Operation::MatMul(a, b) => of(self, a).times(of(self, b)),
            Operation::Reduce { with, operand, .. } if with.op == known.multiply => {
                of(self, operand).max(Growth::Steep)
            }
            Operation::Routine(Routine::Library(_), [a, b]) => {
                of(self, a).max(of(self, b)).max(Growth::Steep)
            }
            Operation::Apply(overload, [a, b, _])
                if [known.multiply, known.multiply_no_nan].contains(&overload.op) =>
            {
                if a == b {
                    of(self, a).squared()
                } else {
                    of(self, a).times(of(self, b))
                }
            }
            Operation::Apply(overload, operands) => {
                let mut most = Growth::Bounded;
                for (position, &operand) in operands[..self.op_set.facts(overload).arity].iter().enumerate() {
                    if !self.dtype(operand).is_inexact() || self.stored_size(operand).is_some() {
                        continue;
                    }
                    let (response, own) = (self.response(overload, position)?, of(self, operand));
                    most = most.max(match response.growth {
                        Growth::Explosive if own == Growth::Logarithmic => Growth::Pole,
                        Growth::Explosive if own != Growth::Bounded => Growth::Explosive,
                        Growth::Linear if own == Growth::Explosive => own,
                        Growth::Linear if response.is_infinite_at_zero => Growth::Logarithmic,
                        _ if response.is_infinite_at_zero => Growth::Pole,
                        Growth::Bounded | Growth::Explosive => Growth::Bounded,
                        Growth::Linear => own,
                        _ => own.squared(),
                    });
                }
                most
            }
            ref other => {
                let mut most = Growth::Bounded;
                other.for_each_operand(|operand| most = most.max(of(self, operand)));
                most
            }
        })
    }

    fn response(&mut self, overload: Overload, position: usize) -> Result<Response> {
        if let Some(known) = self.derived.growth.responses.get(&(overload, position)) {
            return Ok(*known);
        }
        // With these, a square passes a hundred times its operand, and a power overflows in either precision.
        let (large, other) = (1e4, 100);
        let mut sizes_at = |x: f64, other| -> Result<[f64; 2]> {
            Ok([self.try_op(overload, position, -x, other)?, self.try_op(overload, position, x, other)?])
        };
        let (ends, opposite) = (sizes_at(f64::INFINITY, other)?, sizes_at(f64::INFINITY, -other)?);
        let ([below, above], [_, at_zero]) = (sizes_at(large, other)?, sizes_at(0.0, other)?);
        let size = below.max(above);
        let growth = match size {
            _ if !ends.contains(&f64::INFINITY) => Growth::Bounded,
            f64::INFINITY => Growth::Explosive,
            _ if size > 2.0 * large * f64::from(other) => Growth::Quadratic,
            _ => Growth::Linear,
        };
        let response = Response {
            growth,
            levels_off: [0, 1].map(|end| ends[end].is_finite() || opposite[end].is_finite()),
            is_quick: ends.iter().zip([below, above]).any(|(end, near)| end.is_finite() && *end == near),
            depends: ends.map(f64::is_finite) != opposite.map(f64::is_finite),
            is_infinite_at_zero: at_zero.is_infinite(),
        };
        self.derived.growth.responses.insert((overload, position), response);
        Ok(response)
    }

    /// The size of an op's result for `x` at a position, and `other` elsewhere.
    fn try_op(&mut self, overload: Overload, position: usize, x: f64, other: i32) -> Result<f64> {
        let (inputs, arity) = (self.op_set.facts(overload).inputs, self.op_set.facts(overload).arity);
        let operand = |(at, &dtype): (usize, &DType)| match dtype {
            DType::Bool => self.node(position == 1),
            _ if at == position => self.astype(x, dtype),
            _ => self.astype(f64::from(other), dtype),
        };
        let operands: Vec<NodeId> = inputs[..arity].iter().enumerate().map(operand).collect::<Result<_>>()?;
        let result = self.apply_overload(overload, &operands)?;
        Ok(match self.as_scalar(result).map(|value| value.to_literal()) {
            Some(Literal::Float(value)) => value.abs(),
            Some(Literal::Complex(value)) => value.norm(),
            _ => 0.0,
        })
    }
}
