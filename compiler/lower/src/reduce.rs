//! The loops of a pass that reduces its last axes: which results are worked on together, and in which lanes.

use roneo_ir::kernel::Value;
use roneo_machine::Primitive;
use roneo_types::{DType, Overload};

use crate::accumulate::{Sum, Tile};
use crate::array::{Array, At};
use crate::emitter::{KernelEmitter, Walk};
use crate::lanes::{Lanes, Run};
use crate::order::Order;
use crate::pass::{Pass, Term, TermId, run_count};
use crate::unroll::Style;

/// A term that is combined along the reduced axes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reduction {
    pub term: TermId,
    pub with: Overload,
}

/// A pass whose last axis is reduced, with the arrays that take its results.
pub(crate) struct Nest {
    pub sum: Sum,
    pub targets: Vec<Array>,
    /// A pass over the results, and its term that stands for one.
    pub epilogue: Option<(Pass, TermId)>,
}

impl KernelEmitter<'_> {
    /// Reduces the axes of a pass from `split` on. Nothing is stored in place.
    ///
    /// Each reduction goes to its target, which has the shape of the other axes. Without targets there is
    /// one result for each, of two terms or more, and these are returned.
    pub fn reduce(
        &mut self,
        mut pass: Pass,
        split: usize,
        reductions: &[Reduction],
        targets: &[Array],
        order: Order,
    ) -> Vec<Value> {
        let widen = |target: &Array| {
            pass.shape[split..].iter().fold(target.clone(), |array, &length| {
                let axis = array.shape.len();
                array.repeated(axis, length)
            })
        };
        let mut wide: Vec<Array> = targets.iter().map(widen).collect();
        let mut reductions = reductions.to_vec();
        let mut split = pass.collapse(&mut wide, split);
        if split + 1 < pass.shape.len() || order.terms == 1 {
            // Terms are numbered row-major, so they must lie on one axis.
            let mut gathered = Pass::new(&pass.shape);
            for (position, reduction) in reductions.iter_mut().enumerate() {
                let terms = match wide.get(position) {
                    Some(target) if order.terms == 1 => target.clone(),
                    _ => self.scratch(self.dtype(&pass.terms[reduction.term]), &pass.shape),
                };
                pass.stores.push((reduction.term, terms.clone()));
                reduction.term = gathered.push(Term::Read(terms));
            }
            self.map(std::mem::replace(&mut pass, gathered));
            if order.terms == 1 {
                return Vec::new();
            }
            split = pass.collapse(&mut wide, split);
        }
        for target in &mut wide {
            target.shape.truncate(split);
            target.strides.truncate(split);
        }

        self.stores.begin_pass();
        let mut nest = Nest { sum: Sum { pass, reductions, order }, targets: wide, epilogue: None };
        if let Some(blocking) = self.scalar_blocking(&nest) {
            if self.defers && !targets.is_empty() {
                self.deferred = Some((nest, blocking));
                return Vec::new();
            }
            return self.scoped(|this| this.reduce_in_blocks(&nest, blocking));
        }
        let run = self.best_reduction_run(&nest);
        self.lay_out_reads(&mut nest.sum.pass, run);
        self.scoped(|this| {
            this.hoist_scalars(&nest.sum.pass, run.lanes);
            if run.axis == split { this.reduce_along(&nest, run) } else { this.reduce_across(&nest, run) }
        })
    }

    fn best_reduction_run(&self, nest: &Nest) -> Run {
        let Sum { pass, reductions, order } = &nest.sum;
        let reduced = pass.shape.len() - 1;
        let results = pass.shape[..reduced].iter().product::<usize>() as f32;
        let count = reductions.len() as f32;
        let cost = |run: Run| {
            let ending = if run.lanes == 1 {
                results
            } else if run.axis == reduced {
                results * if results < 4.0 { 8.0 } else { 3.0 }
            } else {
                let at_once = |target| self.writes_at_once(target, run, self.is_open_ended(target));
                let each = if nest.targets.iter().all(at_once) { 1.0 } else { 2.0 * f32::from(run.filled) };
                // With lanes waiting in registers, the block is narrow and shares fewer loads.
                let narrowness = if order.in_lanes() { 0.4 * order.terms as f32 } else { 0.0 };
                (each + narrowness) * run_count(&pass.shape[..reduced], run)
            };
            (self.run_cost(pass, run, |target| run.axis == reduced && self.is_open_ended(target)) + count)
                * run_count(&pass.shape, run)
                + count * ending
        };

        // Scalars keep several lanes in registers where there are enough of both, and otherwise walk the results.
        let scalar = Run::new(if order.in_lanes() || reduced == 0 { reduced } else { reduced - 1 }, 1, 1);
        let mut best = (cost(scalar), scalar);
        for lanes in self.lane_counts(pass) {
            if !reductions.iter().all(|reduction| self.computes(reduction.with, lanes)) {
                continue;
            }
            let along = order.in_lanes()
                && self.shuffles(lanes)
                && (usize::from(lanes) <= order.lanes || self.has(Primitive::Permute))
                && reductions.iter().all(|reduction| {
                    order.terms % order.lanes == 0 || self.can_skip_lanes(reduction.with, lanes)
                });
            for axis in (0..reduced + usize::from(along)).rev() {
                let run = Run::new(axis, lanes, pass.shape[axis]);
                let cost = cost(run);
                if cost < best.0 {
                    best = (cost, run);
                }
            }
        }
        best.1
    }

    fn can_skip_lanes(&self, with: Overload, lanes: u8) -> bool {
        let dtype = self.ops.output(with);
        let select = self.ops.named("where", &[DType::Bool, dtype, dtype], dtype);
        self.tolerates_repeats(with) || select.is_some_and(|select| self.computes(select, lanes))
    }

    /// How many values of the pass's results fit the registers, beside what it takes to compute a term.
    fn accumulators(&self, sum: &Sum, lanes: u8) -> usize {
        let machine = self.target.machine;
        let scalar_integers = lanes == 1 && !self.ops.output(sum.reductions[0].with).is_inexact();
        let registers = if scalar_integers { machine.int } else { machine.float }.size() as usize;
        let calls = sum.reductions.iter().any(|reduction| !self.is_inline(reduction.with, lanes));
        if self.style != Style::Roomy || calls || sum.pass.size() > 24 {
            return 1;
        }
        (registers.saturating_sub(3) / sum.reductions.len()).clamp(1, 24)
    }

    /// Puts neighbouring terms of a result in the lanes, for several results at a time.
    fn reduce_along(&mut self, nest: &Nest, run: Run) -> Vec<Value> {
        let Nest { sum, targets, .. } = nest;
        let shape = &sum.pass.shape;
        let origin = At::origin(shape.len());
        let Some(rows) = run.axis.checked_sub(1) else {
            let totals = self.whole_totals(sum, run);
            for (target, &total) in targets.iter().zip(&totals) {
                self.write(target, &origin, Run::new(0, 1, 1), false, &Lanes::Same(total));
            }
            return totals;
        };
        let fitting = (self.accumulators(sum, run.lanes) / sum.order.lanes.div_ceil(run.lanes.into())).max(1);
        let height = (1 << fitting.ilog2()).min(usize::from(run.lanes));
        let cost = sum.pass.size() * shape[run.axis].div_ceil(run.lanes.into());
        let outer: Vec<usize> = (0..rows).collect();
        let mut block = |this: &mut Self, at: &At, height: usize| {
            let results = Run::new(rows, run.lanes, height);
            let tile = Tile::new((0..height).map(|row| at.moved(rows, row)).collect(), run);
            for (target, totals) in targets.iter().zip(this.totals_along(sum, &tile)) {
                this.write(target, at, results, this.is_open_ended(target), &totals);
            }
        };
        self.nest(&origin, shape, &outer, cost * shape[rows], &mut |this, at| {
            this.blocks(at, Walk { axis: rows, count: shape[rows], step: height, cost }, &mut block);
        });
        Vec::new()
    }

    /// Puts neighbouring results in the lanes, and keeps a block of rows and vectors of them in registers.
    fn reduce_across(&mut self, nest: &Nest, run: Run) -> Vec<Value> {
        let Nest { sum, targets, .. } = nest;
        let shape = &sum.pass.shape;
        let (length, lanes) = (shape[run.axis], usize::from(run.lanes));
        let mut outer: Vec<usize> = (0..shape.len() - 1).filter(|&axis| axis != run.axis).collect();
        let rows = outer.pop();

        let mut accumulators = self.accumulators(sum, run.lanes);
        if sum.order.in_lanes() {
            // Lanes that are done wait in registers too.
            accumulators = accumulators.div_ceil(2);
        }
        let vectors = length.div_ceil(lanes);
        let widest = if rows.is_none() {
            accumulators
        } else {
            accumulators.isqrt().min(if accumulators > 13 { 4 } else { 2 })
        };
        let width = even_block(vectors, widest);
        let height = rows.map_or(1, |rows| even_block(shape[rows], accumulators / width));
        let cost = sum.pass.size() * sum.order.terms;

        let block = |this: &mut Self, at: &At, columns: &[usize], height: usize| {
            let row = |row| rows.map_or_else(|| at.clone(), |rows| at.moved(rows, row));
            let points = (0..height)
                .map(row)
                .flat_map(|at| columns.iter().map(move |&column| at.moved(run.axis, column)));
            let tile = Tile::new(points.collect(), run);
            let totals = this.totals_across(sum, &tile);
            for (point, totals) in tile.points.iter().zip(totals.chunks(targets.len())) {
                for (target, &total) in targets.iter().zip(totals) {
                    this.write(target, point, run, this.is_open_ended(target), &this.lanes_of(total));
                }
            }
        };
        let strip = |this: &mut Self, at: &At, columns: &[usize]| match rows {
            None => block(this, at, columns, 1),
            Some(axis) => {
                let walk = Walk { axis, count: shape[axis], step: height, cost: cost * columns.len() };
                this.blocks(at, walk, &mut |this, at, height| block(this, at, columns, height));
            }
        };
        let column_cost = cost.saturating_mul(rows.map_or(1, |rows| shape[rows]));
        let starts = |first: usize| -> Vec<usize> {
            (first..vectors)
                .take(width)
                .map(|vector| (vector * lanes).min(length.saturating_sub(lanes)))
                .collect()
        };
        self.nest(
            &At::origin(shape.len()),
            shape,
            &outer,
            column_cost.saturating_mul(vectors),
            &mut |this, at| {
                let count = length / (width * lanes);
                let walk = Walk {
                    axis: run.axis,
                    count,
                    step: width * lanes,
                    cost: column_cost.saturating_mul(width),
                };
                this.repeat(at, walk, &mut |this, at| strip(this, at, &starts(0)));
                if count * width < vectors {
                    this.scoped(|this| strip(this, at, &starts(count * width)));
                }
            },
        );
        Vec::new()
    }

    /// Cuts `walk.count` positions, of `walk.cost` each, into blocks of `walk.step` and a shorter one.
    pub fn blocks(&mut self, at: &At, walk: Walk, body: &mut dyn FnMut(&mut Self, &At, usize)) {
        let (count, rest) = (walk.count / walk.step, walk.count % walk.step);
        let whole = Walk { count, cost: walk.cost.saturating_mul(walk.step), ..walk };
        self.repeat(at, whole, &mut |this, at| body(this, at, walk.step));
        if rest > 0 {
            self.scoped(|this| body(this, &at.moved(walk.axis, count * walk.step), rest));
        }
    }
}

/// The size, up to `most`, that cuts `count` into the fewest and most even blocks.
fn even_block(count: usize, most: usize) -> usize {
    count.div_ceil(count.div_ceil(most.max(1)))
}
