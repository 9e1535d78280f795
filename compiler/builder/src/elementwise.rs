//! The catalogue's ops: promotion, broadcasting, casts and compositions.

use roneo_ir::ShapeText;
use roneo_ir::graph::{Distinction, NodeId, Operation, Shape};
use roneo_types::{Category, DType, Expr, Literal, OpId, Operand, Overload, closest};
use smallvec::SmallVec;

use crate::{Arg, Builder, Error, Precision, Result, SCALAR, require};

/// The largest literal exponent that is multiplied out.
const MULTIPLIED_POWER: i128 = 8;

impl Builder {
    /// The op with this name or alias.
    pub fn op(&self, name: &str) -> Result<OpId> {
        self.ops().find(name).ok_or_else(|| {
            let similar = closest(name, self.ops().ops.iter().map(|op| op.name.as_str()));
            let hint = similar.map(|name| format!("; did you mean `{name}`?")).unwrap_or_default();
            Error::Name(format!("there is no op `{name}`{hint}"))
        })
    }

    /// Applies the op of this name.
    pub fn call(&mut self, name: &str, args: &[Arg]) -> Result<NodeId> {
        self.apply(self.op(name)?, args)
    }

    /// Applies an op with any number of results, such as `divmod`.
    pub fn apply_all(&mut self, op: OpId, args: &[Arg]) -> Result<Vec<NodeId>> {
        let parts = self.ops()[op].results.clone();
        let parts = if parts.is_empty() { vec![op] } else { parts };
        parts.into_iter().map(|part| self.apply(part, args)).collect()
    }

    /// Applies an op to each element, promoting and broadcasting as NumPy does.
    #[inline]
    pub fn apply(&mut self, op: OpId, args: &[Arg]) -> Result<NodeId> {
        match *args {
            [Arg::Node(a), Arg::Node(b)] => self.apply_to_pair(op, a, b),
            _ => self.promote_and_apply(op, args),
        }
    }

    /// Large programs are mostly ops on two scalars of one type, which skip promotion and broadcasting.
    fn apply_to_pair(&mut self, op: OpId, a: NodeId, b: NodeId) -> Result<NodeId> {
        let (left, right) = (&self.graph[a], &self.graph[b]);
        let is_plain = (left.shape, right.shape, left.dtype) == (SCALAR, SCALAR, right.dtype)
            && !self.weak.has_provisional();
        match self.op_set.on_pair(op, left.dtype) {
            Some(overload) if is_plain => self.apply_aligned(overload, [a, b, a], &[]),
            _ => self.promote_and_apply(op, &[a.into(), b.into()]),
        }
    }

    fn promote_and_apply(&mut self, op: OpId, args: &[Arg]) -> Result<NodeId> {
        let known = &self.op_set.known;
        match *args {
            [test, yes, no] if op == known.select && self.operand(test) != DType::Bool.into() => {
                let test = self.astype(test, DType::Bool)?;
                return self.apply(op, &[test.into(), yes, no]);
            }
            [base, Arg::Literal(exponent)] if op == known.power => {
                if let Some(power) = self.literal_power(base, exponent)? {
                    return Ok(power);
                }
            }
            // Masks add as NumPy's do. Scalars count, as Python's do.
            [a, b] if op == known.add && self.is_mask_with_bool(a, b) => {
                return self.call("logical_or", args);
            }
            _ => {}
        }
        let overload = self.plan(op, args)?;
        let inputs = self.op_set.facts(overload).inputs;
        let mut operands = [NodeId(0); 3];
        for (position, arg) in args.iter().enumerate() {
            operands[position] = self.convert(*arg, inputs[position])?;
        }
        let result = self.apply_overload(overload, &operands[..args.len()])?;
        self.inherit_weakness(result, args);
        Ok(result)
    }

    /// Whether both are bools, and one is an array.
    fn is_mask_with_bool(&self, a: Arg, b: Arg) -> bool {
        let is_mask = |arg| matches!(arg, Arg::Node(x) if self.dtype(x) == DType::Bool && self.rank(x) > 0);
        (is_mask(a) || is_mask(b)) && self.result_type(&[a, b]) == DType::Bool
    }

    /// What promotion sees of an operand.
    #[inline]
    pub(crate) fn operand(&self, arg: Arg) -> Operand {
        match arg {
            Arg::Node(node) => Operand::Typed(self.dtype(node)),
            Arg::Literal(literal) => Operand::Weak(literal),
        }
    }

    /// The type that values and literals promote to together.
    pub fn result_type(&self, args: &[Arg]) -> DType {
        let mut operands: SmallVec<[Operand; 4]> = args.iter().map(|arg| self.operand(*arg)).collect();
        operands.dedup();
        self.common_type(&operands)
    }

    #[inline]
    fn plan(&mut self, op: OpId, args: &[Arg]) -> Result<Overload> {
        let (mut key, mut has_literal, mut has_float) = (u64::from(op.0) + 1, false, false);
        for arg in args.iter().take(4) {
            let kind = match self.operand(*arg) {
                Operand::Typed(dtype) => {
                    has_float |= dtype.is_inexact();
                    1 + dtype as u64
                }
                Operand::Weak(literal) => {
                    has_literal = true;
                    17 + literal.default_dtype() as u64
                }
            };
            key = key << 8 | kind;
        }
        key |= (args.len() as u64) << 56 | u64::from(self.precision() == Precision::Double) << 55;
        let overload = match self.plans.get(&key) {
            Some(overload) => *overload,
            None => {
                let operands: SmallVec<[Operand; 3]> = args.iter().map(|arg| self.operand(*arg)).collect();
                let overload = self.resolve(op, &operands)?;
                // Comparing an integer with a literal takes a type that holds the literal's value.
                if !has_literal || has_float || self.op_set.facts(overload).output != DType::Bool {
                    self.plans.insert(key, overload);
                }
                overload
            }
        };
        Ok(self.replan_provisional(overload, args))
    }

    pub(crate) fn resolve(&self, op: OpId, operands: &[Operand]) -> Result<Overload> {
        let entry = &self.ops()[op];
        if !entry.results.is_empty() {
            let parts: Vec<&str> = entry.results.iter().map(|part| self.ops()[*part].name.as_str()).collect();
            return Err(Error::Misuse(format!(
                "`{}` has two results; use `{}`",
                entry.name,
                parts.join("` and `")
            )));
        } else if op == self.op_set.known.cast || op == self.op_set.known.bitcast {
            return Err(Error::Misuse(format!("`{}` needs a type; use `astype` or `bitcast`", entry.name)));
        } else if entry.name.ends_with("_cast") && Some(op) == self.ops().own("saturating_cast") {
            return Err(Error::Misuse(
                "`saturating_cast` needs a type; use the function of that name".into(),
            ));
        }
        Ok(self.at_precision(self.ops().resolve(op, operands)?, operands))
    }

    /// `base ** exponent` for the literal exponents that need no `pow`, or that turn integers into floats.
    fn literal_power(&mut self, base: Arg, exponent: Literal) -> Result<Option<NodeId>> {
        let power = self.op_set.known.power;
        let overload = self.plan(power, &[base, exponent.into()])?;
        let dtype = self.op_set.facts(overload).output;
        let whole = match exponent {
            Literal::Int(whole) if whole < 0 && !dtype.is_inexact() => {
                return self.apply(power, &[base, (whole as f64).into()]).map(Some);
            }
            Literal::Int(whole @ -1..=MULTIPLIED_POWER) => whole as i32,
            Literal::Float(whole @ (-1.0 | 0.0 | 1.0 | 2.0)) => whole as i32,
            Literal::Float(0.5) => {
                let base = self.convert(base, dtype)?;
                return self.call("sqrt", &[base.into()]).map(Some);
            }
            _ => return Ok(None),
        };
        let mut base = self.convert(base, dtype)?;
        if whole == 1 || whole > 2 {
            // Or else the user's own `x`, or `x ** 2`, would be part of this power.
            base = self.distinct(base, Distinction::Power(whole as u8))?;
        }
        self.multiply_out(base, whole).map(Some)
    }

    /// A whole power by repeated squaring.
    pub(crate) fn multiply_out(&mut self, base: NodeId, exponent: i32) -> Result<NodeId> {
        match exponent {
            0 => self.filled(&self.dims(base), 1, self.dtype(base)),
            1 => Ok(base),
            ..0 => {
                let power = self.multiply_out(base, -exponent)?;
                self.eval(crate::Formula::from(1) / power)
            }
            _ => {
                let root = self.multiply_out(base, exponent / 2)?;
                self.eval(if exponent % 2 == 0 { root * root } else { root * root * base })
            }
        }
    }

    /// The value itself, or the literal as a constant of its default type.
    pub fn node(&mut self, arg: impl Into<Arg>) -> Result<NodeId> {
        match arg.into() {
            Arg::Node(node) => Ok(node),
            Arg::Literal(literal) => self.scalar(literal.to_scalar(self.default_type(literal))?),
        }
    }

    /// Casts a value, but refuses a literal that the type does not hold.
    #[inline]
    pub fn convert(&mut self, arg: impl Into<Arg>, dtype: DType) -> Result<NodeId> {
        match arg.into() {
            Arg::Node(node) if self.dtype(node) == dtype => Ok(node),
            Arg::Node(node) => self.astype(node, dtype),
            Arg::Literal(literal) => self.scalar(literal.to_scalar(dtype)?),
        }
    }

    /// Converts each element to another type. Floats truncate and saturate on their way to integers.
    pub fn astype(&mut self, x: impl Into<Arg>, dtype: DType) -> Result<NodeId> {
        let x = match x.into() {
            Arg::Node(node) if self.dtype(node) == dtype => return Ok(node),
            Arg::Node(node) => self.unrounded(node),
            Arg::Literal(literal @ Literal::Int(_)) if dtype != DType::Bool => {
                return self.convert(literal, dtype);
            }
            Arg::Literal(literal) => self.convert(literal, literal.widest_dtype())?,
        };
        self.change_type(self.op_set.known.cast, x, dtype)
    }

    /// Reads each element's bits as another type of the same size.
    pub fn bitcast(&mut self, x: NodeId, dtype: DType) -> Result<NodeId> {
        self.change_type(self.op_set.known.bitcast, x, dtype)
    }

    /// Converts each integer to another integer type, or to the end of that type's range that it would pass.
    pub fn saturating_cast(&mut self, x: NodeId, dtype: DType) -> Result<NodeId> {
        if !dtype.is_integer() {
            return Err(Error::Type(format!(
                "`saturating_cast` gives an integer type, not {dtype}; use `astype`"
            )));
        }
        match self.ops().own("saturating_cast") {
            Some(op) if self.dtype(x).is_integer() && !self.dtype(x).can_cast(dtype) => {
                self.change_type(op, x, dtype)
            }
            _ => self.astype(x, dtype),
        }
    }

    fn change_type(&mut self, op: OpId, x: NodeId, to: DType) -> Result<NodeId> {
        let from = self.dtype(x);
        if from == to {
            return Ok(x);
        }
        let missing = || Error::Type(format!("there is no `{}` from {from} to {to}", self.ops()[op].name));
        let overload = self.ops().overload(op, &[from], to).ok_or_else(missing)?;
        self.apply_overload(overload, &[x])
    }

    /// The value as a float, or as itself if it is one or is complex.
    pub fn inexact(&mut self, x: NodeId) -> Result<NodeId> {
        self.convert(x, self.inexact_type(self.dtype(x)))
    }

    /// The complex conjugate; a real value itself.
    pub fn conjugate(&mut self, x: NodeId) -> Result<NodeId> {
        if self.is_complex(x) { self.call("conjugate", &[x.into()]) } else { Ok(x) }
    }

    /// Whether its elements are complex numbers.
    pub fn is_complex(&self, x: NodeId) -> bool {
        self.dtype(x).category() == Category::Complex
    }

    /// The shape that values broadcast to together.
    fn broadcast_shape(&self, values: &[NodeId]) -> Result<Shape> {
        values.iter().try_fold(Shape::new(), |shape, value| broadcast_shapes(&shape, self.shape(*value)))
    }

    /// Applies an overload to operands of exactly its types.
    pub(crate) fn apply_overload(&mut self, overload: Overload, operands: &[NodeId]) -> Result<NodeId> {
        let mut padded = [operands[0]; 3];
        padded.iter_mut().zip(operands).for_each(|(slot, operand)| *slot = *operand);
        if padded.iter().all(|operand| self.graph[*operand].shape == SCALAR) {
            return self.apply_aligned(overload, padded, &[]);
        }
        let shape = self.broadcast_shape(operands)?;
        for operand in &mut padded {
            *operand = match self.uniform(*operand)? {
                Some(scalar) => scalar,
                None => self.broadcast_to(*operand, &shape)?,
            };
        }
        let all_scalar = padded.iter().all(|operand| self.rank(*operand) == 0);
        let result = self.apply_aligned(overload, padded, if all_scalar { &[] } else { &shape })?;
        self.broadcast_to(result, &shape)
    }

    /// Applies an overload to operands that are scalars or have the shape. The result may be a scalar.
    #[inline(always)]
    fn apply_aligned(
        &mut self,
        overload: Overload,
        mut operands: [NodeId; 3],
        shape: &[usize],
    ) -> Result<NodeId> {
        let facts = self.op_set.facts(overload);
        let (output, arity, role) = (facts.output, facts.arity, facts.at_kinks);
        // A composition waits until derivatives are taken, if it has a rule of its own, or until its uses are
        // counted, if it is large. Several scalar uses of a large one then call its routine.
        let waits = !self.rules.finishing && (facts.differentiable || facts.large);
        let is_shared = || shape.is_empty() && self.large_uses.get(&overload).is_some_and(|&uses| uses > 1);
        if facts.composite && !waits && !is_shared() {
            return self.compose(overload, &operands[..arity]);
        }
        let is_constant =
            |position: usize| matches!(self.graph[operands[position]].operation, Operation::Scalar(_));
        let values = [is_constant(0), is_constant(1), is_constant(2)];
        if facts.laws.commutative && (values[0], operands[0]) > (values[1], operands[1]) {
            operands = [operands[1], operands[0], operands[1]];
        }
        if values == [true; 3] {
            if facts.composite {
                return self.compose(overload, &operands[..arity]);
            }
            let values: SmallVec<[_; 3]> =
                operands[..arity].iter().filter_map(|x| self.as_scalar(*x)).collect();
            return self.scalar(self.op_set.apply(overload, &values)?);
        }
        if let Some(simpler) = self.simplify(overload, operands)? {
            let is_operand = operands.contains(&simpler);
            return if is_operand {
                self.distinct(simpler, Distinction::Op(overload.op))
            } else {
                Ok(simpler)
            };
        }
        let operation = Operation::Apply(overload, operands);
        let result = if shape.is_empty() {
            self.share(operation, output, SCALAR)?
        } else {
            self.make(operation, output, shape)?
        };
        if self.derived.kinks.matter_to(role) { self.smoothed(result, role) } else { Ok(result) }
    }

    /// Writes an op out as its composition.
    fn compose(&mut self, overload: Overload, operands: &[NodeId]) -> Result<NodeId> {
        let ops = self.ops().clone();
        let (formula, _) = ops[overload.op].composition.as_ref().expect("the overload is composite");
        let value = self.instantiate(formula, operands, operands[0])?;
        self.astype(value, ops.signature(overload).output)
    }

    /// The value of a formula from an op's file.
    pub(crate) fn instantiate(&mut self, formula: &Expr, operands: &[NodeId], result: NodeId) -> Result<Arg> {
        Ok(match formula {
            Expr::Operand(position) => operands[usize::from(*position)].into(),
            Expr::Result => result.into(),
            Expr::Integer(value) => Literal::Int((*value).into()).into(),
            Expr::Float(value) => (*value).into(),
            Expr::Call(op, formulas) => {
                let args = formulas.iter().map(|formula| self.instantiate(formula, operands, result));
                let mut args: SmallVec<[Arg; 3]> = args.collect::<Result<_>>()?;
                // Literals that meet no float, as in `where(a == b, 0.5, 1)`, take the width of the op's floats.
                let float = operands.iter().map(|x| self.dtype(*x)).find(|dtype| dtype.is_inexact());
                let is_open =
                    |arg: &Arg| !matches!(self.operand(*arg), Operand::Typed(dtype) if dtype != DType::Bool);
                if let Some(dtype) = float
                    && args.iter().all(is_open)
                {
                    for arg in args.iter_mut().filter(|arg| matches!(arg, Arg::Literal(_))) {
                        *arg = self.convert(*arg, dtype.real())?.into();
                    }
                }
                let value = self.apply(*op, &args)?;
                self.derived.recall(value).into()
            }
        })
    }
}

/// The shape that two shapes broadcast to.
pub fn broadcast_shapes(a: &[usize], b: &[usize]) -> Result<Shape> {
    let (long, short) = if a.len() < b.len() { (b, a) } else { (a, b) };
    let mut shape = Shape::from_slice(long);
    for (length, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        let fits = *length == other || *length == 1 || other == 1;
        require!(fits, "shapes {} and {} do not broadcast together", ShapeText(a), ShapeText(b));
        *length = if other == 1 { *length } else { other };
    }
    Ok(shape)
}
