"""A running copy of a program."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, MutableMapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from . import _native, _running, _structure
from ._convert import Array
from ._ports import PARAM, STATE, bind, from_bytes, to_bytes

if TYPE_CHECKING:
    from ._program import Program


class Values(MutableMapping[str, Array]):
    """An instance's parameters or state, by name. Reading gives a number or a read-only copy of an array."""

    def __init__(self, instance: Instance, role: int) -> None:
        self._instance, self._role = instance, role

    def __getitem__(self, name: str) -> Array:
        port = self._instance.program._port(self._role, name)
        return from_bytes(port, self._instance._read(self._role, name))

    def __setitem__(self, name: str, value: Array) -> None:
        port = self._instance.program._port(self._role, name)
        self._instance._write(self._role, name, to_bytes(port, value))

    def __delitem__(self, name: str) -> None:
        raise TypeError("a program's parameters and states cannot be removed")

    def __contains__(self, name: object) -> bool:
        return name in self._instance.program._by_name[self._role]

    def __iter__(self) -> Iterator[str]:
        return iter(self._instance.program._by_name[self._role])

    def __len__(self) -> int:
        return len(self._instance.program._by_name[self._role])

    def __repr__(self) -> str:
        return repr(dict(self))


class Instance(_native.Instance):
    """A program's parameters and state, in this process or on a device. Threads take turns with it.

    As a context manager, it is closed at the end.
    """

    _program: Program
    _on: Any

    def __new__(
        cls,
        program: Program,
        on: str | Sequence[str | os.PathLike[str]] | None = None,
        timeout: float | None = None,
    ) -> Self:
        if on is None:
            instance = super().__new__(cls, program, None)
        else:
            place = on if isinstance(on, str) else [os.fspath(word) for word in on]
            instance = _running.interruptibly(partial(super().__new__, cls, program, place))
        instance._program, instance._on = program, on
        if timeout is not None:
            instance._set_timeout(timeout)
        return instance

    if TYPE_CHECKING:

        def step(self, /, *inputs: Array, **named: Array) -> Any: ...

    def _declined(self, inputs: Sequence[Array], named: Mapping[str, Array]) -> Any:
        return self.program._wait(partial(self._run, self.program._converted(inputs, named)))

    @property
    def program(self) -> Program:
        """The program that it runs."""
        return self._program

    @property
    def params(self) -> Values:
        """The parameters, to read and to tune by name."""
        return Values(self, PARAM)

    @property
    def state(self) -> Values:
        """The state, to read and to set by name."""
        return Values(self, STATE)

    def simulate(self, /, *inputs: Array, steps: int | None = None, **named: Array) -> Any:
        """Runs on through time, which is the first axis of each input and result.

        An input with no such axis is held constant. `steps` gives the length if no input does.
        """
        program = self.program
        arrays = _running.columns(program.inputs, bind(program.inputs, inputs, named))
        steps = _running.count_rows(program.inputs, arrays, steps, "steps")
        results = _running.allocate(program.outputs, steps)
        for piece in _running.pieces(steps, program._code.work if self._on is None else None):
            columns = _running.cut(program.inputs, arrays, piece), [result[piece] for result in results]
            self.program._wait(partial(self._simulate, piece.stop - piece.start, *columns))
        return _structure.fill(program._template, results)

    def swap(self, program: Program, reset: Iterable[str] | bool = ()) -> None:
        """Changes to another program between two steps. State and tuned parameters carry over by name.

        One whose type or shape changed raises `ValueError` and leaves the old program running, unless it is
        named in `reset`. `reset=True` names all that changed.
        """
        if isinstance(reset, bool):
            old = {port.name: port for port in self.program.params + self.program.states}
            changed = [
                port.name for port in program.params + program.states if old.get(port.name, port) != port
            ]
            reset = changed if reset else ()
        self._swap(program, [reset] if isinstance(reset, str) else list(reset))
        self._program = program

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        if self._on is not None:
            raise TypeError("an instance on a device cannot be copied or pickled; take a `snapshot`")
        return Instance, (self.program,), (dict(self.params), dict(self.state))

    def __setstate__(self, values: tuple[dict[str, Array], dict[str, Array]]) -> None:
        self.params.update(values[0])
        self.state.update(values[1])

    def __repr__(self) -> str:
        return f"<Instance of {self.program!r}{'' if self._on is None else f' on {self._on!r}'}>"


_native.add_step(Instance)


def save_runner(target: str, path: str | os.PathLike[str]) -> None:
    """Writes a target's `roneo-runner`, to copy to a Linux device. A Cortex-M's is firmware for QEMU's board."""
    runner = _native.runner(target)
    with open(path, "wb") as file:
        file.write(runner)
    os.chmod(path, 0o755)
