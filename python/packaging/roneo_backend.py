"""The build backend: maturin's, with the archives of all targets and the crates' licences in each wheel."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import maturin
from maturin import *

PACKAGE = Path("python/roneo")
MANIFEST = ["--manifest-path", "python/Cargo.toml"]
NOTICE_NAMES = ("LICENSE", "LICENCE", "COPYING", "NOTICE", "UNLICENSE")


def _crate_notices() -> str:
    """The licence files of each crate that the native module is built from."""
    host = subprocess.check_output(["rustc", "--print", "host-tuple"], text=True).strip()
    command = ["cargo", "metadata", "--format-version=1", "--filter-platform", host, *MANIFEST]
    metadata = json.loads(subprocess.check_output(command))
    nodes = {node["id"]: node for node in metadata["resolve"]["nodes"]}
    used, waiting = set(), [metadata["resolve"]["root"]]
    while waiting:
        used.add(crate := waiting.pop())
        linked = [dep for dep in nodes[crate]["deps"] if any(not use["kind"] for use in dep["dep_kinds"])]
        waiting += [dep["pkg"] for dep in linked if dep["pkg"] not in used]

    holders: dict[str, list[str]] = {}
    for crate in metadata["packages"]:
        if crate["id"] in used and crate["source"]:
            folder = Path(crate["manifest_path"]).parent
            files = sorted([*folder.glob("*"), *folder.glob("*/*")])
            files = [file for file in files if file.name.upper().startswith(NOTICE_NAMES) and file.is_file()]
            for text in [file.read_text("utf-8", "replace") for file in files] or [crate["license"]]:
                holders.setdefault(text, []).append(f"{crate['name']} {crate['version']}")
    return "".join(f"==== {', '.join(crates)} ====\n\n{text}\n\n" for text, crates in holders.items())


def _profile(arguments: list[str]) -> str:
    profile = arguments[arguments.index("--profile") + 1] if "--profile" in arguments else "release"
    return next((word.partition("=")[2] for word in arguments if word.startswith("--profile=")), profile)


@contextmanager
def _shipped(profile: str) -> Iterator[None]:
    """Holds the archives and the rest in the package while it is packed. They would go stale if they stayed."""
    notices = PACKAGE / "CRATE-NOTICES.txt"
    # The toolchain is fetched through a Python on the path, and this one's environment may not be activated.
    path = os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
    try:
        command = ["cargo", "run", "--profile", profile, *MANIFEST, "--example=ship", str(PACKAGE)]
        subprocess.run(command, check=True, env={**os.environ, "PATH": path})
        notices.write_text(_crate_notices(), "utf-8")
        yield
    finally:
        for folder in "stencils", "device":
            shutil.rmtree(PACKAGE / folder, ignore_errors=True)
        notices.unlink(missing_ok=True)


def build_wheel(
    wheel_directory: str,
    config_settings: Mapping[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    arguments = maturin.get_maturin_pep517_args(config_settings)
    if not any(word.startswith(("--compatibility", "--manylinux")) for word in arguments):
        # With no value, this means the oldest manylinux or musllinux that the module suits.
        arguments = ["--compatibility", *arguments]
    settings = {**(config_settings or {}), "maturin.build-args": arguments}
    with _shipped(_profile(arguments)):
        return str(maturin.build_wheel(wheel_directory, settings, metadata_directory))
