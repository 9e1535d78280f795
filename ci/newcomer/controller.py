"""Steps the controller of the README that is named, on the host and on an emulated Cortex-M4."""

import re
import sys
from pathlib import Path
from typing import Any

import numpy as np
import roneo as ro

readme = Path(sys.argv[1]).read_text("utf-8")
names: dict[str, Any] = {}
exec(re.findall(r"^```python\n(.*?)^```", readme, re.DOTALL | re.MULTILINE)[0], names)  # noqa: S102

host = ro.compile(names["control"], 0.0).instance()
program = ro.compile(names["control"], 0.0, target="cortex-m4f")
chip = program.instance(on="qemu")
errors = np.random.default_rng(0).normal(0, 0.2, 200).astype(np.float32)
on_host, on_chip = (np.array([each.step(error) for error in errors], np.float32) for each in (host, chip))
assert len(set(on_host)) > 100 and on_host.tobytes() == on_chip.tobytes()
program.save("controller.img")
