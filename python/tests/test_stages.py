"""`ro.stages`, and the `compile` command on the graphs that it gives."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import roneo as ro


def ramp(x, *, gain):
    return np.maximum(gain * x + x * 0, 0)


@pytest.mark.parametrize("math", ["exact", "fast"])
def test_stages_are_those_of_the_program_that_compile_gives(math):
    options = {"gain": 1.0, "target": "aarch64", "math": math}
    # On one line, which the listing names for the inputs.
    stages, program = ro.stages(ramp, 0.0, **options), ro.compile(ramp, 0.0, **options)
    assert stages.asm == program.disassemble()
    assert stages.graph.count("multiply(") == {"exact": 2, "fast": 1}[math]
    assert "test_stages.py" in stages.graph

    names = [each.name for each in stages.passes]
    assert names[:2] == ["prepare", "lower"] and names[-2:] == ["check", "stitch"]
    assert [line[:16].strip() for line in str(stages).splitlines()] == [*names, "total"]
    assert stages.kernel == "\n".join(f"# after {it.name}\n{it.kernel}" for it in stages.passes if it.kernel)


def test_mistakes_are_those_of_compile():
    with pytest.raises(ValueError, match="math is 'exact' or 'fast'"):
        ro.stages(abs, 0.0, math="quick")
    with pytest.raises(Exception, match="z80"):
        ro.stages(abs, 0.0, target="z80")


def test_the_command_compiles_the_graph_to_the_same_code(tmp_path):
    stages = ro.stages(ramp, np.zeros(9, np.float32), gain=1.0, target="cortex-m4f")
    (tmp_path / "ramp.graph").write_text(stages.graph, "utf-8")
    words = ["compile", tmp_path / "ramp.graph", "--target", "cortex-m4f", "--emit", "asm", "--json"]
    found = subprocess.run(
        [sys.executable, "-m", "roneo", *words],
        cwd=Path(ro.__file__).parents[1],
        capture_output=True,
        check=True,
    )
    assert json.loads(found.stdout)["asm"] == stages.asm


def test_the_architecture_page_shows_the_graph_of_its_program():
    page = (Path(__file__).parents[2] / "docs/architecture.md").read_text("utf-8")
    blocks = dict(re.findall(r"^```(.+?)\n(.*?)^```", page, re.DOTALL | re.MULTILINE))
    names = {}
    exec(blocks["python"], names)  # noqa: S102
    assert re.sub(r' at ".*', "", names["stages"].graph) == blocks["text graph"]
