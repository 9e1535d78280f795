"""A pendulum's equation of motion, derived by SymPy and compiled through `lambdify`."""

import roneo as ro
import sympy


def program(target: str = "native") -> ro.Program:
    """From the angle, its rate and a torque to the angular acceleration of a pendulum on a spring."""
    angle, rate, torque, acceleration = sympy.symbols("angle rate torque acceleration")
    mass, length, spring = 0.5, 0.8, 0.3
    kinetic = mass * (length * rate) ** 2 / 2
    potential = -mass * 9.81 * length * sympy.cos(angle) + spring * angle**2 / 2
    lagrangian = kinetic - potential

    momentum = lagrangian.diff(rate)
    change = momentum.diff(rate) * acceleration + momentum.diff(angle) * rate
    (solution,) = sympy.solve(change - lagrangian.diff(angle) - torque, acceleration)
    return ro.compile(sympy.lambdify((angle, rate, torque), solution, "numpy"), 0.0, 0.0, 0.0, target=target)


if __name__ == "__main__":
    print(program()(angle=0.3, rate=0.0, torque=0.0))
