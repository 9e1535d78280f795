"""Copapy."""

import pickle
import timeit
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace

import copapy
import numpy as np
from copapy import _binwrite, _compiler
from coparun_module import coparun, create_target, read_data_mem

from ..race import Contestant, Floats
from ..system import cached
from ..tape import Tape

# `Target.run` costs microseconds of Python, so the runner gets many run commands in one call.
RUNS = 256
MATH = SimpleNamespace(
    sin=copapy.sin, cos=copapy.cos, sqrt=copapy.sqrt, minimum=copapy.min, maximum=copapy.max
)


def _commands(*commands: int) -> bytes:
    writer = _binwrite.data_writer("little")
    for command in (*commands, _binwrite.Command.END_COM):
        writer.write_com(command)
    return bytes(writer.get_data())


def steps(tape: Tape, x: Floats) -> Contestant:
    def compile_program(path: Path) -> None:
        """What `Target.compile` does, but kept, because it takes seconds."""
        outputs = tape.function()(MATH, [copapy.value(float(value)) for value in x])
        writer, places = _compiler.compile_to_dag(map(_compiler.Store, outputs), copapy.Target().sdb)
        path.write_bytes(pickle.dumps((writer.get_data(), [places[value.net][0] for value in outputs])))

    program, addresses = pickle.loads(
        cached((version("copapy"), tape, x.tobytes()), ".copapy", compile_program).read_bytes()
    )
    context, runs = create_target(), _commands(*[_binwrite.Command.RUN_PROG] * RUNS)
    coparun(context, program + _commands())

    def outputs() -> Floats:
        coparun(context, runs)
        return np.frombuffer(
            b"".join(read_data_mem(context, address, 4) for address in addresses), np.float32
        )

    return Contestant("Copapy", timeit.Timer(lambda: coparun(context, runs)).timeit, outputs, RUNS)


def traces(tape: Tape, x: Floats) -> Contestant:
    function, inputs = tape.function(), [copapy.value(float(value)) for value in x]
    return Contestant("Copapy", timeit.Timer(lambda: function(MATH, inputs)).timeit, steps(tape, x).outputs)
