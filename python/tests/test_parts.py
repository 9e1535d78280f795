"""A part's name serves wherever a target's does."""

import pytest
import roneo as ro


def test_a_part_selects_its_target():
    program = ro.compile(lambda x: x + 1, 0.0, target="RP2350")
    assert program.target == "cortex-m33"
    assert program.recompile(target="esp32-c3").instance(on="qemu").step(1.0) == 2.0
    assert ro.Target("nrf52840").arch == "cortex-m4f"


def test_a_family_whose_fpu_varies_asks_which():
    with pytest.raises(ValueError, match="say which: `cortex-m7` for stm32f76, stm32f77; `cortex-m7-sp` for"):
        ro.compile(lambda x: x + 1, 0.0, target="stm32f7")
