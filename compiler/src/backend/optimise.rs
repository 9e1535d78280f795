//! The order of the passes that rewrite a kernel.
//!
//! Vectorising comes first, as it sees most in straight code. But gathers and interleaved chains may hide a
//! repetition. If the code stays long, the scalar kernel is rerolled first instead, and the cheaper result is kept.

use std::borrow::Cow;

use super::schedule::{schedule, schedule_without_interleaving};
use super::stencils::Stencils;
use super::usage::Usage;
use super::{Error, check, reroll, slp, substitute};
use crate::kernel::{Kernel, Value};

/// A loop that has been rolled may hold repetition of its own, down to this depth.
const REROLLING_DEPTH: usize = 2;

/// What it costs to fetch and decode an instruction of code that is too long to stay decoded, if running it costs one.
const FETCH_COST: u64 = 2;

/// A kernel, and the order in which its instructions run.
pub(super) struct Scheduled<'a> {
    pub kernel: Cow<'a, Kernel>,
    pub usage: Cow<'a, Usage>,
    pub order: Vec<Value>,
}

pub(super) fn optimise<'a>(
    scalar: &'a Kernel,
    usage: &'a Usage,
    stencils: &Stencils,
) -> Result<Scheduled<'a>, Error> {
    let (machine, policy) = (stencils.machine, reroll::Policy::of(stencils.machine));
    let is_long =
        |scheduled: &Scheduled| machine.vector_bytes > 0 && scheduled.order.len() >= policy.shortest_kernel;
    let straight = Scheduled::vectorised(Cow::Borrowed(scalar), Cow::Borrowed(usage), stencils)?;
    let scalar_order =
        (is_long(&straight) && matches!(straight.kernel, Cow::Borrowed(_))).then(|| straight.order.clone());
    let vectorised_first = straight.rerolled(stencils, policy)?;
    if !is_long(&vectorised_first) {
        return Ok(vectorised_first);
    }

    let order = schedule_without_interleaving(scalar, usage, machine);
    if scalar_order.is_some_and(|searched| searched == order) {
        return Ok(vectorised_first);
    }
    let for_lanes = reroll::Policy { lanes: machine.vector_bytes as usize / 4, ..policy };
    let Some(loops) = checked_reroll(scalar, usage, &order, stencils, for_lanes)? else {
        return Ok(vectorised_first);
    };
    let (kernel, usage) = with_usage(loops);
    let rerolled_first = Scheduled::vectorised(kernel, usage, stencils)?.rerolled(stencils, policy)?;
    Ok(if rerolled_first.cost() < vectorised_first.cost() { rerolled_first } else { vectorised_first })
}

fn with_usage<'a>(kernel: Kernel) -> (Cow<'a, Kernel>, Cow<'a, Usage>) {
    let usage = Usage::of(&kernel);
    (Cow::Owned(kernel), Cow::Owned(usage))
}

impl<'a> Scheduled<'a> {
    /// Vectorises, substitutes cheaper ops, and schedules.
    fn vectorised(
        mut kernel: Cow<'a, Kernel>,
        mut usage: Cow<'a, Usage>,
        stencils: &Stencils,
    ) -> Result<Self, Error> {
        if let Some(packed) = slp::vectorise(&kernel, &usage, stencils) {
            check::check_vectorisation(&kernel, &packed, stencils.archive)?;
            (kernel, usage) = with_usage(packed.kernel);
        }
        if let Some(cheaper) = substitute::substitute(&kernel, stencils.archive) {
            (kernel, usage) = with_usage(cheaper);
        }
        Ok(Scheduled { order: schedule(&kernel, &usage, stencils), kernel, usage })
    }

    fn rerolled(mut self, stencils: &Stencils, policy: reroll::Policy) -> Result<Self, Error> {
        for _ in 0..REROLLING_DEPTH {
            let Some(loops) = checked_reroll(&self.kernel, &self.usage, &self.order, stencils, policy)?
            else {
                break;
            };
            (self.kernel, self.usage) = with_usage(loops);
            self.order = schedule(&self.kernel, &self.usage, stencils);
        }
        Ok(self)
    }

    /// About how long a step of long code takes, in instructions.
    fn cost(&self) -> u64 {
        let executed = self.kernel.executions(self.order.iter().copied(), |_| true);
        executed.saturating_add(FETCH_COST * self.order.len() as u64)
    }
}

/// Rolls a kernel in the order of its schedule, so that its loops keep what that order gains.
fn checked_reroll(
    kernel: &Kernel,
    usage: &Usage,
    order: &[Value],
    stencils: &Stencils,
    policy: reroll::Policy,
) -> Result<Option<Kernel>, Error> {
    if order.len() < policy.shortest_kernel {
        return Ok(None);
    }
    let Some(rolled) = reroll::reroll(kernel, usage, order, stencils.machine, policy) else {
        return Ok(None);
    };
    check::check_rerolling(kernel, &rolled, stencils.archive)?;
    Ok(Some(rolled.kernel))
}
