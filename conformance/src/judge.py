"""Judges results: exact ops bit for bit against NumPy, the others in ULPs against mpmath."""

import json
import math
import sys
from typing import Any

import mpmath
import numpy as np

Array = np.ndarray[Any, Any]
Request = dict[str, Any]

# NumPy's own error, allowed on top of an op's bound where NumPy stands in for mpmath.
NUMPY_ULPS = 4


def make_complex(real: Array, imag: Array) -> Array:
    """Joins parts without arithmetic, which would turn an infinite part into NaNs."""
    return np.stack([real, imag], axis=-1).view(np.result_type(real, np.complex64))[:, 0]


def product(a: Array, b: Array) -> Array:
    """NumPy's product, without the fused multiply-adds that its complex loops use on some CPUs."""
    if a.dtype.kind != "c":
        return np.asarray(a * b)
    return make_complex(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


def saturate(values: Array, dtype: np.dtype[Any]) -> Array:
    """Roneo's conversion from a float, which NumPy leaves undefined out of an integer's range."""
    if dtype.kind not in "iu":
        return values.astype(dtype)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return np.array([0 if math.isnan(x) else int(max(low, min(high, x))) for x in values.tolist()], dtype)


def exact(values: Array) -> Array:
    """Integers as Python's own, which do not overflow."""
    return values.astype(object)


def count(places: Array) -> Array:
    """A shift's count as the ops read it: one that is negative or past every width is just large."""
    return exact(np.where((places < 0) | (places > 64), 99, places))


def wrap(values: Array, dtype: np.dtype[Any]) -> Array:
    """The low bits of Python's integers."""
    return (values % 2**64).astype(np.uint64).astype(dtype)


def ordered(pick: np.ufunc, a: Array, b: Array) -> Array:
    """NumPy's `minimum` or `maximum`, but with -0 below +0."""
    if a.dtype.kind != "f":
        return np.asarray(pick(a, b))
    return np.where(a == b, np.where(np.signbit(a) == (pick is np.minimum), a, b), pick(a, b))


HELPERS = {
    "np": np,
    "make_complex": make_complex,
    "product": product,
    "saturate": saturate,
    "exact": exact,
    "count": count,
    "wrap": wrap,
    "ordered": ordered,
}


def expression(request: Request, library: str, module: object) -> str | None:
    """The op file's expression for this library, or else a call of its function of the op's name."""
    prefix = "np." if module is np else ""
    calls = (
        f"{prefix}{name}({', '.join(request['operands'])})"
        for name in request["names"]
        if hasattr(module, name)
    )
    given: str | None = request["reference"][library]
    return given or next(calls, None)


def parts(value: Any) -> list[Any]:
    return [value.real, value.imag] if np.iscomplexobj(value) else [value]


def quiet(values: Array) -> Array:
    """The values with every NaN the plain one, since the C library under NumPy treats a signalling one apart."""
    if values.dtype.kind not in "fc":
        return values
    reals = values.view(values.real.dtype)
    return np.where(np.isnan(reals), np.nan, reals).view(values.dtype)


def identical(found: Array, wanted: Array) -> Array:
    """Where the bits are the same, a NaN's aside."""
    if found.dtype.kind not in "fc":
        return np.asarray(found == wanted)
    pairs = zip(parts(found), parts(wanted), strict=True)
    same = [(a == b) & (np.signbit(a) == np.signbit(b)) | np.isnan(a) & np.isnan(b) for a, b in pairs]
    return np.asarray(np.all(same, axis=0))


def ulps(found: Any, true: Any, floor: float) -> float:
    """The distance in last places of the true value's largest part. Past the largest float, infinity is right."""
    info = np.finfo(found.dtype)
    limit = mpmath.ldexp(1, info.maxexp)
    true_parts = [max(-limit, min(limit, part)) for part in (true.real, true.imag)]
    size = min(max(*map(abs, true_parts), floor, float(info.tiny)), float(info.max))
    if np.isnan(found):
        return math.inf
    found_parts = [max(-limit, min(limit, mpmath.mpf(float(part)))) for part in (found.real, found.imag)]
    distance = max(abs(a - b) for a, b in zip(found_parts, true_parts, strict=True))
    return float(mpmath.ldexp(distance, info.nmant + 1 - mpmath.frexp(size)[1]))


def true_value(formula: Any, names: list[str], case: list[Any], is_complex: bool) -> Any:
    """mpmath's result, or None where it has none: it knows no NaN, no signed zero and no side of a branch cut."""
    numbers = [float(part) for operand in case for part in parts(operand)]
    if not all(math.isfinite(number) and number != 0 for number in numbers):
        return None
    # mpmath's complex functions cancel, by as many bits as their operands are large or small.
    with mpmath.workprec(100 + 2 * is_complex * max(abs(math.frexp(number)[1]) for number in numbers)):
        operands = {name: mpmath.mpmathify(operand.item()) for name, operand in zip(names, case, strict=True)}
        try:
            value = eval(formula, vars(mpmath), operands)
        except (ZeroDivisionError, ValueError):
            return None
    return value if mpmath.isfinite(value) and (is_complex or value.imag == 0) else None


def near_numpy(found: Any, wanted: Any, bound: float, floor: float) -> bool:
    """Whether a special case has NumPy's NaNs, infinities and (if real) signs, and is close to it elsewhere."""
    if not np.iscomplexobj(found) and (wanted == 0 or not np.isfinite(wanted)):
        return bool(identical(found, wanted))
    if np.isfinite(wanted):
        return ulps(found, mpmath.mpmathify(wanted.item()), floor) <= bound + NUMPY_ULPS
    # C leaves some signs open in a complex result that is partly NaN.
    found, wanted = (np.abs(parts(value)) if np.isnan(wanted) else parts(value) for value in (found, wanted))
    return bool(np.allclose(found, wanted, rtol=1e-5, atol=0, equal_nan=True))


def judge(request: Request) -> dict[str, Any]:
    signature, reference, names = request["signature"], request["reference"], request["operands"]
    pairs = zip(request["columns"], signature["inputs"], strict=True)
    columns = [quiet(np.frombuffer(bytes.fromhex(text), dtype)) for text, dtype in pairs]
    found = np.frombuffer(bytes.fromhex(request["results"]), signature["output"])
    scope = {**HELPERS, **dict(zip(names, columns, strict=True)), "out": found.dtype}
    by_numpy, by_mpmath = expression(request, "numpy", np), expression(request, "mpmath", mpmath)
    wanted = None if by_numpy is None else np.asarray(eval(by_numpy, scope)).astype(found.dtype)
    judged = np.broadcast_to(eval(reference["domain"] or "True", scope), found.shape)

    def verdict(at: int | None, instead: str = "", worst: float | None = None) -> dict[str, Any]:
        operands = ", ".join(str(column[at]) for column in columns if at is not None)
        failure = None if at is None else f"({operands}) gives {found[at]}, {instead}"
        return {"judged": wanted is not None or worst is not None, "ulps": worst, "failure": failure}

    bound, floor = reference["ulps"], reference["ulp_floor"] or 0.0
    if bound is None:
        if wanted is not None:
            for at in np.flatnonzero(judged & ~identical(found, wanted)).tolist():
                return verdict(at, f"but NumPy gives {wanted[at]}")
        return verdict(None)

    formula = by_mpmath and compile(by_mpmath, "mpmath", "eval")
    is_complex = any(array.dtype.kind == "c" for array in (found, *columns))
    errors = []
    for at in np.flatnonzero(judged).tolist():
        true = true_value(formula, names, [column[at] for column in columns], is_complex) if formula else None
        if true is not None:
            errors.append(ulps(found[at], true, floor))
            if errors[-1] > bound:
                return verdict(
                    at, f"which is {errors[-1]:.3g} ULP from {mpmath.nstr(true, 18)}; `ulps` is {bound}"
                )
        elif wanted is not None and not near_numpy(found[at], wanted[at], bound, floor):
            return verdict(at, f"but NumPy gives {wanted[at]}")
    return verdict(None, worst=max(errors, default=None))


def guarded(request: Request) -> dict[str, Any]:
    """Reports a mistake in an op file's expression as that op's failure."""
    try:
        return judge(request)
    except (ArithmeticError, AttributeError, NameError, SyntaxError, TypeError, ValueError) as error:
        return {"judged": False, "ulps": None, "failure": f"its reference raised {error!r}"}


np.seterr(all="ignore")
mpmath.mp.prec = 100
json.dump([guarded(request) for request in json.load(sys.stdin)], sys.stdout)
