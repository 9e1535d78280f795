//! The op table: what an archive tells the compiler about each op. It is the same for every target.

use serde::{Deserialize, Serialize};

use crate::{DType, Literal, Scalar};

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
    /// Goes before the name of one of Roneo's ops when a user's op has taken that name.
    pub const DISPLACED: &str = "roneo_";

    /// Roneo's own op of this name, even if a user's op has taken the name. Rewrites must use this one.
    pub fn own(&self, name: &str) -> Option<OpId> {
        let displaced = |op: &Op| op.name.bytes().cmp(OpTable::DISPLACED.bytes().chain(name.bytes()));
        self.ops
            .binary_search_by(displaced)
            .map(|position| OpId(position as u16))
            .ok()
            .or_else(|| self.find(name))
    }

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
    #[inline]
    pub fn signature(&self, overload: Overload) -> &Signature {
        &self[overload.op].signatures[usize::from(overload.signature)]
    }

    /// The types of an overload from outside, if it is one of these ops' and has one result.
    pub fn listed(&self, overload: Overload) -> Option<&Signature> {
        let op = self.ops.get(usize::from(overload.op.0)).filter(|op| op.results.is_empty())?;
        op.signatures.get(usize::from(overload.signature))
    }

    /// The overload of the op with this name that has these types.
    pub fn named(&self, name: &str, inputs: &[DType], output: DType) -> Option<Overload> {
        self.overload(self.find(name)?, inputs, output)
    }

    /// Those of an application's three operands that the overload takes.
    #[inline]
    pub fn taken<'a, T>(&self, overload: Overload, operands: &'a [T; 3]) -> &'a [T] {
        &operands[..self.signature(overload).inputs.len()]
    }

    /// The type of an overload's result.
    #[inline]
    pub fn output(&self, overload: Overload) -> DType {
        self.signature(overload).output
    }

    /// The product and the sum of a matrix product's elements, which for bools are "and" and "or".
    pub fn semiring(&self, dtype: DType) -> Option<[Overload; 2]> {
        let names = if dtype == DType::Bool { ["logical_and", "logical_or"] } else { ["multiply", "add"] };
        let [times, plus] = names.map(|name| self.named(name, &[dtype; 2], dtype));
        Some([times?, plus?])
    }

    /// The second operand that leaves every first one as it is, bit for bit.
    pub fn identity(&self, overload: Overload) -> Option<Scalar> {
        self.law_constant(overload, |law| if let Law::Identity(value) = law { Some(value) } else { None })
    }

    /// The second operand that is the result whatever the first one is.
    pub fn absorbing(&self, overload: Overload) -> Option<Scalar> {
        self.law_constant(overload, |law| if let Law::Absorbing(value) = law { Some(value) } else { None })
    }

    /// -1 is every bit of an unsigned type.
    fn law_constant(&self, overload: Overload, pick: fn(Law) -> Option<f64>) -> Option<Scalar> {
        let (value, signature) = (self.laws(overload).find_map(pick)?, self.signature(overload));
        match signature.output {
            dtype if dtype != signature.inputs[0] => None,
            DType::Bool => Some((value != 0.0).into()),
            dtype if dtype.is_integer() => Some(Scalar::from_bytes(dtype, &(value as i128).to_le_bytes())),
            dtype => Literal::Float(value).to_scalar(dtype).ok(),
        }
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

    #[inline]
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
