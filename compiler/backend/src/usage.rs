//! Which values and buffers a kernel uses, and how often.

use roneo_ir::kernel::{Instruction, Kernel, Value};

/// What the passes ask about each instruction, in a form that takes no case analysis.
#[derive(Clone, Copy)]
pub(crate) struct Node {
    /// The distinct values that it reads, under any reinterpretation, then the last `Clamp` of its place.
    reads: [Value; 3],
    count: u8,
    pub kind: NodeKind,
    /// The live instructions that read it. The count stops at its maximum.
    pub users: u16,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum NodeKind {
    /// Nothing reads it, or it only reinterprets another value.
    Unscheduled,
    /// It can be fetched at any time: a constant, or a fixed place that nothing writes.
    Rematerialisable,
    /// An op, or a rearrangement of lanes.
    Compute,
    Load,
    Store,
    Clamp,
    Control,
}

impl Node {
    #[inline]
    pub fn reads(&self) -> &[Value] {
        &self.reads[..usize::from(self.count & 3)]
    }

    #[inline]
    fn read(&mut self, value: Value) {
        if !self.reads().contains(&value) {
            self.reads[usize::from(self.count).min(2)] = value;
            self.count += 1;
        }
    }
}

/// How a buffer is accessed.
#[derive(Clone, Copy, Default)]
pub(crate) struct BufferUse {
    /// Whether a live instruction reads it.
    pub is_loaded: bool,
    pub is_stored: bool,
}

#[derive(Clone)]
pub(crate) struct Usage {
    nodes: Vec<Node>,
    pub buffers: Vec<BufferUse>,
}

impl Usage {
    pub fn of(kernel: &Kernel) -> Usage {
        let unscheduled = Node { reads: [Value(0); 3], count: 0, kind: NodeKind::Unscheduled, users: 0 };
        let mut usage = Usage {
            nodes: vec![unscheduled; kernel.instructions.len()],
            buffers: vec![BufferUse::default(); kernel.buffers.len()],
        };
        let (mut accesses, mut reinterprets) = (Vec::new(), false);
        for (position, instruction) in kernel.instructions.iter().enumerate().rev() {
            let users = usage.nodes[position].users;
            match *instruction {
                // Most instructions are ops on two values.
                Instruction::Apply(_, [a, b, c]) if users > 0 && a != b && c == a => {
                    usage.nodes[position] =
                        Node { reads: [a, b, c], count: 2, kind: NodeKind::Compute, users };
                    usage.add_users(a, 1);
                    usage.add_users(b, 1);
                }
                Instruction::Constant(_) => usage.nodes[position].kind = NodeKind::Rematerialisable,
                Instruction::Load(place) if users > 0 && place.strides.0 == 0 => {
                    usage.nodes[position].kind = NodeKind::Load;
                    accesses.push(Value(position as u32));
                }
                Instruction::Store(place, stored) if place.strides.0 == 0 => {
                    usage.nodes[position] =
                        Node { reads: [stored; 3], count: 1, kind: NodeKind::Store, users };
                    usage.add_users(stored, 1);
                    accesses.push(Value(position as u32));
                }
                _ => {
                    accesses.extend(instruction.place().map(|_| Value(position as u32)));
                    reinterprets |= matches!(instruction, Instruction::Reinterpret(_));
                    usage.visit(kernel, position);
                }
            }
        }
        if reinterprets {
            usage.look_through_reinterpretations(kernel);
        }
        usage.classify_accesses(kernel, &accesses);
        usage
    }

    #[inline(never)]
    fn visit(&mut self, kernel: &Kernel, position: usize) {
        let (instruction, mut node) = (kernel.instructions[position], self.nodes[position]);
        node.kind = match instruction {
            Instruction::Store(..) => NodeKind::Store,
            _ if instruction.is_control() => NodeKind::Control,
            _ if node.users == 0 => return,
            Instruction::Reinterpret(source) => return self.add_users(source, node.users),
            Instruction::Load(_) | Instruction::Broadcast(_) => NodeKind::Load,
            Instruction::Clamp(..) => NodeKind::Clamp,
            _ => NodeKind::Compute,
        };
        match instruction {
            Instruction::Next(_, next) => node.read(next),
            _ => instruction.operands().into_iter().for_each(|operand| node.read(operand)),
        }
        if let Some(place) = instruction.place() {
            // Clamps keep their order, so it is enough to wait for the last.
            let terms = kernel.terms(place).iter().map(|term| term.0);
            let mut clamps = terms.filter(|&term| matches!(kernel[term], Instruction::Clamp(..)));
            clamps.next_back().into_iter().for_each(|last| node.read(last));
            clamps.for_each(|clamp| self.add_users(clamp, 1));
        }
        self.nodes[position] = node;
        node.reads().iter().for_each(|&operand| self.add_users(operand, 1));
    }

    #[inline]
    fn add_users(&mut self, value: Value, count: u16) {
        let users = &mut self.nodes[value.index()].users;
        *users = users.saturating_add(count);
    }

    fn look_through_reinterpretations(&mut self, kernel: &Kernel) {
        // Of the values that are read, only reinterpretations are idle.
        for position in 0..self.nodes.len() {
            let named = self.nodes[position];
            if named.reads().iter().any(|&operand| self[operand].kind == NodeKind::Unscheduled) {
                let node = &mut self.nodes[position];
                node.count = 0;
                named.reads().iter().for_each(|&operand| node.read(kernel.underlying(operand)));
            }
        }
    }

    fn classify_accesses(&mut self, kernel: &Kernel, accesses: &[Value]) {
        let places = || accesses.iter().filter_map(|&access| Some((access, kernel[access].place()?)));
        for (access, place) in places() {
            let (kind, usage_of_buffer) =
                (self.nodes[access.index()].kind, &mut self.buffers[place.buffer.index()]);
            usage_of_buffer.is_loaded |= kind == NodeKind::Load;
            usage_of_buffer.is_stored |= kind == NodeKind::Store;
        }
        for (access, place) in places() {
            if self[access].kind == NodeKind::Load
                && !self.buffers[place.buffer.index()].is_stored
                && kernel.is_known_on_entry(place)
            {
                self.nodes[access.index()].kind = NodeKind::Rematerialisable;
            }
        }
    }

    /// Every instruction's node, in order.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    #[inline]
    pub fn is_rematerialisable(&self, value: Value) -> bool {
        self[value].kind == NodeKind::Rematerialisable
    }
}

impl std::ops::Index<Value> for Usage {
    type Output = Node;

    #[inline]
    fn index(&self, value: Value) -> &Node {
        &self.nodes[value.index()]
    }
}
