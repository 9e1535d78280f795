"""Derivatives, and whole controllers."""

from dataclasses import replace

import numpy as np

from .. import server
from ..peers import c, casadi
from ..race import Contestant, Row, check, race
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


def field(name: str, compilers: dict[str, c.Compiler]) -> list[Contestant]:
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
    return race(field(name, COMPILERS), casadi.CONTROLLERS[name].simulate(STEPS))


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
