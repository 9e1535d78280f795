//! The rules for functions that are differentiated as a whole.

use roneo_ir::graph::{NodeId, Routine};

use super::change::Change;
use super::cone::Cone;
use super::totals::Totals;
use crate::{Builder, Result};

impl Builder {
    /// The weights of some `variables`, given those of values that are linear in them. So a rule for changes also
    /// serves for weights. A weight that is plainly zero is left out.
    pub fn transpose_linear(
        &mut self,
        weighted: &[(NodeId, Change)],
        variables: &[NodeId],
    ) -> Result<Vec<NodeId>> {
        let (mut totals, mut ends) = (Totals::default(), Vec::new());
        for &(end, weight) in weighted {
            if !self.is_zero(weight.value)? {
                totals.add(self, end, weight)?;
                ends.push(end);
            }
        }
        self.sweep_back(&Cone::new(self, &ends, variables, variables), &mut totals)?;
        self.take_all(&mut totals, variables)?.1.into_iter().map(|weight| self.node(weight)).collect()
    }

    /// The change in a routine's result.
    pub(super) fn routine_forward(
        &mut self,
        routine: Routine,
        [a, b]: [NodeId; 2],
        result: NodeId,
        changes: [Option<Change>; 2],
    ) -> Result<Option<Change>> {
        match (routine, changes[0]) {
            (Routine::Library(position), _) => {
                self.library_routine(position).forward(self, [a, b], result, changes)
            }
            (Routine::Smoothed, _) => Ok(changes[self.derived.kinks.followed_operand()]),
            (_, None) | (Routine::Unstacked(_), _) => Ok(None),
            (Routine::Variable(_) | Routine::StopGradient, change) => Ok(change),
            (Routine::Magnitude, Some(change)) => {
                let (slopes, axes) =
                    (self.magnitude_slopes([a, b], result)?, self.rank(a) - self.rank(result));
                self.scale(change, slopes)?
                    .map(|terms| terms.map(|terms| self.combine_last("add", terms, axes)))
                    .transpose()
            }
        }
    }

    /// The weights of a routine's two operands.
    pub(super) fn routine_back(
        &mut self,
        routine: Routine,
        [a, b]: [NodeId; 2],
        result: NodeId,
        weight: Change,
    ) -> Result<[Option<Change>; 2]> {
        Ok(match routine {
            Routine::Library(position) => {
                self.library_routine(position).back(self, [a, b], result, weight)?
            }
            Routine::Variable(_) | Routine::StopGradient => [Some(weight), None],
            Routine::Smoothed => {
                [0, 1].map(|at| (at == self.derived.kinks.followed_operand()).then_some(weight))
            }
            Routine::Unstacked(_) => [None; 2],
            Routine::Magnitude => {
                let (slopes, spread) =
                    (self.magnitude_slopes([a, b], result)?, weight.map(|all| self.keep_axes(all, a))?);
                [self.scale(spread, slopes)?, None]
            }
        })
    }
}
