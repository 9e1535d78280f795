//! Strided views, and the rewrites that see through them.

use roneo_ir::graph::{NodeId, Operation, Shape, Strides, View, contiguous, limits};
use smallvec::{SmallVec, smallvec};

use crate::{Builder, Result, SCALAR, check_shape};

/// A view as indices into each axis of an array: the first index, and its step along each axis of the view.
type AxisWalk = (isize, Strides);

/// Splits a view of a row-major array by the array's axes. Fails if a step ever carries into another axis.
fn split_by_axis(view: &View, shape: &[usize], array: &[usize]) -> Option<SmallVec<[AxisWalk; 4]>> {
    let mut walks = SmallVec::new();
    for (&length, unit) in array.iter().zip(contiguous(array)) {
        let index = |step: isize| (view.offset as isize + step) / unit % length as isize;
        let steps: Strides = view.strides.iter().map(|stride| index(*stride) - index(0)).collect();
        let (least, most) = span(index(0), &steps, shape);
        if least < 0 || most >= length as isize {
            return None;
        }
        walks.push((index(0), steps));
    }
    Some(walks)
}

/// The least and the greatest index of a walk.
fn span(first: isize, steps: &[isize], shape: &[usize]) -> (isize, isize) {
    let reaches = steps.iter().zip(shape).map(|(step, length)| step * (*length as isize - 1));
    reaches.fold((first, first), |(least, most), reach| (least + reach.min(0), most + reach.max(0)))
}

/// The view that these walks make of an array with these strides.
fn join_axes(walks: &[AxisWalk], offset: usize, strides: &[isize], rank: usize) -> View {
    let mut view = View { offset, strides: smallvec![0; rank] };
    for ((first, steps), unit) in walks.iter().zip(strides) {
        view.offset = view.offset.wrapping_add_signed(first * unit);
        view.strides.iter_mut().zip(steps).for_each(|(stride, step)| *stride += step * unit);
    }
    view
}

/// The view `outer` of the view `inner`, as one.
fn compose(outer: &View, shape: &[usize], inner: &View, inner_shape: &[usize]) -> Option<View> {
    let (mut lengths, mut strides) = (Shape::new(), Strides::new());
    for (&length, &stride) in inner_shape.iter().zip(&inner.strides).filter(|(length, _)| **length > 1) {
        match lengths.last_mut().zip(strides.last_mut()) {
            Some((merged, last)) if *last == stride * length as isize => {
                (*merged, *last) = (*merged * length, stride)
            }
            _ => {
                lengths.push(length);
                strides.push(stride);
            }
        }
    }
    Some(join_axes(&split_by_axis(outer, shape, &lengths)?, inner.offset, &strides, shape.len()))
}

impl Builder {
    /// The array whose element `[i, j, ...]` is element `offset + i * strides[0] + ...` of `x`, which must exist.
    pub fn view(
        &mut self,
        mut x: NodeId,
        offset: usize,
        strides: &[isize],
        shape: &[usize],
    ) -> Result<NodeId> {
        let dtype = self.dtype(x);
        check_shape(shape, dtype)?;
        let strides = strides.iter().zip(shape).map(|(stride, length)| if *length > 1 { *stride } else { 0 });
        let mut view = View { offset, strides: strides.collect() };
        let size: usize = shape.iter().product();
        if size > 0 {
            let dense = contiguous(shape);
            loop {
                let in_order =
                    (0..shape.len()).all(|axis| shape[axis] == 1 || view.strides[axis] == dense[axis]);
                if in_order && self.shape(x) == shape {
                    return Ok(x);
                }
                let Some(simpler) = self.look_through(x, &view, shape) else { break };
                (x, view) = simpler;
            }
            if shape.is_empty()
                && let Operation::Constant(constant) = self.graph[x].operation
            {
                let bytes = &self.graph.constants[constant as usize][view.offset * dtype.bytes() as usize..];
                return self.scalar(roneo_types::Scalar::from_bytes(dtype, bytes));
            } else if shape.is_empty() && self.graph[x].operation == Operation::Iota {
                return self.scalar((view.offset as i32).into());
            }
        }
        let operation = Operation::View(x, Box::new(view));
        // Folding a slice of a constant frees the rest of it; any other view of one is as good as a copy.
        if size == 0 || (size * 2 <= self.size(x) && self.graph[x].operation != Operation::Iota) {
            return self.make(operation, dtype, shape);
        }
        let shape = self.shape_id(shape, dtype)?;
        self.share(operation, dtype, shape)
    }

    /// The same elements as a view of one of `x`'s operands.
    fn look_through(&self, x: NodeId, view: &View, shape: &[usize]) -> Option<(NodeId, View)> {
        match &self.graph[x].operation {
            Operation::View(base, inner) => Some((*base, compose(view, shape, inner, self.shape(x))?)),
            Operation::Pack(elements) if view.strides.iter().all(|stride| *stride == 0) => {
                Some((elements[view.offset], View { offset: 0, strides: view.strides.clone() }))
            }
            Operation::Concatenate(parts, axis)
                if !self.dtype(x).is_inexact() || x >= self.rules.hidden_from =>
            {
                let mut walks = split_by_axis(view, shape, self.shape(x))?;
                let (first, steps) = &mut walks[usize::from(*axis)];
                let (least, most) = span(*first, steps, shape);
                let mut end = 0;
                let part = *parts.iter().find(|part| {
                    end += self.shape(**part)[usize::from(*axis)] as isize;
                    most < end
                })?;
                let start = end - self.shape(part)[usize::from(*axis)] as isize;
                *first -= start;
                (least >= start)
                    .then(|| (part, join_axes(&walks, 0, &contiguous(self.shape(part)), shape.len())))
            }
            _ => None,
        }
    }

    /// The scalar at a row-major position, which must exist.
    pub fn element(&mut self, x: NodeId, position: usize) -> Result<NodeId> {
        if self.graph[x].shape == SCALAR { Ok(x) } else { self.view(x, position, &[], &[]) }
    }

    /// Every element as a scalar, row-major.
    pub fn elements(&mut self, x: NodeId) -> Result<Vec<NodeId>> {
        limits::check_count(self.size(x))?;
        (0..self.size(x)).map(|position| self.element(x, position)).collect()
    }

    /// The scalar that every element of `x` is, if that is plain to see.
    pub(crate) fn uniform(&mut self, x: NodeId) -> Result<Option<NodeId>> {
        let repeats = |view: &View| view.strides.iter().all(|stride| *stride == 0);
        let uniform = matches!(&self.graph[x].operation, Operation::View(_, view) if repeats(view));
        if uniform || self.size(x) == 1 { self.element(x, 0).map(Some) } else { Ok(None) }
    }

    /// The vector of one or more scalars of one type.
    pub(crate) fn pack(&mut self, elements: &[NodeId]) -> Result<NodeId> {
        let source = |element: &NodeId| match &self.graph[*element].operation {
            Operation::View(base, view) => (*base, view.offset as isize),
            _ => (*element, 0),
        };
        let (base, first) = source(&elements[0]);
        let step = elements.get(1).map_or(0, |second| source(second).1 - first);
        if (0..).zip(elements).all(|(index, element)| source(element) == (base, first + index * step)) {
            return self.view(base, first as usize, &[step], &[elements.len()]);
        }
        self.make(Operation::Pack(elements.into()), self.dtype(elements[0]), &[elements.len()])
    }

    /// The array of these row-major scalars, one or more.
    pub fn pack_as(&mut self, elements: &[NodeId], shape: &[usize]) -> Result<NodeId> {
        let flat = self.pack(elements)?;
        self.with_shape(flat, shape)
    }

    /// The same elements in a shape that holds as many.
    pub fn with_shape(&mut self, x: NodeId, shape: &[usize]) -> Result<NodeId> {
        if self.shape(x) == shape { Ok(x) } else { self.view(x, 0, &contiguous(shape), shape) }
    }

    /// `x` with last axes of length one until it has the rank of `whole`, so that it broadcasts along the first ones.
    pub fn keep_axes(&mut self, x: NodeId, whole: NodeId) -> Result<NodeId> {
        let mut shape = self.dims(x);
        shape.resize(self.rank(whole), 1);
        self.with_shape(x, &shape)
    }

    /// Part of an axis: `length` items from `start`.
    pub fn narrow(&mut self, x: NodeId, axis: usize, start: usize, length: usize) -> Result<NodeId> {
        let (mut shape, strides) = (self.dims(x), contiguous(self.shape(x)));
        shape[axis] = length;
        self.view(x, start * strides[axis] as usize, &strides, &shape)
    }

    /// `x[index]`, which must exist.
    pub fn row(&mut self, x: NodeId, index: usize) -> Result<NodeId> {
        let (shape, strides) = (self.dims(x), contiguous(self.shape(x)));
        self.view(x, index * strides[0] as usize, &strides[1..], &shape[1..])
    }

    /// The array whose axis `i` is axis `order[i]` of `x`.
    pub fn permute(&mut self, x: NodeId, order: &[usize]) -> Result<NodeId> {
        let dense = contiguous(self.shape(x));
        let shape: Shape = order.iter().map(|axis| self.shape(x)[*axis]).collect();
        self.view(x, 0, &order.iter().map(|axis| dense[*axis]).collect::<Strides>(), &shape)
    }
}
