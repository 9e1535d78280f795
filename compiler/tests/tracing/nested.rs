//! Random programs of loops, conds, selects and updates inside one another.

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use roneo::Tensor;
use roneo::builder::{Arg, Builder, Iteration, Result, call, select};
use roneo::graph::NodeId;
use roneo::library::{self, Index, Reduction};

use crate::derivatives::check_derivatives;
use crate::harness::{assert_close, finish, reals, run, with_inputs};

const LENGTH: usize = 6;

/// Seeds beyond the usual ones that have shown a fault.
const ONCE_WRONG: [u64; 1] = [4360];

/// The values that are in sight: `float64` scalars and vectors, and `int32` indices.
#[derive(Clone)]
struct Scope {
    values: [Vec<NodeId>; 2],
    indices: Vec<NodeId>,
}

impl Scope {
    /// A value of this rank, more likely a recent one.
    fn pick(&self, rng: &mut SmallRng, rank: usize) -> NodeId {
        let values = &self.values[rank];
        let recent = if rng.random() { values.len().saturating_sub(2) } else { 0 };
        *values[recent..].choose(rng).unwrap()
    }

    fn add(&mut self, b: &Builder, values: &[NodeId]) {
        values.iter().for_each(|value| self.values[b.rank(*value)].push(*value));
    }

    fn results(&self, rng: &mut SmallRng, ranks: &[usize]) -> Vec<Arg> {
        ranks.iter().map(|rank| self.pick(rng, *rank).into()).collect()
    }

    fn grow(&mut self, b: &mut Builder, rng: &mut SmallRng, depth: usize) -> Result<()> {
        for _ in 0..rng.random_range(1..6) {
            let made = match rng.random_range(0..6) {
                0 if depth > 0 => self.make_loop(b, rng, depth)?,
                1 if depth > 0 => {
                    let (test, ranks) = (b.eval(self.pick(rng, 0).above(0.1))?, [0, 1, 0]);
                    b.cond(test, |b, _| {
                        let mut inner = self.clone();
                        inner.grow(b, rng, depth - 1).map(|()| inner.results(rng, &ranks))
                    })?
                }
                _ => vec![self.make_op(b, rng)?],
            };
            self.add(b, &made);
        }
        Ok(())
    }

    fn make_loop(&self, b: &mut Builder, rng: &mut SmallRng, depth: usize) -> Result<Vec<NodeId>> {
        let ranks: Vec<usize> = (0..rng.random_range(1..4)).map(|_| rng.random_range(0..2)).collect();
        let (firsts, count) = (self.results(rng, &ranks), rng.random_range(0..4));
        let results = b.iterate(count, rng.random(), &firsts, |b, counter, carries| {
            let mut inner = self.clone();
            inner.add(b, carries);
            inner.indices.push(counter);
            inner.grow(b, rng, depth - 1)?;
            let until = Some(b.eval(inner.pick(rng, 0).above(0.3))?.into()).filter(|_| rng.random_bool(0.3));
            Ok(Iteration { carries: inner.results(rng, &ranks), stacks: inner.results(rng, &[1]), until })
        })?;
        Ok([vec![library::reduce(b, Reduction::Sum, results.stacks[0], Some(&[0]), false)?], results.carries]
            .concat())
    }

    fn make_op(&self, b: &mut Builder, rng: &mut SmallRng) -> Result<NodeId> {
        let [x, y] = [(); 2].map(|()| rng.random_range(0..2)).map(|rank| self.pick(rng, rank));
        let (scalar, vector) = (self.pick(rng, 0), self.pick(rng, 1));
        let index = [Index::At((*self.indices.choose(rng).unwrap()).into())];
        match rng.random_range(0..12) {
            0 => b.eval(call("sin", [x + y])),
            1 => b.eval(call("cos", [x]) * call("sin", [x]) - y * 0.5),
            2 => b.eval(call("tanh", [x * y])),
            3 => b.eval(select(x.above(0.2), call("sqrt", [x]), -y)),
            4 => b.eval(call("sqrt", [call("maximum", [x - 0.15, 0.into()])]) * 0.1),
            5 => b.eval(x / (y * y + 1)),
            6 => library::index(b, vector, &index),
            7 => library::set(b, vector, &index, scalar),
            8 => library::roll(b, vector, 2, 0),
            9 => b.stack(&self.results(rng, &[0; LENGTH]), 0),
            10 => b.matmul(vector, self.pick(rng, 1)).and_then(|dot| b.eval(dot * 0.2)),
            _ => library::reduce(b, Reduction::Max, vector, None, false),
        }
    }
}

#[test]
fn nested_programs_have_right_derivatives_and_survive_fast_math() {
    let first: u64 = std::env::var("RONEO_SEED").map_or(0, |seed| seed.parse().unwrap());
    let check = |seed: u64| {
        let mut rng = SmallRng::seed_from_u64(seed);
        let vector: [f64; LENGTH] = std::array::from_fn(|_| rng.random_range(-1.0..1.0));
        let values: [Tensor; 2] = [rng.random_range(-1.0..1.0f64).into(), vector.into()];
        let (mut b, inputs) = with_inputs(&values);
        let (zero, index) = (b.constant(&0f64.into()).unwrap(), b.node(1).unwrap());
        let mut scope = Scope { values: [vec![zero, inputs[0]], vec![inputs[1]]], indices: vec![index] };
        let made = scope.make_loop(&mut b, &mut rng, 3).unwrap();
        scope.add(&b, &made);
        scope.grow(&mut b, &mut rng, 2).unwrap();
        let y = b.eval(scope.pick(&mut rng, 0) + scope.pick(&mut rng, 1) + made[1]).unwrap();

        let graph = finish(&mut b, &[y]);
        let fast = run(&graph.prepared(roneo::Math::Fast).unwrap(), &values);
        assert_close(&fast[0], &reals(&run(&graph, &values)[0]), 1e-12);
        check_derivatives(&mut b, &inputs.into_iter().zip(values).collect::<Vec<_>>(), y);
    };
    let failures: Vec<u64> = (first..first + 150)
        .chain(ONCE_WRONG)
        .filter(|seed| std::panic::catch_unwind(|| check(*seed)).is_err())
        .collect();
    assert!(failures.is_empty(), "seeds {failures:?}");
}
