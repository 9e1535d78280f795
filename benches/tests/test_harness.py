"""The harness refuses wrong results, and never flatters Roneo. These tests need none of the peers."""

import numpy as np
import pytest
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
