//! Scalar code that repeats a pattern, as a loop in the tracing program writes it.

use rand::Rng;
use rand::seq::IndexedRandom;
use roneo::graph::{NodeId, Operation};
use roneo_types::DType::{self, Bool};

use super::{Maker, OPS};

/// Where an operand comes from in each round.
#[derive(Clone)]
enum Feed {
    /// This step of the same round.
    Local(usize),
    /// The last step of the round before, and at first this value.
    Carried(NodeId),
    /// One of these values, in turn.
    Listed(Vec<NodeId>),
}

impl Maker {
    /// Writes out a few patterns, each on the results of those before.
    pub fn write_out(&mut self) {
        let dtype = if self.one_in(2) { self.dtype() } else { self.usual };
        let mut lists = Vec::new();
        for _ in 0..self.rng.random_range(1..4) {
            let (rounds, steps) = (self.rng.random_range(3..70), self.rng.random_range(1..14));
            let pattern: Vec<_> = (0..steps)
                .map(|step| {
                    let first =
                        if step > 0 { Feed::Local(step - 1) } else { self.feed(dtype, 0, rounds, &lists) };
                    (*OPS.choose(&mut self.rng).unwrap(), [first, self.feed(dtype, step, rounds, &lists)])
                })
                .collect();
            let (visible, mut results) = (self.visible.len(), Vec::<Vec<NodeId>>::new());
            for round in 0..rounds {
                let mut values = Vec::new();
                for (name, feeds) in &pattern {
                    let operands = feeds.each_ref().map(|feed| match feed {
                        &Feed::Local(step) => values[step],
                        &Feed::Carried(first) => results.last().map_or(first, |before| before[steps - 1]),
                        Feed::Listed(list) => list[round % list.len()],
                    });
                    values.push(self.step(name, operands, dtype));
                }
                results.push(values);
            }
            self.visible.truncate(visible);
            for step in [self.rng.random_range(0..steps), steps - 1] {
                lists.push(results.iter().map(|values| values[step]).collect());
            }
            self.visible.push(*results.choose(&mut self.rng).unwrap().choose(&mut self.rng).unwrap());
            self.push(Operation::Pack(lists[lists.len() - 1].clone().into()), dtype, &[rounds]);
        }
    }

    fn feed(&mut self, dtype: DType, step: usize, rounds: usize, lists: &[Vec<NodeId>]) -> Feed {
        let stride = self.rng.random_range(1..4);
        Feed::Listed(match self.rng.random_range(0..9) {
            0 if step > 0 => return Feed::Local(self.rng.random_range(0..step)),
            1 if self.one_in(2) => return Feed::Carried(self.like(dtype, &[])),
            2 => vec![self.like(dtype, &[])],
            3 => (0..rounds).map(|_| self.constant(dtype, &[])).collect(),
            4..7 if !lists.is_empty() => {
                lists.choose(&mut self.rng).unwrap().iter().copied().step_by(stride).collect()
            }
            _ => {
                let array = self.like(dtype, &[rounds * stride]);
                (0..rounds)
                    .map(|round| self.view(array, (round * stride) as isize, Vec::new(), &[]))
                    .collect()
            }
        })
    }

    /// The op if the type has it, and otherwise a choice between the operands.
    fn step(&mut self, name: &str, [a, b]: [NodeId; 2], dtype: DType) -> NodeId {
        let arity = self.graph.ops[self.graph.ops.find(name).unwrap()].operands.len();
        self.apply(name, &[a, b][..arity], dtype).unwrap_or_else(|| {
            let test = self.apply("less", &[a, b], Bool).unwrap_or(a);
            self.apply("where", &[test, a, b], dtype).unwrap_or(b)
        })
    }
}
