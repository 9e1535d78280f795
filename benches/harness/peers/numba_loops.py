"""The three kernels that have array forms, as a Numba user writes them. Straight-line, each takes minutes to compile."""

from typing import Any

import numpy as np


def kalman_step(inputs: Any, outputs: Any) -> None:
    fp, turned, ph = np.empty(144, np.float32), np.empty(144, np.float32), np.empty(12, np.float32)
    for row in range(len(inputs) // 339):
        x, y = inputs[339 * row :], outputs[156 * row :]
        fp[:] = 0
        y[:156] = 0
        for i in range(12):
            total = np.float32(0)
            for k in range(12):
                factor = turned[12 * k + i] = x[12 * i + k]
                total += factor * x[324 + k]
                for j in range(12):
                    fp[12 * i + j] += factor * x[144 + 12 * k + j]
            y[i] = total
        for i in range(12):
            for j in range(12):
                total = np.float32(0)
                for k in range(12):
                    total += fp[12 * i + k] * turned[12 * k + j]
                y[12 + 12 * i + j] = total
        for update in range(3):
            spread, error = np.float32(5000), x[336 + update]
            for i in range(12):
                total = np.float32(0)
                for k in range(12):
                    total += y[12 + 12 * i + k] * x[288 + 12 * update + k]
                ph[i] = total
                spread += x[288 + 12 * update + i] * total
                error -= x[288 + 12 * update + i] * y[i]
            scale = np.float32(1) / spread
            for i in range(12):
                gain = ph[i] * scale
                y[i] += gain * error
                for j in range(12):
                    y[12 + 12 * i + j] -= gain * ph[j]


def shifted_dots(inputs: Any, outputs: Any) -> None:
    for row in range(len(outputs)):
        x, total = inputs[400 * row :], np.float32(0)
        for shift in range(10):
            for k in range(200):
                total += (x[k] + np.float32(shift)) * x[200 + k]
        outputs[row] = total


def policy_network(layers: Any, inputs: Any, outputs: Any) -> None:
    """Each layer has a row of weights for each input, then one of biases: the layout that vectorises."""
    first, second, last = layers
    x, y = np.empty(64, np.float32), np.empty(64, np.float32)
    for row in range(len(inputs) // 18):
        for j in range(64):
            total = first[18 * 64 + j]
            for k in range(18):
                total += inputs[18 * row + k] * first[64 * k + j]
            x[j] = max(total, np.float32(0))
        y[:] = second[64 * 64 :]
        for k in range(64):
            factor = x[k]
            for j in range(64):
                y[j] += factor * second[64 * k + j]
        for j in range(4):
            total = last[64 * 4 + j]
            for k in range(64):
                total += max(y[k], np.float32(0)) * last[4 * k + j]
            outputs[4 * row + j] = total
