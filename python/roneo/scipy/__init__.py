"""SciPy's functions on traced values, under SciPy's names. SciPy itself is not needed."""

from . import fft as fft, linalg as linalg, signal as signal, spatial as spatial, stats as stats
