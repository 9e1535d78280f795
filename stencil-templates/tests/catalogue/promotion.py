"""Prints each elementwise ufunc's result type for all operand types and literals, by Roneo's one changed rule."""

import itertools
import json
import sys

import numpy as np

LITERALS = {"int": 1, "float": 1.0, "complex": 1j}
NARROWED = {"float16": "float32", "float64": "float32", "complex128": "complex64"}
WIDE = {"int64", "uint64", "float64", "complex128"}


def result_type(function, names):
    operands = [LITERALS.get(name) or np.ones(1, name) for name in names]
    try:
        result = function(*operands)
    except TypeError:
        return None
    found = (result[0] if isinstance(result, tuple) else result).dtype.name
    # The width of an exponent does not widen the result.
    if WIDE.intersection(names[:1] if function is np.ldexp else names):
        return "float32" if found == "float16" else found
    # A Python integer that meets only bools is an int32.
    return "int32" if found == "int64" and set(names) == {"bool", "int"} else NARROWED.get(found, found)


dtypes = json.load(sys.stdin)
functions = {f.__name__: f for f in vars(np).values() if isinstance(f, np.ufunc) and not f.signature}
del functions["isnat"]
np.seterr(all="ignore")
rows = [
    (name, names, result_type(function, names))
    for name, function in functions.items()
    for names in itertools.product([*dtypes, *LITERALS], repeat=function.nin)
    if not set(names) <= set(LITERALS)
]
aliases = [(alias, f.__name__) for alias, f in vars(np).items() if any(f is g for g in functions.values())]
casts = [(a, b, np.can_cast(a, b), result_type(np.maximum, (a, b))) for a in dtypes for b in dtypes]
json.dump([rows, aliases, casts], sys.stdout)
