"""Seeded random array programs, with what NumPy computes and prints for each."""

import json
import sys
import warnings

import numpy as np
from scipy import interpolate

warnings.simplefilter("error")
request = json.load(sys.stdin)
rng = np.random.default_rng(request["seed"])
SMOOTH = request["smooth"]


def choice(options):
    return options[rng.integers(len(options))]


def integer(low, high):
    return int(rng.integers(low, high + 1))


def encode(array):
    array = np.asarray(array)
    return {
        "dtype": array.dtype.name,
        "shape": array.shape,
        "bytes": list(array.tobytes()),
    }


def fresh(shape, dtype):
    if np.dtype(dtype).kind in "biu":
        return rng.integers(
            0 if dtype in ("bool", "uint8") else -9, 2 if dtype == "bool" else 9, shape
        ).astype(dtype)
    values = rng.uniform(-2, 2, shape) + (
        1j * rng.uniform(-2, 2, shape) if np.dtype(dtype).kind == "c" else 0
    )
    return np.asarray(values).astype(dtype)


class Program:
    def __init__(self):
        self.values, self.steps, self.inputs = [], [], []
        kinds = ["float64"] * 3 + ["float32"] * 2 + ["int64", "int32", "uint8", "bool", "complex128"]
        self.dtype = "float64" if SMOOTH else choice(kinds)
        lengths = [1, 2, 3, 3, 4, 5, 7, 9, 12] + ([] if SMOOTH else [0, 17, 33])
        self.new([choice(lengths) for _ in range(choice([1, 1, 2, 2, 3]))][: 2 if SMOOTH else 3])

    def add(self, name, value, operands=(), numbers=(), index=()):
        self.steps.append({"name": name, "operands": operands, "numbers": numbers, "index": index})
        self.values.append(np.asarray(value))
        return len(self.values) - 1

    def given(self, value, constant=None):
        constant = rng.random() < 0.25 and bool(self.values) if constant is None else constant
        self.inputs.append(encode(value))
        return self.add("constant" if constant else "input", value)

    def new(self, shape, dtype=None):
        return self.given(fresh(shape, dtype or self.dtype))

    def like(self, shape):
        """An earlier value of this shape, or a new one."""
        earlier = [i for i, v in enumerate(self.values) if v.shape == tuple(shape) and v.dtype == self.dtype]
        return choice(earlier) if earlier and rng.random() < 0.5 else self.new(shape)

    def index(self, x):
        items, key = [], []
        for length in x.shape[: integer(1, max(x.ndim, 1))]:
            kind = choice(["slice", "slice", "all", "integer", "traced", "array", "new"])
            if kind in ("slice", "all") or length == 0:
                ends = [choice([None, integer(-length - 1, length + 1)]) for _ in "ab"]
                bounds = [None, None, 1] if kind == "all" else [*ends, choice([1, 1, 1, 2, -1, -3])]
                items.append({"Slice": bounds})
                key.append(slice(*bounds))
            elif kind == "new":
                items += ["NewAxis", {"Slice": [None, None, 1]}]
                key += [None, slice(None)]
            else:
                at = rng.integers(
                    -length,
                    length,
                    choice([[3], [2, 1], [1]]) if kind == "array" else [],
                )
                traced = kind != "integer" and self.given(np.asarray(at, choice(["int32", "int64", "int16"])))
                items.append({"Integer": int(at)} if kind == "integer" else {"Value": traced})
                key.append(at)
        return items, tuple(key)

    def step(self, i):
        x = self.values[i]
        axis = integer(-x.ndim, x.ndim - 1) if x.ndim else 0
        kind = choice(
            [
                "elementwise",
                "shape",
                "shape",
                "index",
                "index",
                "update",
                "reduce",
                "product",
                "solve",
                "signal",
            ]
        )
        if x.ndim == 0 and kind in ("shape", "reduce", "signal"):
            raise ValueError
        getattr(self, "do_" + kind)(i, x, axis)

    def do_elementwise(self, i, x, _):
        shape = [choice([n, n, 1]) for n in x.shape][integer(0, x.ndim) :]
        name = choice(["add", "subtract", "multiply", "maximum", "where", "sin", "negative"])
        if name in ("sin", "negative"):
            self.add(name, getattr(np, name)(x), [i])
        elif name == "where":
            test, j = self.new(shape, "bool"), self.like(choice([shape, []]))
            self.add(name, np.where(self.values[test], x, self.values[j]), [test, i, j])
        else:
            j = self.new(shape)
            self.add(name, getattr(np, name)(x, self.values[j]), [i, j])

    def do_shape(self, i, x, axis):
        k, j = integer(-2, 2), self.like(x.shape)
        factor = choice([n for n in range(1, 13) if x.size % n == 0])
        name, numbers, call = choice([
            ("transpose", rng.permutation(x.ndim).tolist(), lambda *order: x.transpose(order)),
            ("reshape", choice([[factor, -1], [-1, factor], [-1]]), x.reshape),
            ("flip", [axis], lambda a: np.flip(x, a)),
            ("roll", [k, axis], lambda k, a: np.roll(x, k, a)),
            ("tile", [integer(1, 2) for _ in range(integer(1, 2))], lambda *n: np.tile(x, n)),
            ("repeat", [2, axis], x.repeat),
            ("diag", [k], lambda k: np.diag(x, k)),
            ("tril", [k], lambda k: np.tril(x.reshape(x.shape[-2], -1) if x.ndim < 2 else x, k)),
            ("diff", [axis], lambda a: np.diff(x, axis=a)),
            ("windows", [integer(1, 3), axis], lambda n, a: np.lib.stride_tricks.sliding_window_view(x, n, a)),
            ("concatenate", [axis], lambda a: np.concatenate([x, self.values[j]], a)),
            ("stack", [axis], lambda a: np.stack([x, self.values[j]], a)),
            ("eye", [k], lambda k: x * np.eye(*x.shape[-2:], k, dtype=x.dtype) if x.ndim > 1 else x[None, 9, 9]),
        ])  # fmt: skip
        self.add(name, call(*numbers), [i, j], numbers)

    def do_index(self, i, x, _):
        items, key = self.index(x)
        self.add("index", x[key], [i], index=items)

    def do_update(self, i, x, _):
        (items, key), name, copy = (
            self.index(x),
            choice(["set", "set", "add_at"]),
            x.copy(),
        )
        j = self.new(choice([x[key].shape, []]), x.dtype.name)
        if name == "set":
            copy[key] = self.values[j]
        else:
            np.add.at(copy, key, self.values[j])
        self.add(name, copy, [i, j], index=items)

    def do_reduce(self, i, x, axis):
        name = choice(
            [
                "sum",
                "prod",
                "mean",
                "min",
                "max",
                "any",
                "all",
                "median",
                "var",
                "norm",
                "argmin",
                "argmax",
            ]
        )
        axes = [axis] if name.startswith("arg") else rng.permutation(x.ndim)[: integer(1, x.ndim)].tolist()
        function, keep = (
            np.linalg.norm if name == "norm" else getattr(np, name),
            integer(0, 1),
        )
        self.add(
            name,
            function(x, axis=axes[0] if len(axes) == 1 else tuple(axes), keepdims=bool(keep)),
            [i],
            [keep, *axes],
        )

    def do_product(self, i, x, _):
        name, n = (
            choice(["matmul", "matmul", "dot", "outer", "cross", "trace"]),
            choice([1, 3, 10]),
        )
        j = self.like(choice([[x.shape[-1]], [x.shape[-1], n], [2, x.shape[-1], n]]))
        if name == "cross" and (x.shape[-1], self.values[j].shape[-1]) != (3, 3):
            raise ValueError
        self.add(
            name,
            np.trace(x) if name == "trace" else getattr(np, name)(x, self.values[j]),
            [i, j],
        )

    def do_solve(self, i, x, _):
        n, name = (
            x.shape[-2 if x.ndim > 1 else 0],
            choice(["solve", "lower", "upper", "cholesky", "inv", "det"]),
        )
        a = fresh(choice([[n, n], [n, n], [2, n, n]]), self.dtype)
        a = (
            a @ a.conj().swapaxes(-1, -2) + n * np.eye(n, dtype=a.dtype)
            if name != "solve" and name != "det"
            else a
        )
        if x.dtype.kind not in "fc" or not 0 < n < 13 or np.linalg.cond(a).max() > 100:
            raise ValueError
        j = self.given(a)
        if name in ("lower", "upper"):
            self.add(
                name,
                np.linalg.solve((np.tril if name == "lower" else np.triu)(a), x),
                [j, i],
            )
        else:
            self.add(name, getattr(np.linalg, name)(*[a, x][: 1 + (name == "solve")]), [j, i])

    def do_signal(self, i, x, axis):
        name = choice(
            [
                "sort",
                "argsort",
                "cumsum",
                "cumprod",
                "convolve",
                "correlate",
                "interp",
                "interp2",
                "searchsorted",
                "polyval",
            ]
        )
        if name in ("sort", "argsort"):
            self.add(name, getattr(np, name)(x, axis, kind="stable"), [i], [axis])
        elif name.startswith("cum"):
            self.add(name, getattr(x, name)(axis), [i], [axis])
        elif name.startswith("co"):
            j, mode = self.new([choice([1, 2, 5, 8])]), integer(0, 2)
            self.add(
                name,
                getattr(np, name)(x, self.values[j], ["full", "same", "valid"][mode]),
                [i, j],
                [mode],
            )
        elif x.dtype != "float64":
            raise ValueError
        elif name == "polyval":
            j = self.new([choice([1, 4, 18])])
            self.add(name, np.polyval(self.values[j], x), [j, i])
        else:
            grids = [
                np.linspace(-1.5, 1.5, n) + choice([0, 1]) * rng.uniform(0, 2 / n, n)
                for n in (choice([2, 5, 17, 40]), 3)
            ]
            g, h = (self.given(grid, rng.random() < 0.5) for grid in grids)
            j, y = (
                self.new([len(grid) for grid in grids][: 1 + (name == "interp2")]),
                self.new(x.shape),
            )
            if name == "interp2":
                points = [
                    np.clip(v, grid[0], grid[-1]) for v, grid in zip([x, self.values[y]], grids, strict=True)
                ]
                value = interpolate.RegularGridInterpolator(grids, self.values[j])(tuple(points))
                self.add(name, value, [i, y, g, h, j])
            else:
                self.add(
                    name,
                    np.interp(x, grids[0], self.values[j])
                    if name == "interp"
                    else np.searchsorted(grids[0], x),
                    [i, g, j],
                )

    def grow(self):
        """Adds a step, unless NumPy refuses it or Roneo is documented to give another type."""
        sizes = len(self.values), len(self.inputs)
        x = self.values[-1]
        try:
            self.step(sizes[0] - 1)
            y, step = self.values[-1], self.steps[-1]
            kinds = {self.values[i].dtype.name for i in step["operands"]}
            widened = (
                y.dtype.kind in "fc" and kinds & {"bool", "uint8", "int32"} and step["name"] not in ("where",)
            )
            summed = "bool" in kinds and step["name"] in (
                "add",
                "multiply",
                "add_at",
                "eye",
                "cross",
            )
            mixed = (
                len({self.values[i].dtype for i in step["operands"]} - {np.dtype(bool)}) > 1
                and y.dtype.kind in "fc"
            )
            large = y.size > (150 if SMOOTH else 3000) or np.abs(y.astype(complex)).max(initial=0) > 1e3
            if widened or summed or mixed or large or (SMOOTH and (y.dtype != x.dtype or y.size == 0)):
                raise ValueError
        except (ValueError, IndexError, TypeError, Warning):
            del self.values[sizes[0] :], self.steps[sizes[0] :], self.inputs[sizes[1] :]
            return False
        return True


def program():
    p, wanted = Program(), integer(1, 4)
    for _ in range(40):
        wanted -= wanted > 0 and p.grow()
    result = p.values[-1]
    return {
        "given": p.inputs,
        "steps": p.steps,
        "result": encode(result),
        "str": str(result),
        "repr": repr(result),
    }


json.dump([program() for _ in range(request["count"])], sys.stdout)
