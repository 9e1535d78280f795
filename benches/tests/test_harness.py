"""The harness refuses wrong results, and never flatters Roneo. These tests need none of the peers."""

import numpy as np
import pytest
from harness.firmware.model import Model
from harness.race import Contestant, race
from harness.system import BenchError
from harness.table import Ratio, speedup


def taking(name, seconds, result=(1.0, 2.0), items=1):
    return Contestant(name, lambda calls: calls * seconds, lambda: result, items)


def test_the_fastest_settings_of_each_name_count_per_item():
    field = [taking("a", 3e-6), taking("a", 2e-6), taking("a", 4e-6), taking("b", 1e-3, items=100)]
    assert race(field, [1, 2]) == pytest.approx({"a": 2e-6, "b": 1e-5})


@pytest.mark.parametrize("wrong", [(1.0, 2.001), (1.0, np.nan), (np.inf, 2.0), (1.0,)])
def test_a_wrong_result_stops_the_race(wrong):
    with pytest.raises(BenchError, match="^cheat "):
        race([taking("honest", 1e-6), taking("cheat", 1e-6, wrong)], [1, 2])


def test_a_speedup_is_over_the_best_peer_in_its_own_precision():
    ratio = speedup("", "", ["a", "b (f64)"], 2)
    rows = {
        "first": {"Roneo": 1, "Roneo (f64)": 4, "a": 3, "b (f64)": 2},
        "second": {"Roneo": 1, "Roneo (f64)": 1, "a": 18, "b (f64)": 20},
    }
    assert ratio.worst(rows) == ("first", 0.5)
    assert ratio.mean(rows) == pytest.approx(3)
    assert ratio.is_met(rows)
    assert not Ratio("", "", ratio.pairs, 2, each=True).is_met(rows)


def test_ratios_are_rounded_against_roneo():
    assert Ratio("", "", [], at_least=2).text(1.9999) == "1.99"
    assert Ratio("", "", [], at_most=1.15).text(1.1501) == "1.16"


@pytest.mark.parametrize(
    ("code", "cycles"),
    [
        ("vldr s0, [r0]; vldr s1, [r0, #4]; vldr d1, [r1]; movs r0, #1; ldr r1, [r2]", [2, 1, 2, 1, 2]),
        ("vmul.f32 s0, s1, s2; vadd.f32 s3, s0, s3; vadd.f32 s3, s1, s2; vstr s3, [r0]", [1, 2, 1, 3]),
        ("vdiv.f32 s0, s1, s2; vfma.f32 s0, s1, s2; str r0, [r1]; vmov r0, r1, d0", [14, 4, 1, 2]),
        ("push {r4, r5, lr}; vpush {d8, d9}; vldmia r0!, {s0}; ldr r0, [r1]", [4, 5, 2, 2]),
    ],
)
def test_the_cycle_model_follows_the_cortex_m4s_timing_tables(code, cycles):
    block = [tuple(line.split(" ", 1)) for line in code.split("; ")]
    assert list(Model.of("cortex-m4f").cycles(block)) == cycles
