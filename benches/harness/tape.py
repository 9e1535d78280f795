"""A scalar kernel as a list of ops. Every peer's form of the kernel is made from it."""

import runpy
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from .system import source_file

Value = TypeVar("Value")

_OPERATORS = {
    "add": "{} + {}",
    "subtract": "{} - {}",
    "multiply": "{} * {}",
    "divide": "{} / {}",
    "negative": "-{}",
    "less": "{} < {}",
}
_C = _OPERATORS | {
    "absolute": "fabsf({})",
    # One instruction on x86. Roneo's also pass NaN on and order zeros, which costs more.
    "minimum": "{0} < {1} ? {0} : {1}",
    "maximum": "{0} > {1} ? {0} : {1}",
    "where": "{} ? {} : {}",
}


@dataclass(frozen=True)
class Tape:
    inputs: int
    steps: list[tuple[str, Any]]
    """Each is `("input", position)`, `("constant", value)`, or a NumPy name and the steps that it takes."""
    outputs: list[int]

    @staticmethod
    def parse(answer: dict[str, Any]) -> "Tape":
        steps = [
            (detail[0], detail[1]) if kind == "Apply" else (kind.lower(), detail)
            for step in answer["steps"]
            for kind, detail in step.items()
        ]
        return Tape(answer["inputs"], steps, answer["outputs"])

    @property
    def ops(self) -> int:
        return sum(op not in ("input", "constant") for op, _ in self.steps)

    def replay(
        self, load: Callable[[int], Value], constant: Callable[[float], Value], apply: Callable[..., Value]
    ) -> list[Value]:
        """The outputs, where `apply(op, *operands)` computes each op."""
        values: list[Value] = []
        for op, detail in self.steps:
            if op in ("input", "constant"):
                values.append(load(detail) if op == "input" else constant(detail))
            else:
                values.append(apply(op, *(values[step] for step in detail)))
        return [values[step] for step in self.outputs]

    def _assignments(
        self, load: Callable[[int], str], constant: str, spell: Callable[[str, int], str]
    ) -> tuple[list[tuple[str, str]], list[str]]:
        """Each op's variable and expression, and the outputs."""
        lines: list[tuple[str, str]] = []

        def apply(op: str, *operands: str) -> str:
            lines.append((f"v{len(lines)}", spell(op, len(operands)).format(*operands)))
            return lines[-1][0]

        return lines, self.replay(load, constant.format, apply)

    def c_statements(self, load: Callable[[int], str]) -> tuple[str, list[str]]:
        """C that computes the outputs, and their names."""
        lines, outputs = self._assignments(load, "({!r}f)", lambda op, _: _C.get(op, op + "f({})"))
        return "".join(f"    const __auto_type {name} = {value};\n" for name, value in lines), outputs

    def c(self) -> str:
        """Straight-line C that defines `step(x, y)`."""
        body, outputs = self.c_statements("x[{}]".format)
        stores = "".join(f"    y[{position}] = {name};\n" for position, name in enumerate(outputs))
        return (
            f"#include <math.h>\nvoid step(const float *restrict x, float *restrict y) {{\n{body}{stores}}}\n"
        )

    def python_statements(
        self, load: str, constant: str, spellings: dict[str, str]
    ) -> tuple[list[str], list[str]]:
        """Python that computes the outputs, and their names. Functions come from the namespace `m`."""
        known = _OPERATORS | spellings
        lines, outputs = self._assignments(
            load.format, constant, lambda op, arity: known.get(op, f"m.{op}({', '.join(['{}'] * arity)})")
        )
        return [f"{name} = {value}" for name, value in lines], outputs

    def python(self) -> str:
        """Python that defines `kernel(m, x)`, from a math namespace and a list to a list."""
        lines, outputs = self.python_statements("x[{}]", "({!r})", {"absolute": "abs({})"})
        return "\n    ".join(["def kernel(m, x):", *lines, f"return [{', '.join(outputs)}]\n"])

    def function(self) -> Callable[[Any, Any], list[Any]]:
        """That function, from a file as a user's is."""
        scope: dict[str, Callable[[Any, Any], list[Any]]] = runpy.run_path(
            str(source_file(self.python(), ".py"))
        )
        return scope["kernel"]

    def lines(self) -> Iterator[str]:
        """An op a line, as the Cranelift library reads it."""
        for op, detail in self.steps:
            yield " ".join(map(str, [op, *detail] if isinstance(detail, list) else [op, detail]))
        for position, step in enumerate(self.outputs):
            yield f"output {position} {step}"
