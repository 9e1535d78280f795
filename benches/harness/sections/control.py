"""Derivatives, and whole controllers."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from .. import server
from ..peers import c, casadi
from ..race import Contestant, Row, check, race
from ..server import Subject
from ..system import ROOT, run
from ..table import Ratio, Table, speedup

SINGLE = ("-fsingle-precision-constant", "-Werror=double-promotion")
COMPILERS = {
    "CasADi, gcc": (*c.GCC, *c.NATIVE, *SINGLE),
    "CasADi, clang": (*c.CLANG, *c.NATIVE, "-Xclang", "-cl-single-precision-constant", SINGLE[1]),
}
# Results are compared after this many steps, so that the state counts.
STEPS = 5


def _gradient(row: str) -> Row:
    name, _, form = row.partition(", ")
    kernel, subject = server.kernel(name), {"Array" if form else "Scalar": name}
    expected = casadi.loss_and_gradient(kernel.tape, kernel.x)
    function = server.contestant("function", {"Loss": subject}, kernel.x)
    both = server.contestant("with gradient", {"Gradient": subject}, kernel.x)
    check("the gradient", np.asarray(both.outputs())[1:], expected[1:])
    return race([function, replace(both, outputs=lambda: np.asarray(both.outputs())[:1])], expected[:1])


def _field(name: str, compilers: dict[str, c.Compiler]) -> list[Contestant]:
    """Roneo and each form of CasADi's, one step short of `STEPS`."""
    controller = casadi.CONTROLLERS[name]
    x = np.array(controller.x, np.float32)
    field = [server.contestant("Roneo", {"Controller": name}, x)] + [
        c.compiled(label, compiler, casadi.stepper(controller, function), [x], function.numel_out(0))
        for label, compiler in compilers.items()
        for function in controller.functions()
    ]
    for contestant in field:
        contestant.seconds(STEPS - 1)
    return field


def _controller(name: str) -> Row:
    return race(_field(name, COMPILERS), casadi.CONTROLLERS[name].simulate(STEPS))


def _sizes(subject: Subject) -> dict[str, int]:
    with TemporaryDirectory() as folder:
        return server.export(subject, "cortex-m4f", Path(folder))


def _object_flash(path: Path) -> int:
    return sum(map(int, run("arm-none-eabi-size", path).splitlines()[1].split()[:2]))


def _flash(text: str) -> int:
    """The bytes of `control` and all that it reaches, the C library aside."""
    compiled = c.compile_object(
        (*c.CORTEX_M4F, "-Os", "-ffunction-sections", "-fdata-sections", *SINGLE), text
    )
    with TemporaryDirectory() as folder:
        kept = Path(folder, "kept.o")
        run("arm-none-eabi-ld", "-r", "--gc-sections", "--entry=control", compiled, "-o", kept)
        return _object_flash(kept)


def _controller_size(name: str) -> Row:
    controller, sizes = casadi.CONTROLLERS[name], _sizes({"Controller": name})
    for contestant in _field(name, {"CasADi": (*c.GCC, *SINGLE)}):
        check(contestant.name, contestant.outputs(), controller.simulate(STEPS))
    return {
        "Roneo": sizes["flash"] - sizes["library"],
        "CasADi": min(_flash(casadi.generate(function)) for function in controller.functions()),
        "Roneo's math library": sizes["library"],
        "Roneo's RAM": sizes["ram"],
    }


def _network_size(_: str) -> Row:
    sizes = _sizes({"Array": "policy_network"})
    return {
        "code": sizes["code"],
        "constants": sizes["flash"] - sizes["code"],
        "RAM": sizes["ram"],
        "_kB": 1000,
    }


def _loader_size(name: str) -> Row:
    with TemporaryDirectory() as folder:
        run(
            *c.CORTEX_M4F,
            "-Os",
            "-ffreestanding",
            "-c",
            ROOT / "runner" / "device" / name,
            "-o",
            Path(folder, "loader.o"),
        )
        return {"flash": _object_flash(Path(folder, "loader.o"))}


def _chain_size(name: str) -> Row:
    return {
        f"{length:,} elements": _sizes({"Chain": [name, length]})["code"]
        for length in (100, 10_000, 1_000_000)
    }


GRADIENTS = Table(
    "Gradients",
    """The sum of the squares of a kernel's outputs, alone and with its gradient in all inputs. CasADi checks the gradients.""",
    "ns",
    lambda: [*server.catalogue()["scalar"], *(f"{name}, arrays" for name in server.catalogue()["arrays"])],
    _gradient,
    [Ratio("cost", "A gradient's time over its function's", [("with gradient", "function")], at_most=4)],
)

CONTROLLERS = Table(
    "Controllers",
    """A step of the 15-state filter and of the MPC in `examples/controllers`, with the state carried over. CasADi's generated C
    is in `float32`, constants and math library included, and compiled with `-O3 -march=native`, which lets it fuse multiplies and
    adds. It stands at the faster of its forms: expanded to scalars, or with matrix calls and loops.""",
    "ns",
    lambda: ["kalman", "mpc"],
    _controller,
    [
        replace(
            speedup("× CasADi", "The filter and the MPC, against CasADi's C", list(COMPILERS), 1), each=True
        )
    ],
)

CONTROLLER_SIZES = Table(
    "Controller sizes",
    """Flash on `cortex-m4f`, the math library aside. Roneo's figure includes the initial parameters and state. CasADi's is the smallest
    of its forms, compiled by gcc with `-Os`, with unused functions dropped.""",
    "bytes",
    lambda: list(casadi.CONTROLLERS),
    _controller_size,
    [
        Ratio(
            "over CasADi",
            "Controllers' flash on Cortex-M4F, over CasADi's",
            [("Roneo", "CasADi")],
            at_most=1,
            each=True,
        )
    ],
)

NETWORK_SIZE = Table(
    "Network size",
    "The array form of the 18-64-64-4 network on `cortex-m4f`.",
    "bytes",
    lambda: ["policy_network"],
    _network_size,
    [Ratio("kB of code", "The network's code on Cortex-M4F, kB", [("code", "_kB")], at_most=2)],
)

CHAIN_SIZES = Table(
    "Code size and array size",
    "The code of each chain on `cortex-m4f`, math library included.",
    "bytes",
    lambda: [name for name, _ in server.catalogue()["chains"]],
    _chain_size,
    [
        Ratio(
            "growth", "Code size at a million elements over at 100", [("1,000,000 elements", "100 elements")]
        )
    ],
)

LOADER_SIZE = Table(
    "Loader size",
    "The device loader with its protocol on `cortex-m4f`, compiled by gcc with `-Os`. An export needs none of it.",
    "bytes",
    lambda: ["roneo_device.c"],
    _loader_size,
    [],
)
