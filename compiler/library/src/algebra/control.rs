//! Loops and conds. In an unrolled context, a counted loop is written out, and the others carry scalars.

use roneo_builder::{Arg, Builder, Iteration, LoopEnd};
use roneo_ir::Result;
use roneo_ir::graph::{NodeId, Shape};

use super::{Array, Context, parts_of};

/// How arrays pass through a loop or a cond.
struct Passage<const N: usize> {
    kinds: [bool; N],
    /// The shape of each part, if they pass as scalars.
    shapes: Option<Vec<Shape>>,
}

impl<const N: usize> Passage<N> {
    fn of(cx: &Context<'_>, arrays: [Array<'_>; N]) -> Passage<N> {
        let shapes = || parts_of(&arrays).into_iter().map(|x| cx.builder.borrow().dims(x)).collect();
        Passage { kinds: arrays.map(Array::is_complex), shapes: cx.is_unrolled().then(shapes) }
    }

    fn split(&self, cx: &Context<'_>, arrays: [Array<'_>; N]) -> Vec<Arg> {
        let arrays: Vec<_> = arrays.iter().zip(self.kinds).map(|(x, kind)| x.complex_if(kind)).collect();
        let mut parts = parts_of(&arrays);
        if self.shapes.is_some() {
            parts = parts.iter().filter_map(|x| cx.attempt(|b| b.elements(*x))).flatten().collect();
        }
        parts.into_iter().map(Arg::Node).collect()
    }

    fn join<'c>(&self, cx: &'c Context<'c>, mut values: &[NodeId]) -> [Array<'c>; N] {
        let Some(shapes) = &self.shapes else { return cx.join(self.kinds, values) };
        let mut pack = |builder: &mut Builder, shape: &Shape| -> Result<NodeId> {
            match values.split_off(..shape.iter().product::<usize>()) {
                Some(elements @ [_, ..]) => builder.pack_as(elements, shape),
                _ => builder.zeros(shape, cx.float),
            }
        };
        cx.join(self.kinds, &Vec::from_iter(shapes.iter().map(|shape| cx.make(|b| pack(b, shape)))))
    }
}

/// The next carries, the rows to keep, and what stops the loop.
type Step<'c, const N: usize, const M: usize> = ([Array<'c>; N], [Array<'c>; M], Option<Array<'c>>);

impl<'c> Context<'c> {
    /// A carry that will be complex must start so.
    fn rolled<const N: usize, const M: usize>(
        &'c self,
        count: usize,
        reverse: bool,
        firsts: [Array<'c>; N],
        mut body: impl FnMut(Array<'c>, [Array<'c>; N]) -> Step<'c, N, M>,
    ) -> ([Array<'c>; N], [Array<'c>; M]) {
        let passage = Passage::of(self, firsts);
        let args = passage.split(self, firsts);
        let mut open = self.attempt(|builder| builder.begin_loop(count, reverse, &args));
        while let Some(it) = open.take() {
            let counter = Array { cx: self, re: it.counter, im: None };
            let (nexts, rows, until) = body(counter, passage.join(self, &it.carries));
            let step = Iteration {
                carries: passage.split(self, nexts),
                stacks: parts_of(&rows).into_iter().map(Arg::Node).collect(),
                until: until.map(|until| until.re.into()),
            };
            match self.attempt(|builder| builder.end_loop(it, &step)) {
                Some(LoopEnd::Done(results)) => {
                    let stacks = self.join(rows.map(Array::is_complex), &results.stacks);
                    return (passage.join(self, &results.carries), stacks);
                }
                Some(LoopEnd::Again(again)) => open = Some(again),
                None => {}
            }
        }
        (firsts, self.join([false; M], &[]))
    }

    /// A counted loop, which keeps some rows from each iteration.
    pub fn scan<const N: usize, const M: usize>(
        &'c self,
        count: usize,
        reverse: bool,
        mut carries: [Array<'c>; N],
        mut body: impl FnMut(Array<'c>, [Array<'c>; N]) -> ([Array<'c>; N], [Array<'c>; M]),
    ) -> ([Array<'c>; N], [Array<'c>; M]) {
        if count == 0 || (count > 1 && !self.is_unrolled()) {
            return self.rolled_scan(count, reverse, carries, body);
        }
        let mut kept = Vec::new();
        for step in 0..count {
            let (nexts, rows) = body(self.number(if reverse { count - 1 - step } else { step }), carries);
            carries = nexts;
            kept.insert(if reverse { 0 } else { step }, rows);
        }
        let stack = |at: usize| self.stack(&Vec::from_iter(kept.iter().map(|rows| rows[at])), 0);
        (carries, std::array::from_fn(stack))
    }

    /// The same, never written out.
    pub fn rolled_scan<const N: usize, const M: usize>(
        &'c self,
        count: usize,
        reverse: bool,
        firsts: [Array<'c>; N],
        mut body: impl FnMut(Array<'c>, [Array<'c>; N]) -> ([Array<'c>; N], [Array<'c>; M]),
    ) -> ([Array<'c>; N], [Array<'c>; M]) {
        self.rolled(count, reverse, firsts, |counter, carries| {
            let (nexts, rows) = body(counter, carries);
            (nexts, rows, None)
        })
    }

    /// A counted loop.
    pub fn fold<const N: usize>(
        &'c self,
        count: usize,
        reverse: bool,
        firsts: [Array<'c>; N],
        mut body: impl FnMut(Array<'c>, [Array<'c>; N]) -> [Array<'c>; N],
    ) -> [Array<'c>; N] {
        self.scan(count, reverse, firsts, |counter, carries| (body(counter, carries), [])).0
    }

    /// Runs `body` once, and again until the test that it gives is true, at most `bound` times in all.
    pub fn repeat<const N: usize>(
        &'c self,
        bound: usize,
        firsts: [Array<'c>; N],
        mut body: impl FnMut([Array<'c>; N]) -> ([Array<'c>; N], Array<'c>),
    ) -> [Array<'c>; N] {
        let step = |_, carries| {
            let (nexts, until) = body(carries);
            (nexts, [], Some(until))
        };
        self.rolled(bound.max(1), false, firsts, step).0
    }

    /// What `mend` gives if `test` is true, and else `usual`. Only then is it computed.
    pub fn amend_if<const N: usize>(
        &'c self,
        test: Array<'c>,
        usual: [Array<'c>; N],
        mend: impl FnOnce() -> [Array<'c>; N],
    ) -> [Array<'c>; N] {
        let passage = Passage::of(self, usual);
        let no = passage.split(self, usual);
        let Some(open) = self.attempt(|builder| builder.begin_cond(test.re)) else { return usual };
        let yes = passage.split(self, mend());
        let results = self.attempt(|b| b.begin_else(open, &yes).and_then(|open| b.end_cond(open, &no)));
        results.map_or(usual, |results| passage.join(self, &results))
    }
}
