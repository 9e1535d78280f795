//! Sets of numbers that share their memory. A small one is kept once; a large one only names its parts, so that a long
//! running sum takes no more room than its terms.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

/// The most members that a set lists.
const MOST_LISTED: usize = 128;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Set(u32);

impl Set {
    pub const EMPTY: Set = Set(u32::MAX);
}

enum Content {
    Members(Rc<[u32]>),
    Union(SmallVec<[Set; 4]>),
}

#[derive(Default)]
pub(super) struct Sets {
    contents: Vec<Content>,
    by_members: FxHashMap<Rc<[u32]>, Set>,
    by_parts: FxHashMap<SmallVec<[Set; 4]>, Set>,
}

impl Sets {
    fn listed(&mut self, members: Rc<[u32]>) -> Set {
        *self.by_members.entry(members).or_insert_with_key(|members| {
            self.contents.push(Content::Members(members.clone()));
            Set(self.contents.len() as u32 - 1)
        })
    }

    pub fn single(&mut self, member: usize) -> Set {
        self.listed([member as u32].into())
    }

    pub fn union(&mut self, parts: impl IntoIterator<Item = Set>) -> Set {
        let mut parts: SmallVec<[Set; 4]> = parts.into_iter().filter(|part| *part != Set::EMPTY).collect();
        parts.sort_unstable();
        parts.dedup();
        if parts.len() < 2 {
            return parts.first().copied().unwrap_or(Set::EMPTY);
        } else if let Some(known) = self.by_parts.get(&parts) {
            return *known;
        }
        let list = |part: &Set| {
            if let Content::Members(all) = &self.contents[part.0 as usize] { Some(&all[..]) } else { None }
        };
        let mut members = parts.iter().map(list).collect::<Option<Vec<_>>>().unwrap_or_default().concat();
        members.sort_unstable();
        members.dedup();
        let set = if (1..=MOST_LISTED).contains(&members.len()) {
            self.listed(members.into())
        } else {
            self.contents.push(Content::Union(parts.clone()));
            Set(self.contents.len() as u32 - 1)
        };
        self.by_parts.insert(parts, set);
        set
    }

    /// In rising order.
    pub fn members(&self, set: Set) -> Vec<usize> {
        let (mut members, mut pending, mut seen) = (Vec::new(), vec![set], FxHashSet::default());
        while let Some(set) = pending.pop() {
            match self.contents.get(set.0 as usize) {
                Some(Content::Members(all)) => members.extend(all.iter().map(|member| *member as usize)),
                Some(Content::Union(parts)) => {
                    pending.extend(parts.iter().filter(|part| seen.insert(**part)))
                }
                None => {}
            }
        }
        members.sort_unstable();
        members.dedup();
        members
    }
}
