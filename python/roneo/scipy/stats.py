"""The densities of `scipy.stats` that filters weigh their measurements by."""

from __future__ import annotations

import math

from .. import linalg
from .._convert import Array, as_array, ndim, shape
from .._create import eye
from .._ops import op
from .._reductions import amax, sum
from .._shapes import atleast_1d, diag, reshape, squeeze

_LOG_TAU = math.log(math.tau)


class norm:
    """The normal distribution."""

    @staticmethod
    def logpdf(x: Array, loc: Array = 0, scale: Array = 1) -> Array:
        return -0.5 * (((x - loc) / scale) ** 2 + _LOG_TAU) - op("log")(scale)

    @staticmethod
    def pdf(x: Array, loc: Array = 0, scale: Array = 1) -> Array:
        return op("exp")(norm.logpdf(x, loc, scale))


class multivariate_normal:
    """The normal distribution of vectors. A singular covariance gives NaN unless it is allowed."""

    @staticmethod
    def logpdf(x: Array, mean: Array = None, cov: Array = 1, allow_singular: bool = False) -> Array:
        size = shape(atleast_1d(cov if mean is None else mean))[0]
        cov = cov if ndim(cov) == 2 else diag(cov) if ndim(cov) else cov * eye(size)
        variances, axes = linalg.eigh(cov)
        # SciPy's threshold for a direction that has no variance.
        least = (2.220446049250313e-10 if as_array(variances)._dtype == "float64" else 1.1920929e-4) * amax(
            abs(variances)
        )
        along = (reshape(x, (-1, size)) - (0 if mean is None else mean)) @ axes
        terms = along**2 / variances + op("log")(variances) + _LOG_TAU
        # Off the support the density is zero.
        beside = op("where")(abs(along) > 1e3 * least, math.inf, 0.0) if allow_singular else math.nan
        return squeeze(-0.5 * sum(op("where")(variances > least, terms, beside), -1))

    @staticmethod
    def pdf(x: Array, mean: Array = None, cov: Array = 1, allow_singular: bool = False) -> Array:
        return op("exp")(multivariate_normal.logpdf(x, mean, cov, allow_singular))
