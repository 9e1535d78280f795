"""A program as a user writes it, with the data that it shares with its C."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

import numpy as np
import roneo as ro

from ..peers import c

Array = Any
Arrays = dict[str, Array]
C_TYPES = {"float32": "float", "float64": "double", "int8": "int8_t", "int16": "int16_t", "int32": "int32_t"}


def noise(seed: str, *shape: int, scale: float = 1.0) -> Array:
    return (np.random.default_rng(zlib.crc32(seed.encode())).uniform(-scale, scale, shape)).astype(np.float32)


def floats(values: Any) -> Array:
    return np.asarray(values, np.float32)


def covariance(seed: str, side: int) -> Array:
    root = noise(seed, side, side, scale=0.3)
    return floats(root @ root.T + np.eye(side))


def initialiser(values: Array) -> str:
    if values.ndim:
        return "{" + ", ".join(map(initialiser, values)) + "}"
    return float(values).hex() + "f" * (values.itemsize == 4) if values.dtype.kind == "f" else str(values)


def declaration(name: str, values: Array) -> str:
    axes = "".join(f"[{length}]" for length in values.shape)
    return f"{C_TYPES[values.dtype.name]} {name}{axes} = {initialiser(values)};\n"


@dataclass(frozen=True)
class Program:
    """`function` takes all the named values as one namespace, and gives the array that the C writes to `out`."""

    function: Callable[[Any], Array]
    inputs: Arrays
    constants: Arrays = field(default_factory=dict)
    params: Arrays = field(default_factory=dict)
    states: Arrays = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.function.__name__

    def compile(self, target: str, **options: Any) -> Any:
        def step(*inputs: Array) -> Array:
            params = {name: ro.param(name, value) for name, value in self.params.items()}
            states = {name: ro.state(name, value) for name, value in self.states.items()}
            given = dict(zip(self.inputs, inputs, strict=True))
            return {"out": self.function(SimpleNamespace(**given, **self.constants, **params, **states))}

        return ro.compile(step, *self.inputs.values(), target=target, **options)

    def c(self, body: str | None = None) -> str:
        """C that defines `step`. Its compiler sees the constants, and must read all else from memory."""
        changing = {**self.inputs, **self.params, **self.states}
        return "".join(
            [
                "#include <math.h>\n#include <stdint.h>\n#include <string.h>\n",
                *(declaration(name, value) for name, value in changing.items()),
                *(f"static const {declaration(name, value)}" for name, value in self.constants.items()),
                c.source("firmware/common.h"),
                body or c.source(f"firmware/{self.name}.c"),
            ]
        )


def program(into: dict[str, Program], **data: Arrays) -> Callable[[Callable[[Any], Array]], Program]:
    """Lists a function as a program."""

    def listed(function: Callable[[Any], Array]) -> Program:
        return into.setdefault(function.__name__, Program(function, **data))

    return listed
