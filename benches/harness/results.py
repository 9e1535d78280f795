"""The latest figures of each section, kept so that the page can be rewritten after any one is run."""

import json
import os
import platform
import re
from dataclasses import asdict, dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path

from . import server
from .peers import cranelift
from .system import BENCHES, BenchError, run
from .table import Rows

FORMAT = 1
PACKAGES = ["Copapy", "CasADi", "symjit", "Numba", "NumPy", "SciPy", "OSQP"]


@dataclass(frozen=True)
class Result:
    machine: str
    load: float
    """The machine's load average just before the run."""
    tables: dict[str, Rows]
    """By title."""


def _find(pattern: str, path: str | Path) -> list[str]:
    return re.findall(pattern, Path(path).read_text(), re.MULTILINE)


@cache
def machine() -> str:
    """The hardware, and every peer's version."""
    model, family, flags = (
        _find(rf"^{key}\s*: (.*)", "/proc/cpuinfo")[:1] for key in ("model name", "cpu family", "flags")
    )
    traits = [*(f"family {number}" for number in family), *("AVX-512" for line in flags if "avx512f" in line)]
    cpu = ", ".join([*model, *traits]) or platform.machine()
    eigen = _find(r"^#define EIGEN_\w+_VERSION (\d+)", "/usr/include/eigen3/Eigen/src/Core/util/Macros.h")
    versions = {
        "gcc": run("gcc", "-dumpfullversion").strip(),
        "clang": run("clang-19", "-dumpversion").strip(),
        "glibc": platform.libc_ver()[1],
        "Eigen": ".".join(eigen[:3]),
        "Cranelift": _find(r'^cranelift-jit = "=(.*)"', cranelift.PACKAGE / "Cargo.toml")[0],
        "Python": platform.python_version(),
    } | {name: version(name) for name in PACKAGES}
    peers = ", ".join(f"{name} {number}" for name, number in versions.items())
    return f"{os.cpu_count()} cores of {cpu}; Roneo's target `{server.catalogue()['target']}`; {peers}"


def _path(section: str) -> Path:
    return BENCHES / "results" / f"{section}.json"


def save(section: str, result: Result) -> None:
    _path(section).write_text(
        json.dumps({"format": FORMAT} | asdict(result), indent=1, ensure_ascii=False) + "\n"
    )


def load(section: str) -> Result | None:
    if not _path(section).exists():
        return None
    fields = json.loads(_path(section).read_text())
    if fields.pop("format") != FORMAT:
        raise BenchError(f"{_path(section)} has another format: run that section again")
    return Result(**fields)
