"""Copapy's way to compile and run: free values, and a `Target` that reads and writes them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from . import _native
from ._convert import Array, is_numpy, is_traced, shape
from ._instance import Instance
from ._native import Trace, located
from ._ports import OUTPUT, PARAM, from_bytes, to_bytes
from ._program import Program
from ._quaternion import quaternion
from ._tensor import tensor, vector

# Neither fast math nor code for size.
_EXACT_AND_QUICK = (False, False)


def _traced_in(tree: Any) -> Iterator[tensor]:
    if isinstance(tree, tensor) and not hasattr(tree, "_items"):
        yield from filter(is_traced, [tree])
    elif isinstance(tree, tensor | quaternion):
        yield from _traced_in(tree.values)
    elif isinstance(tree, Iterable) and not isinstance(tree, str) and getattr(tree, "shape", None) != ():
        for item in tree.values() if isinstance(tree, Mapping) else tree:
            yield from _traced_in(item)
    elif not is_numpy(tree) and not isinstance(tree, int | float | complex):
        raise TypeError(located(f"expected values or collections of them, not {type(tree).__name__}"))


class Target:
    """Compiles free values for a CPU, runs them, and reads and writes them.

    `arch` is "native", or a target's or a chip's name. `optimization` is "O3", the only level.
    """

    def __init__(self, arch: str = "native", optimization: str = "O3") -> None:
        if optimization != "O3":
            raise ValueError(located(f"the only level of optimization is 'O3', not {optimization!r}"))
        self.arch = _native.resolve_target(arch)
        self._program: Program | None = None
        self._instance: Instance | None = None
        self._outputs: dict[int | None, tensor] = {}
        # For each element of an array among the outputs: that output, and the element's position in it.
        self._elements: dict[int | None, tuple[int | None, int]] | None = None
        # A program for each other value that has been read.
        self._probes: dict[int | None, Program] = {}
        # What the inputs that have been written since the last run held during it.
        self._overwritten: dict[str, bytes] = {}
        self._has_run = False
        # The outputs that have been read since the last run.
        self._results: dict[int | None, list[Array]] = {}

    def compile(self, *values: Any) -> None:
        """Compiles these values, arrays, and collections of them. Inputs start with their initial numbers."""
        outputs = {x._node: x for x in _traced_in(values)}
        if not outputs:
            raise ValueError(located("nothing to compile: all of these are constants"))
        trace = next(iter(outputs.values()))._trace
        if trace is None or not trace.is_ambient:
            raise RuntimeError(located("a Target compiles free values; return these from their function"))
        names = [f"r{node}" for node in outputs]
        self._program = Program(
            trace.compile(names, list(outputs.values()), self.arch, _EXACT_AND_QUICK, b""),
            (...,) * len(names),
        )
        self._instance, self._outputs, self._elements, self._has_run = None, outputs, None, False
        self._probes = {}

    @property
    def program(self) -> Program:
        """What was compiled, to save or export. The free inputs are its parameters."""
        if self._program is None:
            raise RuntimeError(located("nothing has been compiled yet: call `compile` first"))
        return self._program

    def _running(self) -> Instance:
        self._instance = self._instance or self.program.instance()
        return self._instance

    def run(self) -> None:
        """Runs once, on the numbers that the inputs hold."""
        instance = self._running()
        self.program._wait(instance._advance)
        self._has_run, self._results, self._overwritten = True, {}, {}

    def read_value(self, variables: Any) -> Any:
        """The numbers that values had in the last run, or that inputs hold, arranged as they were given."""
        if isinstance(variables, quaternion):
            return quaternion(self.read_value(variables._as_array()))
        if isinstance(variables, tensor):
            if not is_traced(variables):
                return variables
            numbers = self._numbers(variables)
            return variables._like(numbers) if variables.shape else numbers[0]
        if isinstance(variables, Mapping):
            return {key: self.read_value(item) for key, item in variables.items()}
        if isinstance(variables, Iterable) and not isinstance(variables, str):
            return [self.read_value(item) for item in variables]
        return variables

    def _check(self, x: tensor) -> None:
        self._running()
        own: Trace | None = next(iter(self._outputs.values()))._trace
        if own is None or x._trace is None or not own.same_as(x._trace):
            raise ValueError(located("the value belongs to another program"))

    def _output(self, node: int | None) -> list[Array]:
        if not self._has_run:
            raise RuntimeError(located("the program has not run yet: call `run` first"))
        if node not in self._results:
            instance = self._running() if node in self._outputs else self._probed(self._probes[node])
            port = instance.program._port(OUTPUT, f"r{node}")
            found = from_bytes(port, instance._read(OUTPUT, port.name))
            self._results[node] = found.ravel().tolist() if port.shape else [found]
        return self._results[node]

    def _probed(self, probe: Program) -> Instance:
        """An instance that has run on the inputs of the last run."""
        instance, main = probe.instance(), self._running()
        for name in instance.params.keys() & main.params.keys():
            instance._write(PARAM, name, self._overwritten.get(name) or main._read(PARAM, name))
        probe._wait(instance._advance)
        return instance

    def _intermediate(self, x: tensor) -> list[Array]:
        """A value that was not passed to `compile`. The program keeps none, so another computes it again."""
        if x._node not in self._probes and x._trace is not None:
            self._probes[x._node] = Program(
                x._trace.compile([f"r{x._node}"], [x], self.arch, _EXACT_AND_QUICK, b""), (...,)
            )
        return self._output(x._node)

    def _numbers(self, x: Array) -> list[Array]:
        if not is_traced(x):
            return list(x.values) if isinstance(x, tensor) else [x]
        self._check(x)
        if x._source in self._running().params and not x.shape:
            return [self._running().params[x._source]]
        if x._node in self._outputs:
            return self._output(x._node)
        if x.shape and not hasattr(x, "_items") and x._source is None and x._numbers() is None:
            return self._intermediate(x)
        if x.shape:
            return [number for element in x.values for number in self._numbers(element)]
        if (known := x._numbers()) is not None:
            return list(known)
        if self._elements is None:
            arrays = [(node, array) for node, array in self._outputs.items() if array.shape]
            self._elements = {
                element._node: (node, position)
                for node, array in arrays
                for position, element in enumerate(array.values)
                if is_traced(element)
            }
        if x._node not in self._elements:
            return self._intermediate(x)
        node, position = self._elements[x._node]
        return [self._output(node)[position]]

    def write_value(self, variables: Any, data: Any) -> None:
        """Gives inputs new numbers, which they keep: a value and a number, or two collections of one shape."""
        instance = self._running()
        writes = list(self._writes(variables, data))
        encoded = [(name, to_bytes(self.program._port(PARAM, name), number)) for name, number in writes]
        for name, contents in encoded:
            if name not in self._overwritten:
                self._overwritten[name] = instance._read(PARAM, name)
            instance._write(PARAM, name, contents)

    def _writes(self, variables: Any, data: Any) -> Iterator[tuple[str, Array]]:
        if is_traced(variables) and variables._source is not None:
            self._check(variables)
            if variables._source not in self.program._by_name[PARAM]:
                raise ValueError(located("no compiled value uses this input"))
            yield variables._source, data
            return
        if not isinstance(variables, Iterable) or getattr(variables, "shape", None) == ():
            raise ValueError(located("only an input, made by `value(...)`, can be written"))
        if not isinstance(data, Iterable) or getattr(data, "shape", None) == ():
            raise TypeError(located("several inputs need as many numbers, not one"))
        if isinstance(variables, tensor) and not isinstance(variables, vector):
            if shape(data) not in (variables.shape, (variables.size,)):
                raise ValueError(located(f"data of shape {shape(data)} do not fit shape {variables.shape}"))
            variables, data = variables.values, tensor(data).values
        places, numbers = list(variables), list(data)
        if len(places) != len(numbers):
            raise ValueError(located(f"{len(places)} inputs cannot take {len(numbers)} numbers"))
        for place, number in zip(places, numbers, strict=True):
            yield from self._writes(place, number)

    def read_value_remote(self, variable: Array) -> None:
        """Prints the bytes of a value, in hexadecimal."""
        data = tensor(self._numbers(variable)).astype(variable._dtype)._bytes()
        print(data[1].hex(" "))

    def __copy__(self) -> Target:
        import copy

        twin = Target(self.arch)
        vars(twin).update(vars(self), _instance=copy.copy(self._instance))
        twin._results, twin._overwritten = dict(self._results), dict(self._overwritten)
        if self._instance is not None:
            for port in self.program.outputs:
                twin._running()._write(OUTPUT, port.name, self._instance._read(OUTPUT, port.name))
        return twin

    def __deepcopy__(self, memo: object) -> Target:
        return self.__copy__()

    def __repr__(self) -> str:
        return f"<Target {self.arch}, {len(self._outputs)} values compiled>"
