//! Shrinks a random program that fails, so that a test reports a small one.

use std::cell::RefCell;
use std::fmt::Debug;

use proptest::strategy::ValueTree;
use proptest::test_runner::{Config, TestCaseError, TestError, TestRunner};

const MOST_MILLISECONDS: u32 = 60_000;

/// A program with a numbered list of ways to make it smaller. It debug-prints as its text.
pub trait Shrink: Clone + Debug {
    fn edit_count(&self) -> usize;

    /// The program after an edit, if that is valid and strictly smaller.
    fn edited(&self, edit: usize) -> Option<Self>;
}

/// Tries the edits in turn, round and round, until none of them keeps the failure.
struct Search<T> {
    failing: T,
    candidate: Option<T>,
    edit: usize,
    /// How many edits have not been tried on `failing`.
    untried: usize,
}

impl<T: Shrink> ValueTree for Search<T> {
    type Value = T;

    fn current(&self) -> T {
        self.candidate.as_ref().unwrap_or(&self.failing).clone()
    }

    fn simplify(&mut self) -> bool {
        self.failing = self.current();
        self.untried = self.failing.edit_count();
        self.edit = self.edit.saturating_sub(1);
        self.complicate()
    }

    fn complicate(&mut self) -> bool {
        self.candidate = None;
        let count = self.failing.edit_count();
        while self.candidate.is_none() && self.untried > 0 {
            let edit = self.edit % count;
            self.candidate = self.failing.edited(edit);
            (self.edit, self.untried) = (edit + 1, self.untried - 1);
        }
        self.candidate.is_some()
    }
}

/// If the property gives an error or panics: the smallest program found that fails too, and how it does.
pub fn counterexample<T: Shrink>(
    program: T,
    property: impl FnMut(&T) -> Result<(), String>,
) -> Option<(T, String)> {
    let config = Config {
        max_shrink_iters: u32::MAX - 1,
        max_shrink_time: MOST_MILLISECONDS,
        failure_persistence: None,
        ..Config::default()
    };
    let (search, property) =
        (Search { failing: program, candidate: None, edit: 0, untried: 0 }, RefCell::new(property));
    let test = |program| property.borrow_mut()(&program).map_err(TestCaseError::fail);
    match TestRunner::new(config).run_one(search, test).err()? {
        TestError::Fail(fault, smallest) => Some((smallest, fault.to_string())),
        TestError::Abort(reason) => panic!("{reason}"),
    }
}

/// Fails with the seed, the fault and the text of the [`counterexample`], if there is one.
#[track_caller]
pub fn assert_holds<T: Shrink>(seed: u64, program: T, property: impl FnMut(&T) -> Result<(), String>) {
    if let Some((smallest, fault)) = counterexample(program, property) {
        panic!("seed {seed}: {fault}\nshrunk to:\n{smallest:?}");
    }
}
