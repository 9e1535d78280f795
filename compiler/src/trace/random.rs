//! Random numbers, which are drawn afresh at each step.

use std::cell::Cell;

use super::{Operand, Real, Trace, Var};
use crate::library::{self, Distribution, Draw};

/// A seeded source of random numbers. They depend on its seed, the parameters `random.seed` and `random.stream`, the
/// step, the iteration of each loop, and how many draws were traced before.
pub struct Generator<'t> {
    trace: &'t Trace,
    seed: u64,
    draws: Cell<u32>,
}

impl Trace {
    /// A generator. Two with one seed give the same numbers.
    pub fn generator(&self, seed: u64) -> Generator<'_> {
        Generator { trace: self, seed, draws: Cell::new(0) }
    }
}

impl<'t> Generator<'t> {
    /// The next draw, for the [library](crate::library)'s other random functions.
    pub fn draw(&self) -> Draw {
        Draw { seed: self.seed, number: self.draws.replace(self.draws.get() + 1) }
    }

    /// Independent floats from a distribution.
    #[track_caller]
    pub fn sample<T: Real>(&self, distribution: Distribution, shape: &[usize]) -> Var<'t, T> {
        self.trace.build(|builder| library::random(builder, self.draw(), distribution, shape, T::DTYPE))
    }

    /// Independent integers from `low` up to `high`.
    #[track_caller]
    pub fn integers(
        &self,
        low: impl Operand<'t, i64>,
        high: impl Operand<'t, i64>,
        shape: &[usize],
    ) -> Var<'t, i64> {
        self.trace.operand(low).zip(high, |builder, low, high| {
            library::random_integers(builder, self.draw(), [low, high], shape)
        })
    }

    /// The integers from zero up to `length`, in a random order.
    #[track_caller]
    pub fn permutation(&self, length: usize) -> Var<'t, i64> {
        self.trace.build(|builder| library::random_order(builder, self.draw(), length))
    }
}
