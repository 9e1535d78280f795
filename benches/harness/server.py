"""Roneo's side: a release build of the benches crate, which times itself on request."""

import json
import os
import subprocess
import weakref
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from .race import Contestant, Floats
from .system import ROOT, BenchError
from .tape import Tape

# The JSON form of the crate's `Subject`, such as {"Scalar": "fft_64"}.
Subject = dict[str, Any]


@dataclass(frozen=True)
class Kernel:
    """A scalar kernel, with sample inputs and plain Rust's results for them."""

    name: str
    tape: Tape
    x: Floats
    y: Floats

    @property
    def subject(self) -> Subject:
        return {"Scalar": self.name}


# Cargo's profile for the crate. Set it before the first request.
profile = "release"


@cache
def _process() -> "subprocess.Popen[str]":
    command = [os.environ["CARGO"], "run", "--profile", profile, "--quiet", "--package", "roneo-benches"]
    return subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


# A job may be collected in the middle of another request, so it is only dropped before the next.
_collected: list[int] = []


def _exchange(request: object) -> Any:
    process = _process()
    assert process.stdin and process.stdout
    print(json.dumps(request, default=str), file=process.stdin, flush=True)
    if not (answer := process.stdout.readline()):
        raise BenchError(f"Roneo's side stopped at {request}")
    return json.loads(answer)


def ask(request: object) -> Any:
    while _collected:
        _exchange({"Drop": _collected.pop()})
    return _exchange(request)


@cache
def catalogue() -> dict[str, Any]:
    return dict(ask("Catalogue"))


def tape(subject: Subject) -> Tape:
    return Tape.parse(ask({"Tape": subject}))


@cache
def kernel(name: str) -> Kernel:
    x, y = (np.array(values, np.float32) for values in ask({"Sample": name}))
    return Kernel(name, tape({"Scalar": name}), x, y)


def contestant(name: str, subject: Subject, x: Floats, task: object = "Step", items: int = 1) -> Contestant:
    """Roneo doing one of the crate's `Task`s, on the inputs `x`."""
    dtype = x.dtype
    with TemporaryDirectory() as folder:
        x.tofile(Path(folder, "x"))
        job = ask({"Prepare": [subject, task, Path(folder, "x")]})

    def outputs() -> Floats:
        with TemporaryDirectory() as folder:
            ask({"Outputs": [job, Path(folder, "y")]})
            return np.fromfile(Path(folder, "y"), dtype)

    result = Contestant(name, lambda calls: float(ask({"Time": [job, calls]})), outputs, items)
    weakref.finalize(outputs, _collected.append, job)
    return result


def export(subject: Subject, target: str, folder: Path) -> dict[str, int]:
    """Writes `program.o` and `program.h`, and gives their sizes."""
    return dict(ask({"Export": [subject, target, folder]}))
