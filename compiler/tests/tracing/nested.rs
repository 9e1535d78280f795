//! Random programs of loops, conds, selects and updates inside one another.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::fmt;

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use roneo::Tensor;
use roneo::builder::{Arg, Builder, Iteration, Result, call, select};
use roneo::graph::NodeId;
use roneo::library::{self, Index, Reduction};

use crate::derivatives::check_derivatives;
use crate::harness::{assert_close, finish, reals, run, with_inputs};
use crate::shrink::{Shrink, assert_holds, counterexample};

const LENGTH: usize = 6;

/// Seeds beyond the usual ones that have shown a fault.
const ONCE_WRONG: [u64; 1] = [4360];

/// The values that are in sight: `float64` scalars and vectors, and `int32` indices.
#[derive(Clone)]
struct Scope<'a> {
    values: [Vec<NodeId>; 2],
    indices: Vec<NodeId>,
    hidden: &'a BTreeSet<usize>,
    /// How many statements have been made, in all scopes.
    statements: &'a Cell<usize>,
}

impl Scope<'_> {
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
            if !self.hidden.contains(&self.statements.replace(self.statements.get() + 1)) {
                self.add(b, &made);
            }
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

/// The program of a seed. It shrinks by hiding the results of more and more statements from those that follow.
#[derive(Clone)]
struct Case {
    seed: u64,
    hidden: BTreeSet<usize>,
}

struct Traced {
    builder: roneo::Builder,
    inputs: Vec<(NodeId, Tensor)>,
    y: NodeId,
    statements: usize,
}

impl Case {
    fn new(seed: u64) -> Case {
        Case { seed, hidden: BTreeSet::new() }
    }

    fn trace(&self) -> Traced {
        let (mut rng, statements) = (SmallRng::seed_from_u64(self.seed), Cell::new(0));
        let vector: [f64; LENGTH] = std::array::from_fn(|_| rng.random_range(-1.0..1.0));
        let values: [Tensor; 2] = [rng.random_range(-1.0..1.0f64).into(), vector.into()];
        let (mut b, inputs) = with_inputs(&values);
        let (zero, index) = (b.constant(&0f64.into()).unwrap(), b.node(1).unwrap());
        let mut scope = Scope {
            values: [vec![zero, inputs[0]], vec![inputs[1]]],
            indices: vec![index],
            hidden: &self.hidden,
            statements: &statements,
        };
        let made = scope.make_loop(&mut b, &mut rng, 3).unwrap();
        scope.add(&b, &made);
        scope.grow(&mut b, &mut rng, 2).unwrap();
        let y = b.eval(scope.pick(&mut rng, 0) + scope.pick(&mut rng, 1) + made[1]).unwrap();
        Traced {
            builder: b,
            inputs: inputs.into_iter().zip(values).collect(),
            y,
            statements: statements.get(),
        }
    }

    fn graph(&self) -> roneo::Graph {
        let Traced { mut builder, y, .. } = self.trace();
        finish(&mut builder, &[y])
    }
}

impl fmt::Debug for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.trace().inputs.iter().try_for_each(|(id, value)| writeln!(f, "# {id} is {:?}", reals(value)))?;
        write!(f, "{}", self.graph())
    }
}

impl Shrink for Case {
    fn edit_count(&self) -> usize {
        self.trace().statements
    }

    fn edited(&self, statement: usize) -> Option<Case> {
        let mut smaller = self.clone();
        let is_new = smaller.hidden.insert(statement);
        (is_new && smaller.graph().nodes.len() <= self.graph().nodes.len()).then_some(smaller)
    }
}

#[test]
fn nested_programs_have_right_derivatives_and_survive_fast_math() {
    let first: u64 = std::env::var("RONEO_SEED").map_or(0, |seed| seed.parse().unwrap());
    for seed in (first..first + 150).chain(ONCE_WRONG) {
        assert_holds(seed, Case::new(seed), |case| {
            let Traced { mut builder, inputs, y, .. } = case.trace();
            let values: Vec<Tensor> = inputs.iter().map(|(_, value)| value.clone()).collect();
            let graph = finish(&mut builder, &[y]);
            let fast = run(&graph.prepared(roneo::Math::Fast).unwrap(), &values);
            assert_close(&fast[0], &reals(&run(&graph, &values)[0]), 1e-12);
            check_derivatives(&mut builder, &inputs, y);
            Ok(())
        });
    }
}

#[test]
fn a_nested_program_with_a_planted_fault_shrinks() {
    let property =
        |case: &Case| if format!("{case:?}").contains("tanh") { Err("planted".into()) } else { Ok(()) };
    let mut large = (0..150).map(Case::new).filter(|case| case.graph().nodes.len() >= 80);
    let (smallest, _) = large.find_map(|case| counterexample(case, property)).unwrap();
    assert!(property(&smallest).is_err() && smallest.graph().nodes.len() <= 40, "{smallest:?}");
}
