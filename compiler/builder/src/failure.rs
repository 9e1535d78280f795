//! Steps that fail with a numbered reason, and loops that run while a condition holds.
//!
//! Each region has a *status*: the number of the first reason that has come true in it, or 0. Loops, conds and
//! functions pass theirs outward as one more result, so no later stage needs to know of failures.

use roneo_ir::graph::{FAILURE, NodeId, Reason, RegionId, SourceRole, limits};
use roneo_types::DType;
use rustc_hash::FxHashMap;

use crate::{Arg, Builder, Error, Graph, Iteration, LoopEnd, OpenCond, OpenLoop, Result, STEP, select};

#[derive(Default)]
pub(crate) struct Failures {
    reasons: Vec<Reason>,
    numbers: FxHashMap<Reason, usize>,
    statuses: FxHashMap<RegionId, NodeId>,
}

impl Failures {
    /// The status of a region, unless nothing in it can fail.
    pub fn status_of(&self, region: RegionId) -> Option<NodeId> {
        self.statuses.get(&region).copied()
    }
}

/// A loop that runs while a condition holds, whose body is being traced.
#[derive(Debug)]
pub struct OpenWhile {
    /// Each carry as an iteration starts.
    pub carries: Vec<NodeId>,
    firsts: Vec<Arg>,
    bound: usize,
    guard: OpenCond,
    body: OpenLoop,
}

impl Builder {
    /// Makes the step fail if this place is reached and `test` is true. A failed step leaves all state as it was,
    /// and gives the number of its first reason as the output [`FAILURE`].
    pub fn fail_if(&mut self, test: impl Into<Arg>, message: &str) -> Result<()> {
        let location = self.location.0.checked_sub(1).map(|at| self.graph.locations[at as usize].clone());
        self.fail_for(test.into(), Reason { message: message.into(), location }).map(drop)
    }

    /// As [`Builder::fail_if`], for a reason at any line. Gives the reason's number.
    pub fn fail_for(&mut self, test: Arg, reason: Reason) -> Result<usize> {
        let test = self.condition(test, "the test of `fail_if`")?;
        let Failures { reasons, numbers, .. } = &mut self.failures;
        let number = *numbers.entry(reason).or_insert_with_key(|reason| {
            reasons.push(reason.clone());
            reasons.len()
        });
        let status = self.eval(select(test, number, 0))?;
        self.fail_with(status).map(|()| number)
    }

    /// The current region's status, unless nothing in it can have failed.
    pub fn status(&self) -> Option<NodeId> {
        self.failures.status_of(self.open[self.depth()])
    }

    /// Replaces that, as when the sides of a branch are traced in turn and then [joined](Builder::choose).
    pub fn set_status(&mut self, status: Option<NodeId>) {
        let region = self.open[self.depth()];
        match status.filter(|status| self.as_scalar(*status) != Some(0.into())) {
            Some(status) => self.failures.statuses.insert(region, status),
            None => self.failures.statuses.remove(&region),
        };
    }

    /// Makes this the current region's status, unless that has failed already.
    pub(crate) fn fail_with(&mut self, status: NodeId) -> Result<()> {
        let region = self.open[self.depth()];
        let status = match self.failures.status_of(region) {
            Some(earlier) => self.eval(select(earlier.equals(0), status, earlier))?,
            None => status,
        };
        self.failures.statuses.insert(region, status);
        Ok(())
    }

    /// Runs `finish` with the step's status as a last output, and with states that change only if it is 0.
    pub(crate) fn with_failures(
        &mut self,
        outputs: &[(String, NodeId)],
        finish: impl FnOnce(&mut Builder, &[(String, NodeId)]) -> Result<Graph>,
    ) -> Result<Graph> {
        let Some(status) = self.failures.status_of(STEP) else { return finish(self, outputs) };
        let (mut sources, succeeds) = (self.graph.sources.clone(), self.eval(status.equals(0))?);
        for source in &mut sources {
            if let SourceRole::State(_, Some(next)) = &mut source.role {
                *next = self.choose(succeeds, &[[*next, source.node]], &[], self.position(), false)?[0];
            }
        }
        let unguarded = std::mem::replace(&mut self.graph.sources, sources);
        let graph = finish(self, &[outputs, &[(FAILURE.into(), status)]].concat());
        self.graph.sources = unguarded;
        Ok(Graph { reasons: self.failures.reasons.clone(), ..graph? })
    }

    /// Starts a loop whose body runs while a condition holds, which `holds` is for the first values. If it still
    /// holds after `bound` iterations, the step fails. With no bound, the [limit](limits::ITERATIONS) serves.
    pub fn begin_while(
        &mut self,
        bound: Option<usize>,
        firsts: &[NodeId],
        holds: NodeId,
    ) -> Result<OpenWhile> {
        let (bound, depth) = (bound.unwrap_or(limits::ITERATIONS), self.depth());
        let firsts: Vec<Arg> = firsts.iter().copied().map(Arg::Node).collect();
        let (guard, goes_on) = (self.begin_cond(holds)?, self.convert(true, DType::Bool)?);
        let body = self
            .begin_loop(bound, false, &[&firsts[..], &[goes_on.into()]].concat())
            .inspect_err(|_| self.unwind(depth))?;
        Ok(OpenWhile { carries: body.carries[..firsts.len()].to_vec(), firsts, bound, guard, body })
    }

    /// Ends the body with the carries' next values, and whether the condition holds for those. Gives their last.
    pub fn end_while(&mut self, open: OpenWhile, nexts: &[NodeId], holds: NodeId) -> Result<Vec<NodeId>> {
        let depth = self.depth().saturating_sub(2);
        self.close_while(open, nexts, holds).inspect_err(|_| self.unwind(depth))
    }

    fn close_while(&mut self, open: OpenWhile, nexts: &[NodeId], holds: NodeId) -> Result<Vec<NodeId>> {
        let holds = self.condition(holds.into(), "the condition of a loop")?;
        let step = Iteration {
            until: Some(self.eval(!holds)?.into()),
            ..Iteration::carrying(nexts.iter().copied().chain([holds]))
        };
        let LoopEnd::Done(mut results) = self.end_loop(open.body, &step)? else {
            return Err(Error::Type("a carry must keep its type and shape".into()));
        };
        if let Some(still_holds) = results.carries.pop() {
            self.fail_if(still_holds, &format!("a loop has not ended after {} iterations", open.bound))?;
        }
        let guard = self.begin_else(open.guard, &Iteration::carrying(results.carries).carries)?;
        self.end_cond(guard, &open.firsts)
    }
}
