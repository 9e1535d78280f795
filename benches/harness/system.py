"""Processes, folders and the cache."""

import hashlib
import os
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

BENCHES = Path(__file__).resolve().parent.parent
ROOT = BENCHES.parent


class BenchError(Exception):
    """A benchmark cannot go on."""


def run(*words: str | Path, cwd: Path = ROOT) -> str:
    """Runs a command to its end, and gives what it printed."""
    done = subprocess.run(words, cwd=cwd, capture_output=True, text=True, check=False)
    if done.returncode:
        raise BenchError(f"{' '.join(map(str, words))} failed:\n{done.stderr[-4000:]}")
    return done.stdout


def cache_folder() -> Path:
    folder = Path(os.environ["RONEO_CACHE"]) / "bench"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def cached(key: object, suffix: str, make: Callable[[Path], object]) -> Path:
    """The file that `make` writes, made once for each key. The key's `repr` must cover every input."""
    path = cache_folder() / f"k{hashlib.sha256(repr(key).encode()).hexdigest()[:32]}{suffix}"
    if not path.exists():
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            make(Path(folder, path.name))
            Path(folder, path.name).replace(path)
    return path


def source_file(text: str, suffix: str) -> Path:
    return cached(text, suffix, lambda path: path.write_text(text))
