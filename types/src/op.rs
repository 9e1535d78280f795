//! The op table: what an archive tells the compiler about each op. It is the same for every target.

use serde::{Deserialize, Serialize};

use crate::DType;

/// An op's position in its [`OpTable`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct OpId(pub u16);

/// An op at one of its signatures.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Overload {
    /// The op.
    pub op: OpId,
    /// A position in [`Op::signatures`].
    pub signature: u16,
}

/// The types that an op takes and gives.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Signature {
    /// One to three operand types.
    pub inputs: Vec<DType>,
    /// The result's type.
    pub output: DType,
}

/// A formula over an op's operands: a derivative or a composition.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Expr {
    /// The operand at this position.
    Operand(u8),
    /// The op's own result. Only derivatives use it.
    Result,
    /// A weak integer literal.
    Integer(i64),
    /// A weak float literal.
    Float(f64),
    /// Another op, whose signature follows from its operands by promotion.
    Call(OpId, Vec<Expr>),
}

/// An identity that holds bit for bit, a NaN's sign and payload aside.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Law {
    /// `op(a, b) == op(b, a)`.
    Commutative,
    /// `op(op(a, b), c) == op(a, op(b, c))`.
    Associative,
    /// `op(a, k) == a`.
    Identity(f64),
    /// `op(a, k) == k`.
    Absorbing(f64),
    /// `op(op(a)) == a`.
    Involution,
    /// `op(op(a)) == op(a)` with one operand, `op(a, a) == a` with two.
    Idempotent,
}

/// One elementwise op.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Op {
    /// The number in its file, which never changes.
    pub stable_id: u32,
    /// NumPy's name, where NumPy has the op.
    pub name: String,
    /// Other names for it.
    pub aliases: Vec<String>,
    /// What it computes, for the reference page and for Python.
    pub doc: String,
    /// The operands' names.
    pub operands: Vec<String>,
    /// Its signatures, in the order in which promotion tries them.
    pub signatures: Vec<Signature>,
    /// For an op with two results, the ops that give each. It then has no code of its own.
    pub results: Vec<OpId>,
    /// The partial derivative by each operand; `None` is zero. Empty for an op that is flat.
    pub derivative: Vec<Option<Expr>>,
    /// The op in terms of others, with the positions of the signatures that this defines.
    pub composition: Option<(Expr, Vec<u16>)>,
    /// Its laws, each with the types of first operand for which it holds.
    pub laws: Vec<(Law, Vec<DType>)>,
    /// Roughly the cycles from operands to result, for the scheduler.
    pub latency: u8,
}

/// Every op of a catalogue, sorted by name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OpTable {
    /// The ops; an [`OpId`] is a position here.
    pub ops: Vec<Op>,
}

impl OpTable {
    /// The op with this name or alias.
    pub fn find(&self, name: &str) -> Option<OpId> {
        let by_alias = || self.ops.iter().position(|op| op.aliases.iter().any(|alias| alias == name));
        let position = self.ops.binary_search_by(|op| op.name.as_str().cmp(name)).ok().or_else(by_alias)?;
        Some(OpId(position as u16))
    }

    /// The op's signature that has exactly these types.
    pub fn overload(&self, op: OpId, inputs: &[DType], output: DType) -> Option<Overload> {
        let position = self[op].signatures.iter().position(|s| s.inputs == inputs && s.output == output)?;
        Some(Overload { op, signature: position as u16 })
    }

    /// The types of an overload.
    pub fn signature(&self, overload: Overload) -> &Signature {
        &self[overload.op].signatures[usize::from(overload.signature)]
    }

    /// The laws that hold for an overload.
    pub fn laws(&self, overload: Overload) -> impl Iterator<Item = Law> + '_ {
        let inputs = &self.signature(overload).inputs;
        let uniform = inputs.iter().all(|dtype| *dtype == inputs[0]);
        let laws = self[overload.op].laws.iter();
        laws.filter(move |(_, dtypes)| uniform && dtypes.contains(&inputs[0])).map(|(law, _)| *law)
    }
}

impl std::ops::Index<OpId> for OpTable {
    type Output = Op;

    fn index(&self, id: OpId) -> &Op {
        &self.ops[usize::from(id.0)]
    }
}

impl std::fmt::Display for Signature {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let inputs: Vec<&str> = self.inputs.iter().map(|dtype| dtype.name()).collect();
        write!(f, "{} -> {}", inputs.join(", "), self.output)
    }
}
