"""Peers whose C comes in a Python source distribution."""

import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

from ..system import cached, run

VERSIONS = {"cmsisdsp": "1.10.3", "daqp": "0.12.1", "tinympc": "0.0.8"}


def folder(name: str) -> Path:
    """The unpacked distribution, in the cache."""

    def fetch(path: Path) -> None:
        with TemporaryDirectory() as downloads:
            options = "--no-deps", "--no-binary", name, "--dest", downloads
            run(sys.executable, "-m", "pip", "download", *options, f"{name}=={VERSIONS[name]}")
            with tarfile.open(next(Path(downloads).iterdir())) as archive:
                archive.extractall(path)

    return cached((name, VERSIONS[name]), "", fetch) / f"{name}-{VERSIONS[name]}"
