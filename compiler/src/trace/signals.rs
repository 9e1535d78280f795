//! Fourier transforms, filters and sampled data.

use super::solvers::Field;
use super::{Inexact, IntoAxes, Operand, Real, Reduction, Var};
use crate::library::{self, Bins, Fourier, LowPass, Scaling, Spacing, Weights};

impl<'t, T: Field> Var<'t, T> {
    /// The discrete Fourier transform along an axis of any length.
    #[track_caller]
    pub fn fft(self, axis: isize) -> Var<'t, T::Complex> {
        self.map(|builder, x| library::fft(builder, x, Fourier::Forward, None, axis, Scaling::Backward))
    }

    /// The inverse of [`Var::fft`].
    #[track_caller]
    pub fn ifft(self, axis: isize) -> Var<'t, T::Complex> {
        self.map(|builder, x| library::fft(builder, x, Fourier::Inverse, None, axis, Scaling::Backward))
    }

    /// The real signal of this length whose [`Var::rfft`] this is.
    #[track_caller]
    pub fn irfft(self, length: usize, axis: isize) -> Var<'t, T::Magnitude> {
        self.map(|builder, x| {
            library::fft(builder, x, Fourier::RealInverse, Some(length), axis, Scaling::Backward)
        })
    }
}

impl<'t, T: Inexact> Var<'t, T> {
    /// Filters along an axis by the ratio of the polynomials `b` and `a`, from a state or from rest. Gives the output
    /// and the last state.
    #[track_caller]
    pub fn lfilter(
        self,
        b: impl Operand<'t, T>,
        a: impl Operand<'t, T>,
        axis: isize,
        state: Option<Var<'t, T>>,
    ) -> (Var<'t, T>, Var<'t, T>) {
        let trace = self.tracer();
        let results = trace.several(|builder| {
            let polynomials = [b.to_node(trace, builder)?, a.to_node(trace, builder)?];
            let state = state.map(|state| state.untyped.node_in(trace)).transpose()?;
            library::lfilter(builder, polynomials, self.node(), axis, state)
        });
        results.map(|node| trace.wrap(node)).into()
    }

    /// The same by second-order sections, each a row `b0, b1, b2, 1, a1, a2`.
    #[track_caller]
    pub fn sosfilt(
        self,
        sections: impl Operand<'t, T>,
        axis: isize,
        state: Option<Var<'t, T>>,
    ) -> (Var<'t, T>, Var<'t, T>) {
        let trace = self.tracer();
        let results = trace.several(|builder| {
            let (sections, state) =
                (sections.to_node(trace, builder)?, state.map(|it| it.untyped.node_in(trace)));
            library::sosfilt(builder, sections, self.node(), axis, state.transpose()?)
        });
        results.map(|node| trace.wrap(node)).into()
    }

    /// Resamples along an axis by the ratio `up / down`, with SciPy's default filter.
    #[track_caller]
    pub fn resample_poly(self, up: usize, down: usize, axis: isize) -> Var<'t, T> {
        self.map(|builder, x| {
            library::resample_poly(builder, x, [up, down], axis, LowPass::Kaiser(5.0), 0.into())
        })
    }

    /// The slope along an axis by central differences, for samples that are `step` apart.
    #[track_caller]
    pub fn gradient(self, step: f64, axis: isize) -> Var<'t, T> {
        self.map(|builder, x| library::gradient(builder, x, Spacing::Even(step.into()), axis, 1))
    }

    /// The unbiased covariance of a matrix's rows, whose columns are observations.
    #[track_caller]
    pub fn cov(self) -> Var<'t, T> {
        self.map(|builder, x| library::cov(builder, x, 1.0, Weights::default()))
    }
}

impl<'t, T: Real + Field> Var<'t, T> {
    /// The first half of a real signal's transform.
    #[track_caller]
    pub fn rfft(self, axis: isize) -> Var<'t, T::Complex> {
        self.map(|builder, x| library::fft(builder, x, Fourier::RealForward, None, axis, Scaling::Backward))
    }

    /// Adds multiples of `period` along an axis, so that no step is longer than half of that.
    #[track_caller]
    pub fn unwrap_period(self, period: impl Operand<'t, T>, axis: isize) -> Var<'t, T> {
        self.zip(period, |builder, x, period| {
            builder.eval(period * 0.5).and_then(|half| library::unwrap(builder, x, period, half, axis))
        })
    }

    /// How many elements lie between each pair of rising edges.
    #[track_caller]
    pub fn histogram(self, edges: impl Operand<'t, T>) -> Var<'t, i64> {
        self.zip(edges, |builder, x, edges| {
            Ok(library::histogram(builder, x, Bins::Edges(edges), None, false)?[0])
        })
    }

    /// A reduction to a float that passes over NaN, such as NumPy's `nanmean`.
    #[track_caller]
    pub fn nan_reduce(self, reduction: Reduction, axes: impl IntoAxes) -> Var<'t, T> {
        self.map(|builder, x| library::nan_reduce(builder, reduction, x, axes.into_axes().as_deref(), false))
    }
}
