"""The exceptions that failed steps raise."""

from __future__ import annotations

import builtins
import sys
from collections.abc import Mapping, Sequence

from ._convert import Array


def _copy(error: BaseException) -> BaseException:
    """The exception without its traceback, or any traced value. Its class's `__init__` may take anything."""

    def plain(x: object) -> object:
        return repr(x) if type(x).__module__.startswith("roneo") else x

    made = type(error).__new__(type(error))
    made.args = tuple(map(plain, error.args))
    vars(made).update(
        {name: plain(x) for name, x in vars(error).items() if name not in ("_is_refusal", "__notes__")}
    )
    return made


def _from_text(message: str) -> BaseException:
    """A loaded program knows a class only by its name."""
    name, _, text = message.partition(": ")
    cls = getattr(builtins, name, None) or getattr(sys.modules.get("numpy.linalg"), name, None)
    if name == "LinAlgError" and cls is None:
        from numpy.linalg import LinAlgError as cls
    if not isinstance(cls, type) or not issubclass(cls, Exception):
        return RuntimeError(message)
    made = cls.__new__(cls)
    made.args = (text,) if text else ()
    return made


class Failures:
    def __init__(self, reasons: Sequence[tuple[str, str, int]], errors: Mapping[int, BaseException]) -> None:
        self.reasons, self.errors = reasons, {status: _copy(error) for status, error in errors.items()}

    def exception(self, status: int, row: int | None = None) -> BaseException:
        message, file, line = self.reasons[status - 1]
        made = _copy(self.errors[status]) if status in self.errors else _from_text(message)
        where = [f"at {file}:{line}"] * bool(file) + [f"in row {row}"] * (row is not None)
        made.add_note(f"The compiled step failed {', '.join(where)}".strip())
        return made

    def first_row(self, outputs: Sequence[Array]) -> int | None:
        """Which of many steps or instances is the first to have failed."""
        return int(outputs[-1].nonzero()[0][0]) if self.reasons and outputs[-1].any() else None
