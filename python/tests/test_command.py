"""The `roneo` command that comes with the package."""

import json
import signal
import subprocess
import sys

import pytest
import roneo as ro

COMMAND = [sys.executable, "-m", "roneo"]


def roneo(*arguments, **options):
    return subprocess.run([*COMMAND, *arguments], capture_output=True, text=True, check=False, **options)


@pytest.fixture
def image(tmp_path):
    ro.compile(lambda x: {"y": 2 * x}, 0.0).save(tmp_path / "twice.img")
    return tmp_path / "twice.img"


def test_it_runs_an_image(image):
    assert json.loads(roneo("run", image, input="[4]\n").stdout) == {"y": 8}


def test_its_status_tells_a_failure_from_a_wrong_usage(tmp_path):
    results = [roneo("--version"), roneo("inspect", tmp_path / "none.img"), roneo("inspcet")]
    assert [result.returncode for result in results] == [0, 1, 2]
    assert results[0].stdout == f"roneo {ro.__version__}\n"
    assert "cannot read" in results[1].stderr and "Usage: roneo " in results[2].stderr


def test_ctrl_c_stops_it_while_it_waits_for_input(image):
    with subprocess.Popen(
        [*COMMAND, "run", image],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        # A shell's background job inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # noqa: PLW1509
    ) as running:
        running.stdin.write(b"[4]\n")
        running.stdin.flush()
        assert running.stdout.readline()
        running.send_signal(signal.SIGINT)
        assert running.wait(60) == -signal.SIGINT
