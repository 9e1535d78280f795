"""What an earlier release stored."""

import json
import pickle
from pathlib import Path

import numpy as np
import roneo as ro

FOLDER = Path(__file__).parents[2] / "tests/released/0.1.0"
RESULTS = json.loads((FOLDER / "results.json").read_text())


def unpickled(name):
    return pickle.loads((FOLDER / f"{name}.pickle").read_bytes())


def assert_gives(instance, rows):
    for row in rows:
        results = instance.step(row["angle"][0], np.array(row["v"], np.float32))
        assert ([results["drive"]], results["filtered"].tolist()) == (row["drive"], row["filtered"])


def test_a_pickled_program_and_an_image_give_the_recorded_results():
    for program in unpickled("program"), ro.load(FOLDER / "images/cortex-m4f.img"):
        with program.instance(on="qemu") as instance:
            assert_gives(instance, RESULTS["fresh"])


def test_a_pickled_instance_runs_on_and_keeps_only_its_tuned_parameter_in_a_swap():
    instance = unpickled("instance")
    assert_gives(instance, RESULTS["tuned"])
    instance.swap(
        ro.compile(lambda x: ro.param("gain", 5.0) * ro.param("weights", np.ones(3, "f4")) + x, 0.0)
    )
    assert instance.step(0.0).tolist() == [3, 3, 3]
