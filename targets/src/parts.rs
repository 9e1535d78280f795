//! The names of chips, and the target that each stands for.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::LazyLock;

use serde::Deserialize;

use crate::TargetError;

/// The contents of `parts.toml`: lists of patterns. A pattern is a name, or the start of names and then `*`.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Parts {
    /// The parts that each target serves.
    pub targets: BTreeMap<String, Vec<String>>,
    /// The parts that no target serves, by their core.
    unsupported: BTreeMap<String, Vec<String>>,
}

/// One of the targets that a name may mean.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Choice {
    /// The target's name.
    pub target: String,
    /// The parts with such a name that it serves.
    pub parts: Vec<String>,
}

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` for {}", self.target, self.parts.join(", "))
    }
}

/// What follows `start` in `name`. Case does not count, nor does a separator within `start`.
fn after<'a>(name: &'a str, start: &str) -> Option<&'a str> {
    const SEPARATORS: [char; 4] = ['-', '_', '.', ' '];
    start.chars().filter(|c| !SEPARATORS.contains(c)).try_fold(name, |rest, wanted| {
        rest.trim_start_matches(SEPARATORS).strip_prefix(|c: char| c.eq_ignore_ascii_case(&wanted))
    })
}

fn stem(pattern: &str) -> &str {
    pattern.trim_end_matches('*')
}

/// `*` stands for the rest of an ordering code, which has no separator: `rp2350-riscv` is no `rp2350*`.
fn matches(pattern: &str, name: &str) -> bool {
    let is_code = |rest: &str| pattern.ends_with('*') && rest.chars().all(|c| c.is_ascii_alphanumeric());
    after(name, stem(pattern)).is_some_and(|rest| rest.is_empty() || is_code(rest))
}

/// The key of the longest pattern that matches.
fn best<'a>(lists: &'a BTreeMap<String, Vec<String>>, name: &str) -> Option<&'a str> {
    let patterns =
        lists.iter().flat_map(|(key, patterns)| patterns.iter().map(move |pattern| (key, pattern)));
    let found =
        patterns.filter(|(_, pattern)| matches(pattern, name)).max_by_key(|(_, pattern)| pattern.len());
    found.map(|(key, _)| key.as_str())
}

impl Parts {
    /// The parts that Roneo knows.
    pub fn builtin() -> &'static Parts {
        static PARTS: LazyLock<Parts> = LazyLock::new(|| {
            toml::from_str(include_str!("../parts.toml")).expect("parts.toml is well formed")
        });
        &PARTS
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.targets.values().flatten().map(|pattern| stem(pattern))
    }

    /// The target for a part. The start of the names of parts with different targets is an error that lists them.
    pub(crate) fn target_for(&self, name: &str) -> Result<Option<&str>, TargetError> {
        /// A shorter name is a maker's, or the start of a word.
        const SHORTEST_FAMILY: usize = 5;

        if let Some(target) = best(&self.targets, name) {
            return Ok(Some(target));
        }
        if let Some(core) = best(&self.unsupported, name) {
            return Err(TargetError::Unsupported { name: name.to_owned(), core: core.to_owned() });
        }
        let in_family = |part: &&str| {
            name.chars().filter(char::is_ascii_alphanumeric).count() >= SHORTEST_FAMILY
                && after(part, name).is_some()
        };
        let choices = self.targets.iter().map(|(target, patterns)| Choice {
            target: target.clone(),
            parts: patterns
                .iter()
                .map(|pattern| stem(pattern))
                .filter(in_family)
                .map(str::to_owned)
                .collect(),
        });
        let choices: Vec<Choice> = choices.filter(|choice| !choice.parts.is_empty()).collect();
        if choices.len() > 1 {
            Err(TargetError::Ambiguous { name: name.to_owned(), choices })
        } else {
            Ok(None)
        }
    }
}
