//! The edits that make a failing graph smaller.

use std::collections::HashSet;
use std::fmt;
use std::mem::take;

use roneo::graph::{Graph, NodeId, Operation, RegionId, Source, SourceRole};

use crate::shrink::Shrink;

#[derive(Clone)]
pub struct Case(pub roneo::Graph);

impl fmt::Debug for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.0)
    }
}

/// What can be done about one node.
#[derive(Clone, Copy)]
enum Edit {
    /// It becomes the only output, and no state changes.
    Isolate,
    /// It is no longer an output, nor a state that changes.
    Hide,
    /// An input takes its place.
    Cut,
    /// The operand at this position takes its place.
    Bypass(usize),
}

const EDITS: [Edit; 6] =
    [Edit::Isolate, Edit::Hide, Edit::Cut, Edit::Bypass(0), Edit::Bypass(1), Edit::Bypass(2)];

impl Shrink for Case {
    fn edit_count(&self) -> usize {
        EDITS.len() * self.0.nodes.len()
    }

    fn edited(&self, edit: usize) -> Option<Case> {
        let (mut graph, nodes) = (Graph::clone(&self.0), self.0.nodes.len());
        // An early node has few others behind it, and a late one cuts off many.
        let (edit, at) = (EDITS[edit / nodes], edit % nodes);
        let id = NodeId(if matches!(edit, Edit::Isolate) { at } else { nodes - 1 - at } as u32);
        edit.apply(&mut graph, id)?;
        // A fault may lie in dead code, so that goes only when an edit is about it.
        let mut unused = unused_values(&self.0);
        unused.retain(|other| *other != id && !matches!(edit, Edit::Isolate));
        prune(&mut graph, unused);
        let has_input = graph.sources.iter().any(|source| source.role == SourceRole::Input);
        let is_wanted = has_input && !graph.outputs.is_empty() && size(&graph) < size(&self.0);
        is_wanted.then(|| roneo::Graph::from_data(graph).ok().map(Case))?
    }
}

impl Edit {
    fn apply(self, graph: &mut Graph, id: NodeId) -> Option<()> {
        let freeze = |source: &mut Source| {
            if let SourceRole::State(_, next) = &mut source.role {
                *next = None;
            }
        };
        graph[id].operation.is_value().then_some(())?;
        match self {
            Edit::Isolate => {
                graph.outputs = vec![("y".into(), id)];
                graph.sources.iter_mut().for_each(freeze);
            }
            Edit::Hide => {
                graph.outputs.retain(|(_, output)| *output != id);
                graph.sources.iter_mut().filter(|source| source.node == id).for_each(freeze);
            }
            Edit::Cut => {
                let node = &mut graph.nodes[id.0 as usize];
                (node.operation, node.region) = (Operation::Source(graph.sources.len() as u32), RegionId(0));
                graph.sources.push(Source { name: String::new(), node: id, role: SourceRole::Input });
            }
            Edit::Bypass(position) => {
                let mut operands = Vec::new();
                graph[id].operation.for_each_operand(|operand| operands.push(operand));
                let operand = *operands.get(position).filter(|x| graph[**x].operation.is_value())?;
                rename(graph, |x| if x == id { operand } else { x });
            }
        }
        Some(())
    }
}

/// Each node, once for each use of it.
fn uses(graph: &Graph) -> Vec<NodeId> {
    let mut uses = Vec::from_iter(graph.roots());
    graph.nodes.iter().for_each(|node| node.operation.for_each_operand(|operand| uses.push(operand)));
    uses
}

fn unused_values(graph: &Graph) -> Vec<NodeId> {
    let used: HashSet<NodeId> = uses(graph).into_iter().collect();
    let ids = (0..graph.nodes.len() as u32).map(NodeId);
    ids.filter(|id| graph[*id].operation.is_value() && !used.contains(id)).collect()
}

/// Its nodes, then their uses, then its parameters and states.
fn size(graph: &Graph) -> [usize; 3] {
    let with_contents = graph.sources.iter().filter(|source| source.role != SourceRole::Input);
    [graph.nodes.len(), uses(graph).len(), with_contents.count()]
}

/// Changes every use of every node.
fn rename(graph: &mut Graph, new: impl Fn(NodeId) -> NodeId) {
    graph.nodes.iter_mut().for_each(|node| node.operation.map_operands(&new));
    graph.outputs.iter_mut().for_each(|(_, output)| *output = new(*output));
    for source in &mut graph.sources {
        if let SourceRole::State(_, Some(next)) = &mut source.role {
            *next = new(*next);
        }
    }
}

fn live_nodes(graph: &mut Graph, mut pending: Vec<NodeId>) -> Vec<bool> {
    let (mut live, mut owners) = (vec![false; graph.nodes.len()], vec![None; graph.regions.len()]);
    for (id, node) in (0..).map(NodeId).zip(&mut graph.nodes) {
        owned_regions(&mut node.operation).iter().for_each(|region| owners[region.0 as usize] = Some(id));
    }
    pending.extend(graph.outputs.iter().map(|(_, output)| *output));
    while let Some(id) = pending.pop() {
        if std::mem::replace(&mut live[id.0 as usize], true) {
            continue;
        }
        graph[id].operation.for_each_operand(|operand| pending.push(operand));
        pending.extend(owners[graph[id].region.0 as usize]);
        if let Operation::Source(position) = graph[id].operation
            && let SourceRole::State(_, next) = graph.sources[position as usize].role
        {
            pending.extend(next);
        }
    }
    live
}

/// The new position of each item that is kept.
fn positions(kept: &[bool]) -> Vec<u32> {
    kept.iter().scan(0, |next, &is_kept| Some(std::mem::replace(next, *next + u32::from(is_kept)))).collect()
}

fn keep<T>(items: &mut Vec<T>, kept: &[bool]) {
    let mut kept = kept.iter();
    items.retain(|_| kept.next() == Some(&true));
}

fn owned_regions(operation: &mut Operation) -> Vec<&mut RegionId> {
    match operation {
        Operation::Loop(it) => vec![&mut it.body],
        Operation::Cond(it) => it.branches.iter_mut().map(|(region, _)| region).collect(),
        _ => Vec::new(),
    }
}

/// Drops what neither an output nor `kept` needs. The builder would also simplify the rest, and might hide the fault.
fn prune(graph: &mut Graph, kept: Vec<NodeId>) {
    let live = live_nodes(graph, kept);
    let (nodes, mut owned) = (positions(&live), vec![false; graph.regions.len()]);
    rename(graph, |x| NodeId(nodes[x.0 as usize]));
    keep(&mut graph.nodes, &live);

    owned[0] = true;
    for region in graph.nodes.iter_mut().flat_map(|node| owned_regions(&mut node.operation)) {
        owned[region.0 as usize] = true;
    }
    let regions = positions(&owned);
    let renumber = |region: &mut RegionId| region.0 = regions[region.0 as usize];
    keep(&mut graph.regions, &owned);
    graph.regions.iter_mut().for_each(|region| renumber(&mut region.parent));

    let sources = take(&mut graph.sources);
    for (id, node) in (0..).map(NodeId).zip(&mut graph.nodes) {
        renumber(&mut node.region);
        owned_regions(&mut node.operation).into_iter().for_each(renumber);
        if let Operation::Source(position) = &mut node.operation {
            let role = sources[*position as usize].role.clone();
            *position = graph.sources.len() as u32;
            graph.sources.push(Source { name: format!("s{position}"), node: id, role });
        }
    }
}
