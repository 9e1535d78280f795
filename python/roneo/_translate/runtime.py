"""All that rewritten code calls."""

from builtins import slice as slice
from typing import Any

from .._native import item as item, operate as operate
from .access import (
    attribute as attribute,
    keyed as keyed,
    new_cells as new_cells,
    set_attribute as set_attribute,
    set_cell as set_cell,
    set_global as set_global,
    set_item as set_item,
)
from .calls import callee as callee
from .flow import BREAK as BREAK, CONTINUE as CONTINUE, current
from .loops import for_loop as for_loop, while_loop as while_loop
from .operators import (
    chain as chain,
    connect as connect,
    decided as decided,
    first_that_is as first_that_is,
    negation as negation,
    select as select,
    unary as unary,
)
from .sequences import items as items, optional as optional, present as present
from .statements import (
    attempt as attempt,
    branch as branch,
    check as check,
    function as function,
    is_sequence_of as is_sequence_of,
    managed as managed,
    own_error as own_error,
    untraced as untraced,
)
from .values import MISSING as MISSING


def new(x: Any) -> Any:
    return current().new(x)


def see(x: Any) -> Any:
    return current().see(x)
