"""A new user's first program."""

import tempfile
from pathlib import Path

import numpy as np
import roneo as ro

assert ro.jit(lambda x: np.sqrt(x) + 1)(16.0) == 5.0
with tempfile.TemporaryDirectory() as folder:
    for target in ro.targets():
        ro.compile(np.sin, 0.0, target=target).export(Path(folder) / target, "sine")
        assert (Path(folder) / target / "sine.o").stat().st_size > 0
