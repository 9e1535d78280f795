//! Sorts the gathers by their sources. Those with the same ones, like the columns of a block, share their work.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::sources::{Finder, Source};
use super::{Context, Input, Packs};

/// Gathers that pick from the same vectors.
pub(super) struct GatherGroup {
    pub sources: SmallVec<[Source; 4]>,
    pub gathers: SmallVec<[u32; 4]>,
}

/// How one gather is made.
#[derive(Clone, Copy, Default)]
pub(super) struct Route {
    /// How many packs use it, and how often they read each of its values.
    pub users: u32,
    pub reads: u32,
    /// A position in [`Routes::groups`]; none for a table, or for one value in every lane.
    pub group: Option<u32>,
    /// Whether its one source has every value in the right lane.
    pub is_in_place: bool,
    /// Where its picks start.
    start: u32,
}

pub(super) struct Routes {
    pub of_gather: Vec<Route>,
    pub groups: Vec<GatherGroup>,
    /// For each lane of a gather: a position among its group's sources, and a lane of that.
    picks: Vec<(u8, u8)>,
}

impl Routes {
    /// The routes of the gathers that these packs use.
    pub fn of(context: Context, packs: &Packs, kept: &[usize]) -> Routes {
        let mut of_gather = vec![Route::default(); packs.gathers.len()];
        for pack in kept.iter().map(|&id| &packs.all[id]) {
            for input in pack.distinct_inputs() {
                let Input::Gather(id) = input else { continue };
                let (route, values) = (&mut of_gather[id as usize], packs.gathers[id as usize].values);
                route.users += 1;
                route.reads += if values.count == 1 { pack.members.count.into() } else { 1 };
            }
        }
        let (mut groups, mut picks, mut by_sources) = (
            Vec::<GatherGroup>::new(),
            Vec::new(),
            FxHashMap::with_capacity_and_hasher(kept.len(), Default::default()),
        );
        for ((route, &gather), id) in of_gather.iter_mut().zip(&packs.gathers).zip(0..) {
            if route.users == 0 || gather.values.count == 1 || gather.is_table {
                continue;
            }
            route.start = picks.len() as u32;
            let sources = Finder { context, packs, gather }.sources(&mut picks);
            route.is_in_place =
                picks[route.start as usize..].iter().zip(0..).all(|(&pick, lane)| pick == (0, lane));
            let kind = (context.kernel.kind(packs.values(gather.values)[0]), gather.width);
            let key = (gather.segment, kind, route.is_in_place, sources);
            let group = *by_sources.entry(key).or_insert_with_key(|(.., sources)| {
                groups.push(GatherGroup { sources: sources.clone(), gathers: SmallVec::new() });
                groups.len() as u32 - 1
            });
            groups[group as usize].gathers.push(id);
            route.group = Some(group);
        }
        Routes { of_gather, groups, picks }
    }

    pub fn picks(&self, packs: &Packs, gather: u32) -> &[(u8, u8)] {
        let (route, gather) = (&self.of_gather[gather as usize], &packs.gathers[gather as usize]);
        &self.picks[route.start as usize..][..gather.values.count.into()]
    }
}
