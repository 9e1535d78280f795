"""Plots the PID controller's response on a simulated drive: `python closed_loop.py docs/images/closed-loop.png`.

The controller and the plant are traced into one program, so a whole run is one call.
"""

import sys

import numpy as np
import pid
import roneo as ro
from roneo import Array

TIME = np.arange(1200) * pid.PERIOD
SETPOINT = np.where(TIME >= 0.05, 1.0, 0.0)
LOAD = np.where(TIME >= 0.7, 0.4, 0.0)


def closed_loop(setpoint: Array, load: Array) -> dict[str, Array]:
    """A drive with a gain of 2 and a time constant of 0.1 s, under the controller."""
    speed = ro.state("speed", 0.0)
    drive = pid.control(setpoint, speed)["drive"]
    speed.next = speed + (2 * drive - load - speed) * (pid.PERIOD / 0.1)
    return {"speed": speed, "drive": drive}


def respond(ki: float) -> Array:
    system = ro.compile(closed_loop, 0.0, 0.0).instance()
    system.params["ki"] = ki
    return system.simulate(SETPOINT, LOAD)


def plot(path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4), layout="constrained")
    speed, drive = figure.subplots(2, sharex=True, height_ratios=[2, 1])
    speed.plot(TIME, SETPOINT, color="0.5", linestyle="--", linewidth=1, label="setpoint")
    for ki in 20.0, 60.0:
        response = respond(ki)
        speed.plot(TIME, response["speed"], label=f"ki = {ki:g}")
        drive.plot(TIME, response["drive"])
    speed.annotate(
        "a load arrives", (0.7, 0.9), (0.55, 0.55), arrowprops={"arrowstyle": "->", "color": "0.4"}
    )
    speed.set(ylabel="speed", title="A compiled PID controller in closed loop, at two tunings")
    speed.legend(frameon=False, loc="lower right")
    drive.set(xlabel="time (s)", ylabel="drive")
    for axes in speed, drive:
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    plot(sys.argv[1])
