"""All that rewritten code calls."""

from builtins import slice
from typing import Any

from .._native import item, operate
from .access import attribute, new_cells, set_attribute, set_cell, set_global
from .calls import callee
from .flow import BREAK, CONTINUE, current
from .loops import for_loop, while_loop
from .operators import (
    chain,
    connect,
    decided,
    first_that_is,
    negation,
    select,
    unary,
)
from .sequences import items, optional, present
from .statements import (
    attempt,
    branch,
    check,
    function,
    is_sequence_of,
    managed,
    own_error,
    untraced,
)
from .subscripts import keyed, set_item
from .values import MISSING

__all__ = [
    "BREAK",
    "CONTINUE",
    "MISSING",
    "attempt",
    "attribute",
    "branch",
    "callee",
    "chain",
    "check",
    "connect",
    "decided",
    "first_that_is",
    "for_loop",
    "function",
    "is_sequence_of",
    "item",
    "items",
    "keyed",
    "managed",
    "negation",
    "new",
    "new_cells",
    "operate",
    "optional",
    "own_error",
    "present",
    "see",
    "select",
    "set_attribute",
    "set_cell",
    "set_global",
    "set_item",
    "shown",
    "slice",
    "unary",
    "untraced",
    "while_loop",
]


def new(x: Any) -> Any:
    return current().new(x)


def shown(x: Any) -> Any:
    """What an f-string formats. NumPy's array does not show the traced values that it stands for."""
    flow = current()
    return x if flow.may_lack_items(x) else flow.see(x)


def see(x: Any) -> Any:
    return current().see(x)
