//! Derivatives by rule: results that were computed [opaquely](Context::opaque) are tied to their operands again.
//!
//! The tie is a routine, whose operands are all the results and all the operands, each joined into one vector. Its
//! value is the first of those. Finishing sees through the joins, so they cost nothing. A rule is written in terms of
//! the tied results, and so serves for any order.

use roneo_builder::{Builder, Change, LibraryRoutine};
use roneo_ir::Result;
use roneo_ir::graph::{NodeId, Shape};

use super::{Array, Context, parts_of};

/// Where a derivative is taken.
pub(crate) struct Point<'c> {
    pub operands: Vec<Array<'c>>,
    pub results: Vec<Array<'c>>,
}

type Linear = for<'c> fn(&Point<'c>, &[Array<'c>]) -> Vec<Array<'c>>;

/// The derivatives of a function of several arrays.
#[derive(Clone, Copy)]
pub(crate) struct Rule {
    pub name: &'static str,
    /// The change in each result, for a change in each operand.
    pub forward: Linear,
    /// The weight of each operand, for a weight of each result. Without it, `forward` is transposed op by op, which
    /// will not do if that calls the function itself.
    pub back: Option<Linear>,
}

/// The shape of each array of a joined vector, and whether it is complex.
#[derive(Debug)]
struct Layout(Vec<(Shape, bool)>);

impl Layout {
    fn of(arrays: &[Array<'_>]) -> Layout {
        Layout(arrays.iter().map(|x| (x.shape(), x.is_complex())).collect())
    }

    /// The arrays in this layout's shapes and kinds.
    fn fit<'c>(&self, arrays: &[Array<'c>]) -> Vec<Array<'c>> {
        let fit = |(x, (shape, is_complex)): (&Array<'c>, &(Shape, bool))| {
            if *is_complex { x.complex_if(true) } else { x.re() }.broadcast(shape)
        };
        arrays.iter().zip(&self.0).map(fit).collect()
    }

    fn join(&self, cx: &Context<'_>, arrays: &[Array<'_>]) -> NodeId {
        join_parts(cx, &parts_of(&self.fit(arrays)))
    }

    fn split<'c>(&self, cx: &'c Context<'c>, joined: NodeId) -> Vec<Array<'c>> {
        let (whole, mut end) = (Array { cx, re: joined, im: None }, 0);
        let mut part = |shape: &Shape| {
            let start = end;
            end += shape.iter().product::<usize>();
            whole.slice(0, start, end).reshape(shape)
        };
        let array = |(shape, is_complex): &(Shape, bool)| {
            let re = part(shape);
            if *is_complex { re.with_im(part(shape)) } else { re }
        };
        self.0.iter().map(array).collect()
    }
}

fn join_parts(cx: &Context<'_>, parts: &[NodeId]) -> NodeId {
    cx.make(|builder| {
        let flat: Vec<_> = parts.iter().map(|part| builder.ravel(*part)).collect::<Result<_>>()?;
        builder.concatenate(&flat, 0)
    })
}

struct Tie {
    name: String,
    rule: Rule,
    operands: Layout,
    results: Layout,
}

impl Tie {
    fn point<'c>(&self, cx: &'c Context<'c>, operands: NodeId, results: NodeId) -> Point<'c> {
        Point { operands: self.operands.split(cx, operands), results: self.results.split(cx, results) }
    }
}

impl LibraryRoutine for Tie {
    fn name(&self) -> &str {
        &self.name
    }

    fn expand(&self, _: &mut Builder, [results, _]: [NodeId; 2]) -> Result<NodeId> {
        Ok(results)
    }

    fn forward(
        &self,
        builder: &mut Builder,
        [_, operands]: [NodeId; 2],
        results: NodeId,
        [_, change]: [Option<Change>; 2],
    ) -> Result<Option<Change>> {
        let Some(change) = change else { return Ok(None) };
        let value = Context::run(builder, builder.dtype(results), |cx| {
            let changes = self.operands.split(cx, change.value);
            self.results.join(cx, &(self.rule.forward)(&self.point(cx, operands, results), &changes))
        })?;
        Ok(Some(Change { value, holes: true, ..change }))
    }

    fn back(
        &self,
        builder: &mut Builder,
        [_, operands]: [NodeId; 2],
        results: NodeId,
        weight: Change,
    ) -> Result<[Option<Change>; 2]> {
        let value = Context::run(builder, builder.dtype(results), |cx| {
            let (point, weights) = (self.point(cx, operands, results), self.results.split(cx, weight.value));
            if let Some(back) = self.rule.back {
                return self.operands.join(cx, &back(&point, &weights));
            }
            let variable = |builder: &mut Builder, x| builder.zeros_like(x).and_then(|x| builder.variable(x));
            let variables: Vec<_> = point.operands.iter().map(|x| x.map_parts(variable)).collect();
            let changes = self.results.fit(&(self.rule.forward)(&point, &variables));
            let weights = parts_of(&weights).into_iter().map(|value| Change { value, gate: None, ..weight });
            let weighted: Vec<_> = parts_of(&changes).into_iter().zip(weights).collect();
            let found = cx.attempt(|builder| builder.transpose_linear(&weighted, &parts_of(&variables)));
            join_parts(cx, &found.unwrap_or_default())
        })?;
        Ok([None, Some(Change { value, holes: true, ..weight })])
    }
}

impl Rule {
    /// The same results, with this rule's derivatives by the operands. All are floats.
    pub fn tie<'c, const M: usize>(self, operands: &[Array<'c>], results: [Array<'c>; M]) -> [Array<'c>; M] {
        let cx = results[0].cx;
        if parts_of(operands).into_iter().all(|part| cx.builder.borrow().stored_size(part).is_some()) {
            return results;
        }
        let [given, found] = [operands, &results].map(Layout::of);
        let joined = [found.join(cx, &results), given.join(cx, operands)];
        let name = format!("{} {given:?} {found:?}", self.name);
        let tie = Tie { name, rule: self, operands: given, results: Layout::of(&results) };
        let tied = cx.make(|builder| builder.apply_routine(tie, joined, cx.float, &builder.dims(joined[0])));
        let tied = found.split(cx, tied);
        std::array::from_fn(|at| tied[at])
    }
}
