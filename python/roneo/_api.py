"""Every public name that is not an op of the catalogue. What is imported here, `roneo` exports."""

from ._compile import Jitted, compile, jit
from ._context import param, scope, state, variable
from ._control import cond, loop, scan
from ._convert import ndim, shape
from ._create import (
    arange,
    array,
    asarray,
    eye,
    full,
    full_like,
    identity,
    linspace,
    ones,
    ones_like,
    zeros,
    zeros_like,
)
from ._derive import grad, hessian, jacobian, jvp, stop_gradient, vjp
from ._instance import Instance
from ._native import Snapshot, targets
from ._numerics import (
    angle_between,
    convolve,
    correlate,
    cross,
    distance,
    dot,
    einsum,
    inner,
    interp,
    interp2,
    kron,
    matmul,
    outer,
    polyval,
    rotate_vector,
    scalar_projection,
    searchsorted,
    tensordot,
    trace,
    trapezoid,
    vdot,
    vecdot,
    vector_projection,
)
from ._ops import Op, clamp, clip, iif, isclose, nan_to_num, round, select, sinc
from ._ports import Port
from ._program import Explanation, Footprint, Program, Report, load
from ._quaternion import quaternion
from ._reductions import (
    all,
    allclose,
    amax,
    amin,
    any,
    argmax,
    argmin,
    argsort,
    array_equal,
    average,
    count_nonzero,
    cumprod,
    cumsum,
    max,
    mean,
    median,
    min,
    prod,
    ptp,
    sort,
    std,
    sum,
    var,
)
from ._shapes import (
    append,
    array_split,
    astype,
    atleast_1d,
    atleast_2d,
    bitcast,
    block,
    broadcast_arrays,
    broadcast_to,
    column_stack,
    concat,
    concatenate,
    diag,
    diagonal,
    diff,
    expand_dims,
    flip,
    fliplr,
    flipud,
    hstack,
    matrix_transpose,
    meshgrid,
    moveaxis,
    pad,
    ravel,
    repeat,
    reshape,
    roll,
    size,
    sliding_window_view,
    split,
    squeeze,
    stack,
    swapaxes,
    take,
    take_along_axis,
    tile,
    transpose,
    tril,
    triu,
    vstack,
)
from ._target import Target
from ._tensor import tensor, value, vector
from .linalg import cholesky, det, inv, norm, solve

matrix = tensor
permute_dims = transpose
NumLike = int | float | bool | value

e, inf, nan, pi, newaxis = 2.718281828459045, float("inf"), float("nan"), 3.141592653589793, None
