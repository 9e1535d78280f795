//! Lays out a program's named values at the start of its frame.

use roneo_runner::{Port, Role};
use roneo_types::DType;

use super::emitter::MAX_ARRAY_BYTES;
use super::plan::TINY;
use super::{Error, Target};
use crate::graph::{Graph, NodeId, SourceRole};

/// Each role's ports start at a multiple of this.
const GROUP_ALIGNMENT: usize = 16;

/// How a kernel gets its inputs and gives its outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Passing {
    /// In the frame.
    Frame,
    /// Those of at least this many bytes stay in the caller's memory.
    Borrowed(usize),
    /// In the frame, with a first axis of this length that is time. One step of the kernel takes as many of the
    /// program as its last port, a `uint32`, says: at least one.
    Series(u32),
}

/// Where the inputs, outputs, parameters and state are.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    /// In order of role, then of declaration. Kernel buffer `i` is port `i`.
    pub ports: Vec<Port>,
    /// The node that reads each port, or that an output shows.
    pub nodes: Vec<NodeId>,
    /// Where the parameters start.
    pub initial_offset: u32,
    /// The first values of parameters and state.
    pub initial: Vec<u8>,
    /// The bytes that all ports take.
    pub bytes: u32,
}

/// The values that a step hands over: its outputs, and what each state becomes.
pub(super) fn results(graph: &Graph) -> impl Iterator<Item = NodeId> + '_ {
    graph.outputs.iter().map(|output| output.1).chain(updates(graph).map(|(_, next)| next))
}

/// Each state that changes, with its next value.
pub(super) fn updates(graph: &Graph) -> impl Iterator<Item = (NodeId, NodeId)> + '_ {
    graph.sources.iter().filter_map(|source| match source.role {
        SourceRole::State(_, Some(next)) if next != source.node => Some((source.node, next)),
        _ => None,
    })
}

/// The bytes after a port that vectors may touch.
pub(super) fn padding(port: &Port, vector_bytes: u32) -> u32 {
    if port.borrowed || port.elements() <= TINY { 0 } else { vector_bytes }
}

impl Layout {
    pub(super) fn new(
        graph: &Graph,
        target: Target,
        vector_bytes: u32,
        passing: Passing,
    ) -> Result<Layout, Error> {
        let mut members: [Vec<(&str, NodeId, &[u8])>; 4] = Default::default();
        for source in &graph.sources {
            let (role, initial) = match &source.role {
                SourceRole::Input => (Role::Input, &[][..]),
                SourceRole::Param(initial) => (Role::Param, &initial[..]),
                SourceRole::State(initial, _) => (Role::State, &initial[..]),
            };
            members[role as usize].push((&source.name, source.node, initial));
        }
        members[Role::Output as usize]
            .extend(graph.outputs.iter().map(|(name, node)| (&name[..], *node, &[][..])));

        let (mut layout, mut end) = (Layout::default(), 0_usize);
        for (role, members) in Role::ALL.into_iter().zip(members) {
            end = end.next_multiple_of(GROUP_ALIGNMENT);
            if role == Role::Param {
                layout.initial_offset = end as u32;
            }
            for (name, node, initial) in members {
                let rows = if let Passing::Series(rows) = passing {
                    Some(rows).filter(|_| role <= Role::Output)
                } else {
                    None
                };
                let shape =
                    rows.into_iter().chain(graph.shape(node).iter().map(|&length| length as u32)).collect();
                let mut port = Port {
                    name: name.into(),
                    role,
                    dtype: graph[node].dtype,
                    shape,
                    offset: 0,
                    borrowed: false,
                };
                port.borrowed = role <= Role::Output
                    && matches!(passing, Passing::Borrowed(from) if port.bytes() >= from);
                let (word, padding) = (target.machine.word_bytes, padding(&port, vector_bytes));
                let (alignment, bytes) = match port.borrowed {
                    true => (word, word as usize),
                    false => (port.dtype.bytes().max(padding), port.bytes().saturating_add(padding as usize)),
                };
                let offset = end.next_multiple_of(alignment as usize);
                end = offset.saturating_add(bytes);
                if end.max(port.bytes()) > MAX_ARRAY_BYTES {
                    return Err(Error::TooLarge { bytes: end.max(port.bytes()) });
                }
                if role >= Role::Param {
                    layout.initial.resize(offset - layout.initial_offset as usize, 0);
                    layout.initial.extend_from_slice(initial);
                }
                layout.ports.push(Port { offset: offset as u32, ..port });
                layout.nodes.push(node);
            }
        }
        if let Passing::Series(_) = passing {
            // No name of the program's can then clash with the counter's.
            layout.ports.iter_mut().enumerate().for_each(|(id, port)| port.name = id.to_string());
            let offset = end.next_multiple_of(4);
            layout.ports.push(Port::new("steps", Role::State, DType::U32, &[], offset as u32));
            end = offset + 4;
        }
        layout.bytes = end as u32;
        Ok(layout)
    }
}
