"""Each controller in float64 NumPy and SciPy, in a closed loop. Prints every step's inputs and outputs.

No derivative here is automatic: they are central differences.
"""

import json
import sys

import numpy as np
from scipy import linalg, signal
from scipy.spatial.transform import Rotation

rng = np.random.default_rng(5)


def differences(f, x, step=1e-6):
    basis = np.eye(x.size).reshape(-1, *x.shape) * step
    return np.stack([(f(x + e) - f(x - e)) / (2 * step) for e in basis], axis=-1)


def pid():
    sections, memory = signal.butter(4, 100, fs=1000, output="sos"), np.zeros((2, 2))
    speed = integral = previous = 0.0
    for tick in range(600):
        setpoint, measured = (2.0 if tick < 200 else 0.3), speed + rng.normal(0, 0.01)
        (smooth,), memory = signal.sosfilt(sections, [measured], zi=memory)
        wanted = 2 * (setpoint - smooth) + integral - 0.01 * (smooth - previous) / 0.001
        drive = np.clip(wanted, -1, 1)
        integral, previous = (
            integral + 0.001 * (20 * (setpoint - smooth) + 50 * (drive - wanted)),
            smooth,
        )
        yield [setpoint, measured], [drive]
        speed += (drive - speed) * 0.001 / 0.05
    assert abs(speed - 0.3) < 0.02


def motor():
    axes, torques = np.exp(2j * np.pi * np.arange(3) / 3), np.linspace(0, 2, 5)
    current, sums, bus = 0j, np.zeros(2), 24.0
    for tick in range(300):
        angle, torque = 0.02 * tick, 2.4 * np.sin(tick / 40)
        want = [
            np.interp(abs(torque), torques, [0, -0.3, -1.1, -2.2, -3.5]),
            np.interp(abs(torque), torques, [0, 2.7, 5.2, 7.4, 9.4]) * np.sign(torque),
        ]
        rotor = current * np.exp(-1j * angle)
        error = want - np.array([rotor.real, rotor.imag])
        sums = np.clip(sums + 0.02 * error, -0.4 * bus, 0.4 * bus)
        voltage = complex(*np.clip(1.7 * error + sums, -0.4 * bus, 0.4 * bus)) * np.exp(1j * angle)
        phases = (voltage / axes).real
        yield (
            [*(current / axes).real[:2], angle, torque, bus],
            [(phases - (phases.max() + phases.min()) / 2) / bus + 0.5],
        )
        current += 0.1 * (voltage - current)


def kalman():
    dt, gravity = 0.01, np.array([0, 0, 9.81])

    def turned(rotation, angles):
        return rotation * Rotation.from_quat([*(angles / 2), 1])

    def plus(x, error):
        rotation, vectors = x
        error = error.reshape(5, 3)
        return turned(rotation, error[2]), vectors + error[[0, 1, 3, 4]]

    def minus(a, b):
        return np.insert(a[1] - b[1], 2, 2 * (b[0].inv() * a[0]).as_quat(canonical=True)[:3], axis=0).ravel()

    def advance(x, accel, gyro):
        rotation, (p, v, accel_bias, gyro_bias) = x
        vectors = [
            p + v * dt,
            v + (rotation.apply(accel - accel_bias) - gravity) * dt,
            accel_bias,
            gyro_bias,
        ]
        return turned(rotation, (gyro - gyro_bias) * dt), np.array(vectors)

    def transition(x, *sensors):
        return differences(
            lambda e: minus(advance(plus(x, e), *sensors), advance(x, *sensors)),
            np.zeros(15),
        )

    x, p, h = (Rotation.identity(), np.zeros((4, 3))), 0.01 * np.eye(15), np.eye(6, 15)
    truth = Rotation.from_rotvec([0.05, -0.05, 0]), np.zeros((4, 3))
    for _ in range(40):
        accel, gyro = (
            truth[0].inv().apply(gravity) + np.array([1, 0.5, 0]),
            np.array([0.3, -0.2, 0.5]),
        )
        truth = advance(truth, accel, gyro)
        fix = truth[1][:2].ravel() + rng.normal(0, 0.05, 6)
        f, x = transition(x, accel, gyro), advance(x, accel, gyro)
        p = f @ p @ f.T + np.diag(np.repeat([1e-6, 1e-4, 1e-5, 1e-8, 1e-9], 3))
        gain = p @ h.T @ linalg.inv(h @ p @ h.T + np.diag(np.repeat([0.25, 0.01], 3)))
        x, p = plus(x, gain @ (fix - x[1][:2].ravel())), (np.eye(15) - gain @ h) @ p
        yield [accel, gyro, fix], [x[1][0], np.roll(x[0].as_quat(), 1)]


def arm():
    def tip(angles):
        bent = np.exp(1j * np.cumsum(angles[1:])) @ [0.4, 0.3, 0.2]
        return Rotation.from_euler("z", angles[0]).apply([bent.real, 0, bent.imag])

    angles = np.array([0, 0.8, -0.8, -0.5])
    for goal in [[0.5, 0.2, 0.3], [0.45, 0.3, 0.25], [0.3, 0.4, 0.1], [0.3, 0.4, 0.1]]:

        def cost(angles, goal=goal):
            return np.sum((tip(angles) - goal) ** 2)

        for _ in range(100):
            before, angles = cost(angles), angles - 0.7 * differences(cost, angles)
            if before < 1e-8:
                break
        yield [goal], [angles, np.sqrt(cost(angles))]
    assert cost(angles) < 1e-7


def mpc():
    def move(car, control):
        heading, speed = car[2:]
        rates = [
            speed * np.cos(heading),
            speed * np.sin(heading),
            speed * control[1],
            control[0],
        ]
        return car + 0.1 * np.array(rates)

    def costs(car, plans):
        cars, total = np.tile(car[:, None], len(plans)), 0
        for controls in plans.transpose(1, 2, 0):
            cars = move(cars, controls)
            total += np.sum((cars[:2].T - goal) ** 2, axis=1) + 0.1 * (
                cars[3] ** 2 + np.sum(controls**2, axis=0)
            )
        return total

    car, goal, plan = np.array([0, 0, 0, 0.5]), np.array([2.0, 1.0]), np.zeros((20, 2))
    basis = np.eye(40).reshape(40, 20, 2) * 1e-6
    for _ in range(40):
        for _ in range(10):
            slope = (costs(car, plan + basis) - costs(car, plan - basis)) / 2e-6
            plan = np.clip(plan - 0.05 * slope.reshape(20, 2), -1, 1)
        yield [car, goal], [plan[0]]
        car, plan = move(car, plan[0]), np.vstack([plan[1:], plan[-1:]])
    assert np.hypot(*(car[:2] - goal)) < 0.3


steps = {f.__name__: f for f in [pid, motor, kalman, arm, mpc]}[json.load(sys.stdin)]()
json.dump(
    [[[np.ravel(value).tolist() for value in values] for values in step] for step in steps],
    sys.stdout,
)
