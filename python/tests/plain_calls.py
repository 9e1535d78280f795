"""Holds a compiled function to the plain one, call after call."""

import copy
import dataclasses
import warnings

import numpy as np
import roneo as ro


def outcome(function, arguments):
    """A call's result, or the class of its exception."""
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        try:
            return copy.deepcopy(function(*arguments))
        except Exception as error:  # noqa: BLE001
            return error


def assert_same(found, expected, tolerance):
    if isinstance(expected, Exception):
        assert type(found) is type(expected), (found, expected)
    elif isinstance(found, Exception):
        raise found
    elif expected is None or isinstance(expected, str):
        assert found == expected
    elif isinstance(expected, dict):
        assert found.keys() == expected.keys()
        for key in expected:
            assert_same(found[key], expected[key], tolerance)
    elif isinstance(expected, tuple | list):
        assert len(found) == len(expected)
        for pair in zip(found, expected, strict=True):
            assert_same(*pair, tolerance)
    elif dataclasses.is_dataclass(expected) or not isinstance(
        expected, np.ndarray | np.generic | int | float | complex
    ):
        assert type(found) is type(expected)
        assert found is expected or assert_same(vars(found), vars(expected), tolerance) is None
    else:
        assert np.shape(found) == np.shape(expected)
        scale = np.abs(np.nan_to_num(np.asarray(expected, complex), posinf=0, neginf=0)).max(initial=1)
        np.testing.assert_allclose(
            np.asarray(found), np.asarray(expected), rtol=tolerance, atol=tolerance * scale
        )


def typed(x):
    """An example for `compile` with the 64 bits that the plain call has."""
    if isinstance(x, dict):
        return {key: typed(item) for key, item in x.items()}
    return np.array(x)[()] if type(x) in (float, int, complex) else x


def check_calls(make, calls, tolerance=1e-12, ways=("compile", "jit"), **options):
    """`make()` gives the function afresh. Each way must give what it gives, and `jit` change its arguments alike."""
    plain, given = make(), copy.deepcopy(calls)
    expected = [outcome(plain, arguments) for arguments in given]
    for way in ways:
        if way == "compile":
            step = ro.compile(make(), *map(typed, calls[0]), **options).instance().step
        else:
            step = ro.jit(make(), **options)
        for arguments, after, wanted in zip(copy.deepcopy(calls), given, expected, strict=True):
            found = outcome(step, arguments)
            if isinstance(found, TypeError) and not isinstance(wanted, TypeError):
                raise found
            assert_same(found, wanted, tolerance)
            if way == "jit" and not isinstance(wanted, Exception):
                assert_same(arguments, after, tolerance)
    return expected


def check(function, *calls, **options):
    """For a function with no state. A call is a tuple of arguments, or a lone one."""
    return check_calls(lambda: function, [x if type(x) is tuple else (x,) for x in calls], **options)
