"""Flash and RAM on a Cortex-M4F."""

from pathlib import Path
from tempfile import TemporaryDirectory

from .. import server
from ..peers import c, casadi
from ..race import Row, check
from ..server import Subject
from ..system import ROOT, run
from ..table import Ratio, Table, speedup
from .control import SINGLE, STEPS, field
from .scalar import group

LEVELS = ("-O2", "-Os")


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
    for contestant in field(name, {"CasADi": (*c.GCC, *SINGLE)}):
        check(contestant.name, contestant.outputs(), controller.simulate(STEPS))
    return {
        "Roneo": sizes["flash"] - sizes["library"],
        "CasADi": min(_flash(casadi.generate(function)) for function in controller.functions()),
        "Roneo's math library": sizes["library"],
        "Roneo's RAM": sizes["ram"],
    }


def _kernel_size(name: str) -> Row:
    kernel = server.kernel(name)
    sizes, text = _sizes(kernel.subject), kernel.tape.c()
    objects = {f"gcc {level}": c.compile_object((*c.CORTEX_M4F, level, *c.EXACT), text) for level in LEVELS}
    peers = {label: _object_flash(path) for label, path in objects.items()}
    return {"Roneo": sizes["flash"] - sizes["library"], **peers, "Roneo's RAM": sizes["ram"]}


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

KERNEL_SIZES = Table(
    "Scalar kernels' sizes",
    """Flash on `cortex-m4f`, constants included and the math library aside. gcc compiles the straight-line C of the first
    table. Roneo rolls the repetition in it back into loops.""",
    "bytes",
    group("scalar"),
    _kernel_size,
    [
        speedup(
            "× gcc",
            "Scalar kernels' flash on Cortex-M4F, against gcc's",
            [f"gcc {level}" for level in LEVELS],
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

TABLES = [CONTROLLER_SIZES, KERNEL_SIZES, NETWORK_SIZE, CHAIN_SIZES, LOADER_SIZE]
