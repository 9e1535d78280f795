//! The `[costs]` of a target file, and what a file that leaves some out is taken to mean.

use std::collections::BTreeMap;

use roneo_machine::{Costs, Cycles};
use serde::Deserialize;

use crate::Target;

/// Those of the [`Costs`] that a file states.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct StatedCosts {
    issue_width: Option<u32>,
    window: Option<u32>,
    branch: Option<u32>,
    size_worth: Option<u32>,
    straight_code: Option<u32>,
    latencies: BTreeMap<String, u8>,
    cycles: Option<Cycles>,
}

impl Target {
    /// What code costs on it. A figure that no file states is guessed from the registers.
    pub fn costs(&self) -> Costs {
        let (issue_width, window, branch, size_worth, straight_code) =
            match (self.registers.vector_bytes, self.registers.word_bytes) {
                (1.., _) => (3, 96, 1, 5, 4096),
                (0, 8) => (1, 0, 1, 5, 200),
                (0, _) => (1, 0, 4, 15, 200),
            };
        let stated = &self.costs;
        Costs {
            issue_width: stated.issue_width.unwrap_or(issue_width),
            window: stated.window.unwrap_or(window),
            branch: stated.branch.unwrap_or(branch),
            size_worth: stated.size_worth.unwrap_or(size_worth),
            straight_code: stated.straight_code.unwrap_or(straight_code),
            latencies: stated.latencies.clone(),
            cycles: stated.cycles.clone(),
        }
    }
}
