"""Wrote the files beside it, with Roneo 0.1.0. It is a record: do not run it with another release."""

import json
import pickle
import shutil
import tempfile
from pathlib import Path

import numpy as np
import roneo as ro
from numpy.typing import ArrayLike

HERE = Path(__file__).parent
TARGETS = ["aarch64", "cortex-m0", "cortex-m4f", "riscv32", "x86_64", "x86_64-v4"]
INPUTS = [(0.25 * k - 1, [0.5 * k, -1.5, 2.0 - k]) for k in range(6)]


def control(angle: ro.tensor, v: ro.tensor) -> dict[str, ArrayLike]:
    total, history = ro.state("total", 0.25), ro.state("history", np.zeros(3, np.float32))
    weights = ro.param("weights", np.array([1.0, -2.0, 0.5], np.float32))
    drive = ro.param("gain", 2.0) * np.sin(angle) + total
    total.next = drive
    history.next = 0.5 * history + weights * v
    return {"drive": drive, "filtered": history + np.exp(v)}


def compiled(target: str) -> ro.Program:
    return ro.compile(control, 0.0, np.zeros(3, np.float32), target=target)


def steps(instance: ro.Instance) -> list[dict[str, list[float]]]:
    rows = [{"angle": a, "v": v} | instance.step(a, np.array(v, np.float32)) for a, v in INPUTS]
    return [{name: np.ravel(x).tolist() for name, x in row.items()} for row in rows]


for target in TARGETS:
    compiled(target).save(HERE / "images" / f"{target}.img")
with tempfile.TemporaryDirectory() as folder:
    compiled("cortex-m4f").export(folder, "control")
    shutil.copy(Path(folder) / "control.json", HERE)

program = compiled("x86_64")
instance = program.instance()
fresh = steps(instance)
instance.params["gain"] = 3.0
(HERE / "program.pickle").write_bytes(pickle.dumps(program))
(HERE / "instance.pickle").write_bytes(pickle.dumps(instance))
(HERE / "results.json").write_text(json.dumps({"fresh": fresh, "tuned": steps(instance)}) + "\n")
