//! Masked and weighted reductions, rounding, and comparisons within a tolerance.

use roneo_types::{DType, Element};

use super::arrays::forward;
use super::{Inexact, IntoAxes, Number, Operand, Real, Reduction, Var};
use crate::library::{self, Spacing, Terms, Tolerance};

forward! { Number -> T:
    /// Rounds to a number of decimal places, halves to even.
    library::round(decimals: isize);
}

forward! { Inexact -> T:
    /// `sin(pi x) / (pi x)`, and 1 at 0.
    library::sinc();
}

impl<'t, T: Element> Var<'t, T> {
    #[track_caller]
    fn masked<U: Element>(
        self,
        how: Reduction,
        axes: impl IntoAxes,
        mask: Var<'t, bool>,
        initial: Option<Self>,
    ) -> Var<'t, U> {
        self.map(|builder, x| {
            let initial = initial.map(|it| it.untyped.node_in(self.tracer())).transpose()?.map(Into::into);
            let terms = Terms { mask: Some(mask.untyped.node_in(self.tracer())?), initial };
            library::reduce_terms(builder, how, x, axes.into_axes().as_deref(), false, terms)
        })
    }

    /// The least of `initial` and the elements that a mask picks, along these axes.
    #[track_caller]
    pub fn min_where(
        self,
        axes: impl IntoAxes,
        mask: Var<'t, bool>,
        initial: impl Operand<'t, T>,
    ) -> Var<'t, T> {
        self.masked(Reduction::Min, axes, mask, Some(self.tracer().operand(initial)))
    }

    /// The greatest of `initial` and the elements that a mask picks, along these axes.
    #[track_caller]
    pub fn max_where(
        self,
        axes: impl IntoAxes,
        mask: Var<'t, bool>,
        initial: impl Operand<'t, T>,
    ) -> Var<'t, T> {
        self.masked(Reduction::Max, axes, mask, Some(self.tracer().operand(initial)))
    }

    /// How many elements are not zero, along these axes.
    #[track_caller]
    pub fn count_nonzero(self, axes: impl IntoAxes) -> Var<'t, i32> {
        self.map(|builder, x| {
            let count = library::count_nonzero(builder, x, axes.into_axes().as_deref(), false)?;
            builder.astype(count, DType::I32)
        })
    }

    /// Whether another array has the same shape and equal elements.
    #[track_caller]
    pub fn array_equal(self, other: impl Operand<'t, T>) -> Var<'t, bool> {
        self.zip(other, |builder, a, b| library::array_equal(builder, a.into(), b.into(), false))
    }
}

impl<'t, T: Number> Var<'t, T> {
    /// The sum of the elements that a mask picks, along these axes.
    #[track_caller]
    pub fn sum_where(self, axes: impl IntoAxes, mask: Var<'t, bool>) -> Var<'t, T::Total> {
        self.masked(Reduction::Sum, axes, mask, None)
    }

    /// The product of the elements that a mask picks, along these axes.
    #[track_caller]
    pub fn prod_where(self, axes: impl IntoAxes, mask: Var<'t, bool>) -> Var<'t, T::Total> {
        self.masked(Reduction::Prod, axes, mask, None)
    }

    /// The greatest element less the least, along these axes.
    #[track_caller]
    pub fn ptp(self, axes: impl IntoAxes) -> Var<'t, T> {
        self.map(|builder, x| library::ptp(builder, x, axes.into_axes().as_deref(), false))
    }

    /// Whether `abs(self - other) <= absolute + relative * abs(other)`, for each element.
    #[track_caller]
    pub fn isclose(self, other: impl Operand<'t, T>, relative: f64, absolute: f64) -> Var<'t, bool> {
        let tolerance = Tolerance { relative: relative.into(), absolute: absolute.into(), equal_nan: false };
        self.zip(other, |builder, a, b| library::isclose(builder, a.into(), b.into(), tolerance))
    }
}

impl<'t, T: Inexact> Var<'t, T> {
    /// The mean of the elements that a mask picks, along these axes.
    #[track_caller]
    pub fn mean_where(self, axes: impl IntoAxes, mask: Var<'t, bool>) -> Var<'t, T> {
        self.masked(Reduction::Mean, axes, mask, None)
    }

    /// The mean along these axes, with a weight for each element, or for each item along one axis.
    #[track_caller]
    pub fn average(self, axes: impl IntoAxes, weights: impl Operand<'t, T>) -> Var<'t, T> {
        self.zip(weights, |builder, x, weights| {
            library::average(builder, x, weights, axes.into_axes().as_deref(), false)
        })
    }

    /// Replaces NaN with zero, and each infinity with the largest number of its sign.
    #[track_caller]
    pub fn nan_to_num(self) -> Var<'t, T> {
        self.map(|builder, x| library::nan_to_num(builder, x, 0.0.into(), [None; 2]))
    }
}

impl<'t, T: Real> Var<'t, T> {
    /// The integral along an axis, by the trapezoidal rule. `spacing` is the samples' distance, or their points.
    #[track_caller]
    pub fn trapezoid(self, axis: isize, spacing: impl Operand<'t, T>) -> Var<'t, T> {
        self.zip(spacing, |builder, y, given| {
            let spacing =
                if builder.rank(given) == 0 { Spacing::Even(given.into()) } else { Spacing::At(given) };
            library::trapezoid(builder, y, spacing, axis)
        })
    }
}
