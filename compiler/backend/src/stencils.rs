//! An archive's stencils, arranged for quick lookup.

use roneo_stencil_db::{Archive, Kind, Machine, Method, Optimize, Primitive, Reach, Repertoire, StencilId};
use roneo_types::{DType, Overload};

use crate::{Error, MAX_FRAME_BYTES};

/// A stencil with the reach of its number field.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RangedStencil {
    pub id: StencilId,
    pub reach: Reach,
}

/// In bytes: a move and one long instruction.
const LONGEST_PERMUTE: u32 = 16;

/// Scalars and vectors of up to 16 lanes.
const KINDS: usize = DType::ALL.len() * 5;

fn kind_index(kind: Kind) -> usize {
    kind.lanes.trailing_zeros() as usize * DType::ALL.len() + kind.dtype as usize
}

pub(crate) struct Stencils<'a> {
    pub machine: &'a Machine,
    pub archive: &'a Archive,
    pub optimize: Optimize,
    loads: [Option<RangedStencil>; KINDS],
    stores: [Option<RangedStencil>; KINDS],
    broadcasts: [Option<RangedStencil>; KINDS],
    permute: Option<RangedStencil>,
    permutes: bool,
    pub move_int: StencilId,
    pub move_float: StencilId,
    pub immediate: RangedStencil,
    pub append: StencilId,
    pub address: RangedStencil,
    pub advance: RangedStencil,
    pub retreat: RangedStencil,
    pub add_base: StencilId,
    pub subtract: StencilId,
}

impl<'a> Stencils<'a> {
    pub fn of(archive: &'a Archive) -> Result<Self, Error> {
        let (machine, repertoire) = (archive.machine(), archive.repertoire());
        let find = |primitive| find(machine, repertoire, primitive);
        let (mut loads, mut stores, mut broadcasts, mut permute) =
            ([None; KINDS], [None; KINDS], [None; KINDS], None);
        for &(primitive, id, reach) in repertoire.primitives() {
            match primitive {
                Primitive::Load(kind) => loads[kind_index(kind)] = Some(RangedStencil { id, reach }),
                Primitive::Store(kind) => stores[kind_index(kind)] = Some(RangedStencil { id, reach }),
                Primitive::Broadcast(kind) => {
                    broadcasts[kind_index(kind)] = Some(RangedStencil { id, reach })
                }
                Primitive::Permute => permute = Some(RangedStencil { id, reach }),
                _ => {}
            }
        }
        let move_int = find(Primitive::MoveInt)?.id;
        Ok(Stencils {
            machine,
            archive,
            optimize: Optimize::Speed,
            broadcasts,
            permute,
            permutes: permute
                .is_some_and(|permute: RangedStencil| archive.stencil_bytes(permute.id) <= LONGEST_PERMUTE),
            loads,
            stores,
            move_int,
            move_float: if machine.float.size() == 0 { move_int } else { find(Primitive::MoveFloat)?.id },
            immediate: find(Primitive::Immediate)?,
            append: find(Primitive::Append)?.id,
            address: find(Primitive::Address)?,
            advance: find(Primitive::Advance)?,
            retreat: find(Primitive::Retreat)?,
            add_base: find(Primitive::AddBase)?.id,
            subtract: find(Primitive::SubtractWords)?.id,
        })
    }

    #[inline]
    pub fn primitive(&self, primitive: Primitive) -> Result<RangedStencil, Error> {
        let known = match primitive {
            Primitive::Broadcast(kind) => self.broadcasts[kind_index(kind)],
            Primitive::Permute => self.permute,
            _ => None,
        };
        known.map_or_else(|| find(self.machine, self.archive.repertoire(), primitive), Ok)
    }

    /// Whether one offset field spans any frame, so that no register is needed to reach far addresses.
    pub fn reaches_everywhere(&self) -> bool {
        self.address.reach.max >= MAX_FRAME_BYTES - 1
    }

    /// Whether the code is to be ordered for the stalls in the target's cycle model.
    pub fn avoids_stalls(&self) -> bool {
        self.machine.costs.cycles.is_some()
    }

    /// The stencil that adds an index of this stride to a base, if there is one.
    pub fn add_shifted(&self, stride: i32) -> Option<StencilId> {
        let shift = [1, 2, 4, 8].iter().position(|&size| size == stride)?;
        look_up(self.archive.repertoire(), Primitive::AddShifted(shift as u8)).map(|stencil| stencil.id)
    }

    /// Whether picking any lanes of two vectors takes about one instruction. With more, fixed shuffles are quicker.
    pub fn permutes(&self) -> bool {
        self.permutes
    }

    pub fn missing(&self, what: String) -> Error {
        missing(self.machine, what)
    }

    #[inline]
    pub fn load(&self, kind: Kind) -> Result<RangedStencil, Error> {
        let kind = self.machine.unit(kind);
        self.loads[kind_index(kind)].map_or_else(|| self.primitive(Primitive::Load(kind)), Ok)
    }

    #[inline]
    pub fn store(&self, kind: Kind) -> Result<RangedStencil, Error> {
        let kind = self.machine.unit(kind);
        self.stores[kind_index(kind)].map_or_else(|| self.primitive(Primitive::Store(kind)), Ok)
    }

    #[inline]
    pub fn method(&self, overload: Overload, lanes: u8) -> Result<&'a Method, Error> {
        self.archive.method(overload, lanes).ok_or_else(|| {
            let ops = self.archive.ops();
            let (name, inputs) = (&ops[overload.op].name, &ops.signature(overload).inputs);
            missing(self.machine, format!("{name} of {inputs:?} on {lanes} lanes"))
        })
    }
}

fn look_up(repertoire: &Repertoire, primitive: Primitive) -> Option<RangedStencil> {
    let all = repertoire.primitives();
    let (_, id, reach) = all[all.binary_search_by_key(&primitive, |entry| entry.0).ok()?];
    Some(RangedStencil { id, reach })
}

fn find(machine: &Machine, repertoire: &Repertoire, primitive: Primitive) -> Result<RangedStencil, Error> {
    look_up(repertoire, primitive).ok_or_else(|| missing(machine, format!("{primitive:?}")))
}

#[cold]
fn missing(machine: &Machine, what: String) -> Error {
    Error::MissingStencil { target: machine.name.clone(), what }
}
