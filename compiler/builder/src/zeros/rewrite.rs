//! Writes sparse products out as scalars, and each cluster's test with the full products behind it.

use std::sync::Arc;

use roneo_ir::graph::{Graph, NodeId, Operation, Order};
use rustc_hash::{FxHashMap, FxHashSet};

use super::has_products;
use super::masks::{Mask, replaced_row};
use super::plan::{Cluster, Plan, Prices, Sparse};
use crate::{Arg, Builder, Interior, Iteration, NO_NODE, OpSet, Result, Substitution};

/// A graph with the same results in which products leave out known zeros, if that pays anywhere.
pub fn skip_zeros(graph: &Graph, op_set: Arc<OpSet>, prices: &Prices) -> Result<Option<Graph>> {
    let Some(plan) =
        has_products(graph).then(|| Plan::of(graph, prices)).filter(|plan| !plan.products.is_empty())
    else {
        return Ok(None);
    };
    let mut rewriter =
        Rewriter { plan: &plan, new: vec![NO_NODE; graph.nodes.len()], tested: FxHashMap::default() };
    Builder::on(op_set).rebuild(graph.clone(), &mut rewriter).map(Some)
}

struct Rewriter<'a> {
    plan: &'a Plan,
    new: Vec<NodeId>,
    /// For each sparse product, the scalars that must be finite for it to be right.
    tested: FxHashMap<NodeId, Vec<NodeId>>,
}

impl Substitution for Rewriter<'_> {
    fn get(&self, old: NodeId) -> NodeId {
        self.new[old.0 as usize]
    }

    fn set(&mut self, old: NodeId, new: NodeId) {
        self.new[old.0 as usize] = new;
    }

    fn rewrite(&self, builder: &mut Builder, old: NodeId) -> Result<Option<NodeId>> {
        if let Some(&product) = self.plan.needless.get(&old) {
            return Ok(Some(self.get(product)));
        } else if self.plan.scalarised.contains(&old) {
            return self.as_scalars(builder, old).map(Some);
        }
        // The full product must not be made here, or the fallback would share it.
        Ok(self.plan.products.contains_key(&old).then_some(old))
    }

    fn adopt(&mut self, builder: &mut Builder, old: NodeId, new: NodeId) -> Result<NodeId> {
        let (&Operation::MatMul(left, right), Some(product)) =
            (&builder.graph[old].operation, self.plan.products.get(&old))
        else {
            return Ok(new);
        };
        let mut tested = Vec::new();
        let result = multiply(builder, [self.get(left), self.get(right)], product, &mut tested)?;
        self.set(old, result);
        self.tested.insert(old, tested);
        if let Some(cluster) = self.plan.clusters.get(&old) {
            self.test(builder, cluster)?;
        }
        Ok(self.get(old))
    }
}

/// The members of a cluster as they were written, on the operands that the rewritten graph has.
struct Fallback<'a> {
    outer: &'a Rewriter<'a>,
    own: FxHashMap<NodeId, NodeId>,
}

impl Substitution for Fallback<'_> {
    fn get(&self, old: NodeId) -> NodeId {
        self.own.get(&old).copied().unwrap_or_else(|| self.outer.get(old))
    }

    fn set(&mut self, old: NodeId, new: NodeId) {
        self.own.insert(old, new);
    }

    fn rewrite(&self, _: &mut Builder, old: NodeId) -> Result<Option<NodeId>> {
        Ok(self.outer.plan.needless.get(&old).map(|&product| self.get(product)))
    }
}

impl Rewriter<'_> {
    fn as_scalars(&self, builder: &mut Builder, old: NodeId) -> Result<NodeId> {
        let elements = match builder.graph[old].operation {
            Operation::Apply(overload, operands) => {
                let (arity, size) = (builder.op_set.facts(overload).arity, builder.size(old));
                let element = |position| {
                    let operands =
                        operands[..arity].iter().map(|&operand| builder.element(self.get(operand), position));
                    let operands: Vec<NodeId> = operands.collect::<Result<_>>()?;
                    builder.apply_overload(overload, &operands)
                };
                (0..size).map(element).collect::<Result<_>>()?
            }
            Operation::Put { array, index, row } => {
                let mut elements = builder.elements(self.get(array))?;
                let replaced = replaced_row(&builder.graph, array, index).expect("it has a mask");
                elements[replaced].copy_from_slice(&builder.elements(self.get(row))?);
                elements
            }
            _ => unreachable!("the plan scalarises nothing else"),
        };
        builder.pack_as(&elements, &builder.dims(old))
    }

    fn test(&mut self, builder: &mut Builder, Cluster { members, results }: &Cluster) -> Result<()> {
        let (mut seen, mut tested) = (FxHashSet::default(), Vec::new());
        for scalar in members.iter().filter_map(|member| self.tested.remove(member)).flatten() {
            if seen.insert(scalar) && !builder.as_real(scalar).is_some_and(f64::is_finite) {
                tested.push(scalar);
            }
        }
        // A sum is finite only if all its terms are. If it overflows, the fallback is right too.
        let Some(total) = sum(builder, &tested)? else { return Ok(()) };
        let zero = builder.call("subtract", &[total.into(); 2])?;
        let test = builder.eval(zero.equals(zero))?;
        let chosen = builder.cond(test, |builder, is_finite| {
            let mut fallback = Fallback { outer: self, own: FxHashMap::default() };
            if !is_finite {
                builder.replay_nodes(&Interior::default(), members, &[], &mut fallback)?;
            }
            Ok(results.iter().map(|&result| Arg::Node(fallback.get(result))).collect())
        })?;
        results.iter().zip(chosen).for_each(|(&old, new)| self.set(old, new));
        Ok(())
    }
}

/// The sum of some scalars in two chains, so that neither waits for itself.
fn sum(builder: &mut Builder, terms: &[NodeId]) -> Result<Option<NodeId>> {
    let mut chains = [None; 2];
    for (position, &term) in terms.iter().enumerate() {
        chains[position % 2] = add(builder, chains[position % 2], Some(term))?;
    }
    add(builder, chains[0], chains[1])
}

/// None stands for a zero that is left out.
fn add(builder: &mut Builder, a: Option<NodeId>, b: Option<NodeId>) -> Result<Option<NodeId>> {
    let (Some(a), Some(b)) = (a, b) else { return Ok(a.or(b)) };
    builder.eval(a + b).map(Some)
}

/// The elements of a matrix, less its zeros. Those of them that may be NaN instead join `tested`.
fn nonzeros(
    builder: &mut Builder,
    x: NodeId,
    mask: Option<&Mask>,
    tested: &mut Vec<NodeId>,
) -> Result<Vec<Option<NodeId>>> {
    let keep = |(position, element)| {
        let is_zero = mask.is_some_and(|mask| mask[position]);
        tested.extend(is_zero.then_some(element));
        (!is_zero).then_some(element)
    };
    Ok(builder.elements(x)?.into_iter().enumerate().map(keep).collect())
}

/// A row times a column, in the brackets of the full sum.
fn dot(
    builder: &mut Builder,
    order: Order,
    factors: impl Iterator<Item = (Option<NodeId>, Option<NodeId>)>,
) -> Result<Option<NodeId>> {
    // Each product is made just before the sum that takes it, which keeps few alive.
    #[derive(Clone, Copy)]
    enum Part {
        Factors(NodeId, NodeId),
        Total(Option<NodeId>),
    }
    let value = |builder: &mut Builder, part: Part| match part {
        Part::Factors(one, x) | Part::Factors(x, one) if builder.as_real(one) == Some(-1.0) => {
            builder.eval(-x).map(Some)
        }
        Part::Factors(a, b) => builder.eval(a * b).map(Some),
        Part::Total(total) => Ok(total),
    };
    let parts: Vec<_> =
        factors.map(|(a, b)| a.zip(b).map_or(Part::Total(None), |(a, b)| Part::Factors(a, b))).collect();
    let mut outcome = Ok(());
    let whole = order.combine(&parts, |a, b| {
        let total = value(builder, a).and_then(|a| value(builder, b).and_then(|b| add(builder, a, b)));
        Part::Total(total.map_err(|error| outcome = Err(error)).unwrap_or(None))
    });
    outcome.and_then(|()| value(builder, whole))
}

fn multiply(
    builder: &mut Builder,
    operands: [NodeId; 2],
    product: &Sparse,
    tested: &mut Vec<NodeId>,
) -> Result<NodeId> {
    let [left, right] = operands;
    let (m, k, n) = (builder.shape(left)[0], builder.shape(left)[1], builder.shape(right)[1]);
    let (order, zero) = (Order::product(m, k, n), builder.zeros(&[], builder.dtype(left))?);
    if !product.is_loop {
        let a = nonzeros(builder, left, product.masks[0].as_ref(), tested)?;
        let b = nonzeros(builder, right, product.masks[1].as_ref(), tested)?;
        tested.extend(
            [&a, &b]
                .into_iter()
                .zip(product.tests)
                .filter(|pair| pair.1)
                .flat_map(|pair| pair.0.iter().flatten()),
        );
        let element = |at: usize| {
            Ok(dot(builder, order, (0..k).map(|inner| (a[at / n * k + inner], b[inner * n + at % n])))?
                .unwrap_or(zero))
        };
        let elements: Vec<NodeId> = (0..m * n).map(element).collect::<Result<_>>()?;
        return builder.pack_as(&elements, &[m, n]);
    }
    // Each vector of the dense operand meets every row of weights: the rows of a left operand, or the columns of a right one.
    let side = usize::from(product.masks[0].is_none());
    let weights = nonzeros(builder, operands[side], product.masks[side].as_ref(), tested)?;
    let (vectors, rows, steps) =
        if side == 0 { (builder.permute(right, &[1, 0])?, m, [k, 1]) } else { (left, n, [1, n]) };
    let row = |row: usize| {
        (0..k).map(move |inner| row * steps[0] + inner * steps[1]).map(|position| weights[position])
    };
    let used: Vec<usize> = (0..rows).filter(|&own| row(own).any(|weight| weight.is_some())).collect();
    let (count, firsts) =
        (builder.shape(vectors)[0], Vec::from_iter(product.tests[1 - side].then_some(Arg::Node(zero))));
    let results = builder.iterate(count, false, &firsts, |builder, counter, totals| {
        let vector = builder.take_row(vectors, counter)?;
        let vector = builder.elements(vector)?;
        let mut sums = Vec::new();
        for &own in &used {
            sums.extend(dot(builder, order, row(own).zip(vector.iter().copied().map(Some)))?);
        }
        let total = if totals.is_empty() { None } else { sum(builder, &[totals, &vector].concat())? };
        let stack = if sums.is_empty() { zero } else { builder.pack(&sums)? };
        Ok(Iteration { stacks: vec![stack.into()], ..Iteration::carrying(total) })
    })?;
    tested.extend(results.carries);
    let mut by_vector = results.stacks[0];
    if used.len() < rows {
        let element = |at: usize| {
            used.binary_search(&(at % rows))
                .map_or(Ok(zero), |own| builder.element(by_vector, at / rows * used.len() + own))
        };
        let elements: Vec<NodeId> = (0..count * rows).map(element).collect::<Result<_>>()?;
        by_vector = builder.pack_as(&elements, &[count, rows])?;
    }
    if side == 0 { builder.permute(by_vector, &[1, 0]) } else { Ok(by_vector) }
}
