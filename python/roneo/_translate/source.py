"""Finds a function's source, and makes the function that does the same through `runtime`."""

from __future__ import annotations

import ast
import os
import warnings
import weakref
from _thread import RLock
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from .rewrite import Definition, Rewriter
from .syntax import RUNTIME

# These see the variables of the function that calls them, and a rewritten block is a function of its own.
_SEE_VARIABLES = {"locals", "eval", "exec"}


class Translation(NamedTuple):
    code: CodeType
    global_names: tuple[str, ...]


class _Source(NamedTuple):
    # By first line: each function with the class that it is in, and its code as the text compiles today.
    definitions: dict[int, list[tuple[Definition, str | None]]]
    codes: dict[int, list[CodeType]]


def nested_codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_codes(constant)


def _compile(source: Any, file: str, flags: int = 0) -> Any:
    # Python has given its warnings about this text once already.
    with warnings.catch_warnings(action="ignore"):
        return compile(source, file, "exec", flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)


@lru_cache(maxsize=32)
def _parse(text: str | bytes, file: str) -> _Source:
    source = _Source({}, {})
    pending: list[tuple[ast.AST, str | None]] = [(_compile(text, file, ast.PyCF_ONLY_AST), None)]
    while pending:
        node, owner = pending.pop()
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            first = next(iter(getattr(node, "decorator_list", ())), node)
            source.definitions.setdefault(first.lineno, []).append((node, owner))
        owner = node.name if isinstance(node, ast.ClassDef) else owner
        pending += [(child, owner) for child in ast.iter_child_nodes(node)]
    for code in nested_codes(_compile(text, file)):
        source.codes.setdefault(code.co_firstlineno, []).append(code)
    return source


def _outline(code: CodeType) -> tuple[Any, ...]:
    constants = [x for x in code.co_consts if not isinstance(x, CodeType)]
    return code.co_name, code.co_names, code.co_varnames, constants


def _read(code: CodeType, names: set[str]) -> _Source | None:
    """The text around a function, unless that has been edited since it was run."""
    if os.path.isfile(code.co_filename):
        with open(code.co_filename, "rb") as file:
            source = _parse(file.read(), code.co_filename)
        # pytest compiles its own `assert`.
        is_current = code in source.codes.get(code.co_firstlineno, ()) or "@pytest_ar" in names
        return source if is_current else None
    import inspect

    # A notebook compiles a statement at a time, which may give other instructions.
    source = _parse("".join(inspect.findsource(code)[0]), code.co_filename)
    return source if _outline(code) in map(_outline, source.codes.get(code.co_firstlineno, ())) else None


def _find(code: CodeType, source: _Source) -> tuple[Definition, str | None] | None:
    on_line = source.definitions.get(code.co_firstlineno, ())
    named = [found for found in on_line if getattr(found[0], "name", "<lambda>") == code.co_name]
    if len(named) < 2:
        return next(iter(named), None)
    starts = [(line, column) for line, _, column, end in code.co_positions() if column is not None and end]

    def fit(found: tuple[Any, str | None]) -> tuple[int, int]:
        body = found[0].body
        span = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
        return sum(span[0] <= start < span[1] for start in starts), body.col_offset

    return max(named, key=fit) if starts else None


def _linked(code: CodeType, name: str, runtime: ModuleType) -> CodeType:
    """Puts the runtime among the constants, so that the user's globals need no new name. It also marks the code."""
    name = name if code.co_name.startswith("_roneo_") else code.co_name
    constants = [
        _linked(x, name, runtime)
        if isinstance(x, CodeType)
        else runtime
        if type(x) is str and x == RUNTIME
        else x
        for x in code.co_consts
    ]
    return code.replace(co_consts=(*constants, runtime), co_name=name, co_qualname=name)


def _translate(code: CodeType, runtime: ModuleType) -> Translation | None:
    names = {name for nested in nested_codes(code) for name in nested.co_names}
    try:
        source = _read(code, names)
        found = source and _find(code, source)
        if not found:
            return None
        rewriter = Rewriter(found[1])
        module = _compile(rewriter.module(found[0], code.co_freevars), code.co_filename)
    except (OSError, SyntaxError, ValueError, RecursionError):
        return None
    if rewriter.loaded & names & _SEE_VARIABLES:
        return None
    function = next(nested for nested in nested_codes(module) if nested.co_name == "_roneo_function")
    return Translation(_linked(function, code.co_name, runtime), tuple(sorted(rewriter.loaded & names)))


_TRANSLATIONS: dict[int, Translation | None] = {}
# Python 3.11 cannot make syntax trees on two threads at once.
_TURN = RLock()


def translation(code: CodeType, runtime: ModuleType) -> Translation | None:
    """The code's rewritten twin, or None if its source is not at hand."""
    if id(code) not in _TRANSLATIONS:
        with _TURN:
            _TRANSLATIONS[id(code)] = _translate(code, runtime)
        weakref.finalize(code, _TRANSLATIONS.pop, id(code), None)
    return _TRANSLATIONS[id(code)]


def with_code(function: FunctionType, code: CodeType) -> FunctionType:
    """A function with other code, and the same globals, closure and defaults."""
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    closure = tuple(cells[name] for name in code.co_freevars)
    made = FunctionType(code, function.__globals__, function.__name__, function.__defaults__, closure)
    made.__kwdefaults__ = function.__kwdefaults__
    return made
