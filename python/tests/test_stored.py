"""Programs that are pickled or saved with their graphs."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
import roneo as ro

X = np.linspace(0, 3, 101, dtype=np.float32)


def leaky(x):
    level = ro.state("level", 0.5)
    level.next = 0.9 * level + ro.param("gain", 2.0) * x / 3
    return {"y": level + np.sqrt(x), "pair": (x, -x)}


def observe(program):
    found = program.explain(-1.0)
    return (
        program.batch_lanes,
        program.batch(X, params={"gain": X}, steps=7)["y"].tobytes(),
        (found.op, found.file, found.line),
        program.disassemble(),
        program.to_dot(),
        pickle.dumps(program.recompile("cortex-m4f")),
    )


WORKER = """
import pickle, sys
import roneo as ro

sys.path.insert(0, sys.argv[1])
from test_stored import observe

program, instance = pickle.load(sys.stdin.buffer)
seen = [observe(each) for each in (program, instance.program, ro.load(sys.argv[2]))]
pickle.dump((seen, instance.step(1.0), instance), sys.stdout.buffer)
"""


@pytest.mark.parametrize("math", ["exact", "fast"])
def test_a_fresh_process_gets_all_that_a_program_can_do(math, tmp_path, request):
    program = ro.compile(leaky, 0.0, math=math)
    program.save(tmp_path / "file", graph=True)
    instance = program.instance()
    instance.params["gain"] = 2.0
    instance.step(3.0)
    command = [sys.executable, "-c", WORKER, request.path.parent, tmp_path / "file"]
    answer = subprocess.check_output(command, input=pickle.dumps((program, instance)), timeout=120)
    seen, result, returned = pickle.loads(answer)
    assert program.batch_lanes > 1
    assert seen == [observe(program)] * 3
    assert result == instance.step(1.0)
    returned.swap(ro.compile(lambda x: ro.param("gain", 5.0) * ro.state("level", 0.0) + x, 0.0))
    assert returned.step(0.0) == 2 * instance.state["level"]


def test_a_program_for_a_board_recompiles_for_this_machine():
    board = pickle.loads(pickle.dumps(ro.compile(leaky, 0.0, target="cortex-m0")))
    assert board.explain(-1.0).op == "sqrt"
    assert board.recompile()(4.0) == {"y": 2.5, "pair": (4.0, -4.0)}
    with pytest.raises(ValueError, match="did you mean"):
        board.recompile("arch64")


def test_a_plain_image_says_that_it_has_no_graph(tmp_path):
    program = ro.compile(leaky, 0.0)
    program.save(tmp_path / "image")
    loaded = pickle.loads(pickle.dumps(ro.load(tmp_path / "image")))
    assert (loaded.batch_lanes, loaded.batch(X)["y"].tobytes()) == (1, program.batch(X)["y"].tobytes())
    for use in loaded.recompile, loaded.to_dot, lambda: loaded.save(tmp_path / "file", graph=True):
        with pytest.raises(RuntimeError, match="without its graph"):
            use()


def test_a_damaged_file_is_refused(tmp_path):
    path = tmp_path / "file"
    ro.compile(leaky, 0.0).save(path, graph=True)
    whole = path.read_bytes()
    for damaged, reason in (whole[:-1], "cut short"), (whole[:-1] + bytes([whole[-1] ^ 1]), "checksum"):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match=reason):
            ro.load(path)
