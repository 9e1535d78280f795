//! What code costs on a CPU. These figures choose between forms of code, and never change a result.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The `[costs]` of a target file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Costs {
    /// The instructions that start in a cycle.
    pub issue_width: u32,
    /// The instructions past a waiting one that the CPU runs by itself. With 0, chains are not interleaved.
    pub window: u32,
    /// The cycles in which a loop counts and branches back.
    pub branch: u32,
    /// The share of a loop's time, in percent, that may go to counting and branching so that the code is smaller.
    pub size_worth: u32,
    /// The most instructions that are left straight without a search for loops in them.
    pub straight_code: u32,
    /// By op name, the cycles from operands to result, where they are not those of the op's file.
    pub latencies: BTreeMap<String, u8>,
    /// The timing of a CPU that runs one instruction at a time, in order, if its file gives it.
    pub cycles: Option<Cycles>,
}

/// The `[costs.cycles]` of a target file: a model from which the cycles of any run of instructions follow.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Cycles {
    /// What a branch adds when it is taken.
    pub taken_branch: u8,
    /// What a load, or the store of a float, adds unless it directly follows a load or store.
    pub lone_access: u8,
    /// What an instruction adds if it reads the result of float arithmetic that it directly follows.
    pub late_result: u8,
    /// By the start of their mnemonic, the instructions that do not take one cycle and one more for each further word.
    pub instructions: BTreeMap<String, u8>,
}

/// What a program's code is made for. Like the costs, it never changes a result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Optimize {
    /// The fewest cycles that are worth their code.
    #[default]
    Speed,
    /// The least code.
    Size,
}

impl Costs {
    /// Whether small code matters more than the last cycle, as where it runs from flash.
    pub fn prefers_small_code(&self) -> bool {
        self.size_worth >= 10
    }

    /// The fewest instructions in a loop's body for which its branch costs no more than size is worth.
    pub fn shortest_body(&self) -> usize {
        let branch_slots = self.branch as usize * self.issue_width as usize;
        (100 * branch_slots / self.size_worth.max(1) as usize).next_power_of_two()
    }
}
