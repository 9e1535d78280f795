"""Which parameters a swap keeps."""

import copy
import pickle

import numpy as np
import pytest
import roneo as ro


def scaling(default, target="native"):
    return ro.compile(
        lambda x: (ro.param("gain", default) * x, ro.param("bias", default) + x), 0.0, target=target
    )


def restored(instance):
    twin = instance.program.instance()
    twin.params["bias"] = 2
    twin.restore(instance.snapshot())
    return twin


def tune(instance):
    instance.params["gain"] = 3
    instance.params["gain"] = 2
    instance.simulate(np.ones(1000))
    return instance


@pytest.mark.parametrize("clone", [lambda x: x, copy.copy, lambda x: pickle.loads(pickle.dumps(x)), restored])
def test_a_parameter_that_was_set_back_to_its_default_is_kept(clone):
    instance = clone(tune(scaling(2.0).instance()))
    instance.swap(scaling(5.0))
    assert instance.step(1.0) == (2, 6)
    instance.reset_params()
    instance.swap(scaling(7.0))
    assert instance.step(1.0) == (7, 8)


def test_a_device_keeps_it_too_and_its_snapshot_says_so():
    with tune(scaling(2.0, "cortex-m4f").instance("qemu")) as board:
        twin = scaling(2.0).instance()
        twin.restore(board.snapshot())
        twin.swap(scaling(5.0))
        board.swap(scaling(5.0, "cortex-m4f"))
        assert board.step(1.0) == twin.step(1.0) == (2, 6)
