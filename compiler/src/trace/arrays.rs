//! Indexing, shapes and reductions.

use roneo_types::{DType, Element};

use super::{Boundary, Indices, Inexact, IntoAxes, Number, Operand, Var};
use crate::builder::{Builder, require};
use crate::library;
use crate::library::Reduction;
use crate::tensor::ShapeText;

/// Methods that pass their arguments to the builder's or the library's function of the same name.
macro_rules! forward {
    ($family:ident -> $output:ty: $($(#[$doc:meta])* $home:ident::$method:ident($($name:ident: $type:ty),*);)*) => {
        impl<'t, T: $family> Var<'t, T> {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $method(self $(, $name: $type)*) -> Var<'t, $output> {
                self.map(|builder, x| $home::$method(builder, x $(, $name)*))
            }
        )*}
    };
}
pub(super) use forward;

forward! { Element -> T:
    /// The same elements in another shape. One length may be -1, for whatever is left.
    library::reshape(shape: &[isize]);
    /// The elements as a vector, row-major.
    Builder::ravel();
    /// Repeats the value along new leading axes and along axes of length one.
    Builder::broadcast_to(shape: &[usize]);
    /// Exchanges two axes.
    Builder::swapaxes(a: isize, b: isize);
    /// Moves one axis, and keeps the order of the others.
    Builder::moveaxis(from: isize, to: isize);
    /// Inserts an axis of length one.
    Builder::expand_dims(axis: isize);
    /// Repeats the whole array along each axis.
    library::tile(repeats: &[usize]);
    /// Repeats each item along an axis.
    library::repeat(count: usize, axis: isize);
    /// Repeats each item along an axis as often as is given for it.
    library::repeat_each(counts: &[usize], axis: isize);
    /// Adds `widths` items before and after an axis, from the axis itself: NumPy's `pad` in its other modes.
    library::extend(axis: isize, widths: [usize; 2], how: Boundary);
    /// Moves each item along an axis; those that fall off the end come back at the start.
    library::roll(shift: isize, axis: isize);
    /// Every run of `length` items along an axis, as a new last axis.
    Builder::sliding_windows(length: usize, axis: isize);
    /// A matrix's diagonal, or the matrix that has a vector as that diagonal. 0 is the main one.
    library::diag(offset: isize);
    /// Zeroes the elements above a diagonal.
    library::tril(offset: isize);
    /// Zeroes the elements below a diagonal.
    library::triu(offset: isize);
    /// The difference of each item and the one before it along an axis.
    library::diff(axis: isize);
    /// The items of an axis in rising order, with NaN last.
    library::sort(axis: isize);
}

forward! { Number -> T::Total:
    /// The running sum along an axis.
    library::cumsum(axis: isize);
    /// The running product along an axis.
    library::cumprod(axis: isize);
}

macro_rules! reductions {
    ($family:ident -> $output:ty: $($method:ident $over:ident $reduction:expr, $doc:literal;)*) => {
        impl<'t, T: $family> Var<'t, T> {$(
            #[doc = concat!($doc, ", over all elements.")]
            #[track_caller]
            pub fn $method(self) -> Var<'t, $output> {
                self.$over(..)
            }

            #[doc = concat!($doc, ", along these axes.")]
            #[track_caller]
            pub fn $over(self, axes: impl IntoAxes) -> Var<'t, $output> {
                self.map(|builder, x| {
                    let result = library::reduce(builder, $reduction, x, axes.into_axes().as_deref(), false)?;
                    builder.astype(result, <$output>::DTYPE)
                })
            }
        )*}
    };
}

reductions! { Number -> T::Total:
    sum sum_over Reduction::Sum, "The sum";
    prod prod_over Reduction::Prod, "The product";
}
reductions! { Element -> T:
    min min_over Reduction::Min, "The least element";
    max max_over Reduction::Max, "The greatest element";
}
reductions! { Element -> i32:
    argmin argmin_over Reduction::ArgMin, "The position of the first least element";
    argmax argmax_over Reduction::ArgMax, "The position of the first greatest element";
}
reductions! { Element -> bool:
    any any_over Reduction::Any, "Whether some element is not zero";
    all all_over Reduction::All, "Whether no element is zero";
}
reductions! { Inexact -> T:
    mean mean_over Reduction::Mean, "The mean";
    median median_over Reduction::Median, "The median";
}
reductions! { Inexact -> T::Magnitude:
    var var_over Reduction::Var(0), "The population variance";
    std std_over Reduction::Std(0), "The population standard deviation";
}

impl<'t, T: Element> Var<'t, T> {
    /// NumPy's `x[indices]`: `x.at(0)`, `x.at(1..)`, `x.at((.., i))`. A traced index is clamped.
    #[track_caller]
    pub fn at(self, indices: impl Indices) -> Var<'t, T> {
        self.map(|builder, x| library::index(builder, x, &indices.into_indices(self.tracer())?))
    }

    /// A copy with `x[indices]` replaced. It is made in place if the old array is not used again.
    #[track_caller]
    #[must_use = "`set` gives a new array"]
    pub fn set(self, indices: impl Indices, value: impl Operand<'t, T>) -> Var<'t, T> {
        self.zip(value, |builder, x, value| {
            library::set(builder, x, &indices.into_indices(self.tracer())?, value)
        })
    }

    /// A copy with `value` added to `x[indices]`, once for each time that an element is named.
    #[track_caller]
    #[must_use = "`add_at` gives a new array"]
    pub fn add_at(self, indices: impl Indices, value: impl Operand<'t, T>) -> Var<'t, T> {
        self.zip(value, |builder, x, value| {
            library::update(
                builder,
                x,
                &indices.into_indices(self.tracer())?,
                value.into(),
                Some(builder.known().add),
            )
        })
    }

    /// The `N` rows, or elements: `let [x, y, z] = v.split();`.
    #[track_caller]
    pub fn split<const N: usize>(self) -> [Var<'t, T>; N] {
        let rows = self.tracer().attempt(|builder| {
            let shape = ShapeText(builder.shape(self.node()));
            require!(shape.0.first() == Some(&N), "shape {shape} does not split into {N} rows");
            (0..N).map(|index| builder.row(self.node(), index)).collect::<roneo_ir::Result<Vec<_>>>()
        });
        std::array::from_fn(|index| self.tracer().wrap(rows.as_ref().map(|rows| rows[index])))
    }

    /// Every element as a scalar, row-major. Code that uses them is unrolled.
    #[track_caller]
    pub fn elements(self) -> Vec<Var<'t, T>> {
        let elements = self.tracer().attempt(|builder| builder.elements(self.node()));
        elements.into_iter().flatten().map(|element| self.tracer().wrap(Some(element))).collect()
    }

    /// The axes in reverse order.
    #[track_caller]
    pub fn t(self) -> Var<'t, T> {
        self.transpose(..)
    }

    /// The axes in this order; `..` reverses them.
    #[track_caller]
    pub fn transpose(self, order: impl IntoAxes) -> Var<'t, T> {
        self.map(|builder, x| library::transpose(builder, x, order.into_axes().as_deref()))
    }

    /// Reverses the order along these axes.
    #[track_caller]
    pub fn flip(self, axes: impl IntoAxes) -> Var<'t, T> {
        self.map(|builder, x| builder.flip(x, axes.into_axes().as_deref()))
    }

    /// Removes these axes of length one; `..` removes all such.
    #[track_caller]
    pub fn squeeze(self, axes: impl IntoAxes) -> Var<'t, T> {
        self.map(|builder, x| library::squeeze(builder, x, axes.into_axes().as_deref()))
    }

    /// Adds `widths` copies of a number before and after an axis.
    #[track_caller]
    pub fn pad(self, axis: isize, widths: [usize; 2], fill: impl Operand<'t, T>) -> Var<'t, T> {
        self.zip(fill, |builder, x, fill| builder.pad(x, axis, widths, fill.into()))
    }

    /// The indices that sort an axis. Equal items keep their order.
    #[track_caller]
    pub fn argsort(self, axis: isize) -> Var<'t, i32> {
        self.map(|builder, x| {
            library::argsort(builder, x, axis).and_then(|order| builder.astype(order, DType::I32))
        })
    }
}
