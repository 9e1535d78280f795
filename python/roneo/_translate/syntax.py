"""Questions about syntax trees, and short ways to make them."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from typing import Any

# This constant stands for the module `runtime` until the code is linked.
RUNTIME = "\0roneo runtime"

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)


def own_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """These nodes and all below them that belong to the same function."""
    pending = list(nodes)
    while pending:
        yield (node := pending.pop())
        if isinstance(node, ast.comprehension):
            pending += [node.iter, *node.ifs]
        elif not isinstance(node, _SCOPES):
            pending += ast.iter_child_nodes(node)


def bound_names(nodes: Iterable[ast.AST]) -> set[str]:
    names: set[str | None] = set()
    for node in own_nodes(nodes):
        if isinstance(node, ast.Name):
            names.add(None if isinstance(node.ctx, ast.Load) else node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, (*_SCOPES, ast.ExceptHandler, ast.MatchAs, ast.MatchStar, ast.MatchMapping)):
            names.add(getattr(node, "name", None) or getattr(node, "rest", None))
    return {name for name in names if name}


def contains(nodes: Iterable[ast.AST], *kinds: type) -> bool:
    return any(isinstance(node, kinds) for node in own_nodes(nodes))


def constant(value: Any) -> ast.expr:
    return ast.Constant(value)


def load(name: str) -> ast.expr:
    return ast.Name(name, ast.Load())


def assign(name: str, value: ast.expr) -> ast.stmt:
    return ast.Assign([ast.Name(name, ast.Store())], value)


def declare(name: str) -> ast.stmt:
    """Makes a name local, and binds nothing."""
    return ast.AnnAssign(ast.Name(name, ast.Store()), constant(0), None, 1)


def tuple_of(items: Iterable[ast.expr]) -> ast.expr:
    return ast.Tuple(list(items), ast.Load())


def runtime(name: str) -> ast.expr:
    return ast.Attribute(constant(RUNTIME), name, ast.Load())


def call(name: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(runtime(name), list(arguments), [])


def parameters(*names: str) -> ast.arguments:
    return ast.arguments([], [ast.arg(name) for name in names], None, [], [], None, [])


def thunk(body: ast.expr) -> ast.expr:
    return ast.Lambda(parameters(), body)


def define(name: str, arguments: ast.arguments, body: list[ast.stmt]) -> ast.FunctionDef:
    # Which fields a definition has depends on the version of Python.
    fields: dict[str, Any] = {"decorator_list": [], "type_params": [], "returns": None, "type_comment": None}
    fields |= {"name": name, "args": arguments, "body": body or [ast.Pass()]}
    return ast.FunctionDef(**{field: fields[field] for field in ast.FunctionDef._fields})
