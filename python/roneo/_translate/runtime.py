"""All that rewritten code calls."""

from builtins import slice
from typing import Any

from .._native import item, operate
from .access import (
    attribute,
    keyed,
    new_cells,
    set_attribute,
    set_cell,
    set_global,
    set_item,
)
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
    "slice",
    "unary",
    "untraced",
    "while_loop",
]


def new(x: Any) -> Any:
    return current().new(x)


def see(x: Any) -> Any:
    return current().see(x)
