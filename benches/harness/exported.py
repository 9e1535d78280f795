"""A program that is written in Python, timed as its export, with no Python in the loop."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .peers import c
from .race import Contestant
from .system import cached


def files(program: Any) -> tuple[Path, str, dict[str, Any]]:
    """The object, the header's text and the manifest of a program, exported under the name `program`."""
    with TemporaryDirectory() as folder:
        program.export(folder, "program")
        code, header, manifest = (
            Path(folder, f"program.{suffix}").read_bytes() for suffix in ("o", "h", "json")
        )
    return cached(code, ".o", lambda path: path.write_bytes(code)), header.decode(), json.loads(manifest)


def contestant(program: Any, inputs: Sequence[Any], judged: Callable[..., ArrayLike]) -> Contestant:
    """One step of a program without state. `judged` takes its outputs, and gives what is compared."""
    code, _, manifest = files(program)
    (frame,) = c.aligned(np.zeros(program.report.frame_bytes // 4 + 1, np.float32))

    def port(entry: dict[str, Any]) -> Any:
        return (
            frame.view(np.uint8)[entry["offset"] :][: entry["bytes"]]
            .view(entry["dtype"])
            .reshape(entry["shape"])
        )

    for entry, value in zip(manifest["inputs"], inputs, strict=True):
        port(entry)[...] = value
    step = c.load(code)[manifest["entry_points"]["step"]]
    return c.native("Roneo", step, [frame.ctypes.data], lambda: judged(*map(port, manifest["outputs"])))
