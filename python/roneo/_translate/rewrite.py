"""Rewrites statements. Each block of an `if`, a loop, a `try` or a `with` becomes a function that `runtime` is given.

Such a block shares the variables of its function. It gives None if it runs to its end, and otherwise its jump:
`BREAK`, `CONTINUE`, or a tuple of the value that it returns.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any, NamedTuple

from .expressions import IN_PLACE, Expressions, number_of
from .syntax import (
    assign,
    bound_names,
    call,
    constant,
    contains,
    declare,
    define,
    load,
    own_nodes,
    parameters,
    runtime,
    thunk,
    tuple_of,
)

Definition = ast.FunctionDef | ast.Lambda

_JUMPS = (ast.Return, ast.Break, ast.Continue)
_YIELDS = (ast.Yield, ast.YieldFrom)


class _Function(NamedTuple):
    global_names: set[str]
    nonlocal_names: set[str]
    is_generator: bool = False
    # Whether its body is a block too, since it returns from within one.
    is_block: bool = False


class Rewriter(Expressions):
    def __init__(self, owner: str | None) -> None:
        super().__init__(owner)
        self._function = _Function(set(), set())
        self._serials = count()
        # The innermost loop is Python's own, not a block.
        self._in_plain_loop = False

    def module(self, node: Definition, free_names: Sequence[str]) -> ast.Module:
        """A module in which `_roneo_function` has the same free variables as the function."""
        given = node.args
        kept = {"defaults": [], "kw_defaults": [None] * len(given.kw_defaults)}
        function = define("_roneo_function", self.copy(given, **kept), self._body(node))
        outer = define(
            "_roneo_outer", parameters(), [*map(declare, free_names), ast.copy_location(function, node)]
        )
        return ast.fix_missing_locations(ast.Module([outer], []))

    @contextmanager
    def _within(self, **fields: Any) -> Iterator[None]:
        outer = {name: getattr(self, name) for name in fields}
        vars(self).update(fields)
        yield
        vars(self).update(outer)

    def _fresh(self) -> str:
        return f"_roneo_{next(self._serials)}"

    def _declared(self, body: Sequence[ast.AST], kind: type) -> set[str]:
        return {
            self.private(x) for node in own_nodes(body) if type(node) is kind for x in vars(node)["names"]
        }

    def _body(self, node: Definition) -> list[ast.stmt]:
        body = (
            [ast.copy_location(ast.Return(node.body), node.body)]
            if isinstance(node, ast.Lambda)
            else node.body
        )
        is_generator = contains(body, *_YIELDS)
        returns_early = contains([x for x in body if not isinstance(x, ast.Return)], ast.Return)
        declared = self._declared(body, ast.Global), self._declared(body, ast.Nonlocal)
        function = _Function(*declared, is_generator, returns_early and not is_generator)
        arguments = [self.private(x.arg) for x in ast.walk(node.args) if isinstance(x, ast.arg)]
        own = (
            {*map(self.private, bound_names(body)), *arguments}
            - function.global_names
            - function.nonlocal_names
        )
        nested = [x for statement in body for x in ast.walk(statement) if isinstance(x, ast.Nonlocal)]
        shared = sorted(own & self._declared(nested, ast.Nonlocal))
        made = _declarations(function.global_names, function.nonlocal_names)
        made += map(declare, sorted(own - set(arguments)))
        if shared:
            made.append(ast.Expr(call("new_cells", thunk(tuple_of(map(load, shared))))))
        first = [*node.args.posonlyargs, *node.args.args][:1]
        receiver = self.receiver or next((self.private(x.arg) for x in first if self.owner), None)
        with self._within(_function=function, _in_plain_loop=False, receiver=receiver):
            if not function.is_block:
                return made + self._statements(body)
            block = self._block(made, body)
            return [*made, ast.Return(call("function", block))]

    def _statements(self, body: Sequence[ast.stmt]) -> list[ast.stmt]:
        visited = self.visit(list(body))
        return [x for made in visited for x in (made if isinstance(made, list) else [made])]

    def _block(
        self, into: list[ast.stmt], body: Sequence[ast.stmt], target: ast.expr | None = None
    ) -> ast.expr:
        """Defines a block, and gives its name. With a target, it takes a value to store there first."""
        if not body:
            return constant(None)
        name, given = self._fresh(), [self._fresh()] if target else []
        names = set(map(self.private, bound_names([*body, *filter(None, [target])])))
        made = _declarations(names & self._function.global_names, names - self._function.global_names)
        with self._within(_in_plain_loop=False):
            made += (self._store(target, load(given[0])) if target else []) + self._statements(body)
        into.append(define(name, parameters(*given), made))
        return load(name)

    def _run(self, into: list[ast.stmt], node: ast.stmt, outcome: ast.expr) -> list[ast.stmt]:
        """Runs blocks, and passes on the jump that they give."""
        if self._function.is_generator or not contains([node], *_JUMPS):
            return [*into, ast.Expr(outcome)]
        jump = self._fresh()
        return [*into, assign(jump, outcome), ast.If(load(jump), [ast.Return(load(jump))], [])]

    def _stays_plain(self, node: ast.stmt) -> bool:
        return self._function.is_generator and contains([node], *_YIELDS, *_JUMPS)

    def _plain(self, node: Any, **fields: Any) -> Any:
        blocks = [
            name for name in ("body", "orelse", "finalbody") if hasattr(node, name) and name not in fields
        ]
        return self.copy(node, **{name: self._statements(getattr(node, name)) for name in blocks}, **fields)

    visit_ExceptHandler = visit_TryStar = _plain

    def visit_match_case(self, node: ast.match_case) -> Any:
        return self._plain(
            node, pattern=node.pattern, guard=node.guard and call("decided", self.test(node.guard))
        )

    def visit_FunctionDef(self, node: ast.FunctionDef) -> Any:
        return self.copy(
            node, name=self.private(node.name), body=self._body(node) or [ast.Pass()], returns=None
        )

    def visit_Lambda(self, node: ast.Lambda) -> Any:
        if not contains([node.body], ast.NamedExpr):
            return self.copy(node)
        # Its `:=` binds a variable of its own, which must stay in this very function.
        return node

    def visit_AsyncFunctionDef(self, node: ast.AsyncFunctionDef) -> Any:
        return node

    def visit_ClassDef(self, node: ast.ClassDef) -> Any:
        self.loaded |= {x.id for x in ast.walk(node) if isinstance(x, ast.Name)}
        with self._within(owner=node.name, receiver=None):
            body = [self.visit(x) if isinstance(x, ast.FunctionDef) else x for x in node.body]
        return self.copy(node, body=body)

    def visit_Global(self, node: ast.stmt) -> ast.stmt:
        return ast.Pass()

    visit_Nonlocal = visit_Global

    def visit_Return(self, node: ast.Return) -> ast.stmt:
        value = self.visit(node.value or constant(None))
        return ast.Return(tuple_of([value]) if self._function.is_block else value)

    def visit_Break(self, node: ast.Break | ast.Continue) -> ast.stmt:
        return type(node)() if self._in_plain_loop else ast.Return(runtime(type(node).__name__.upper()))

    visit_Continue = visit_Break

    def store_name(self, name: str, value: ast.expr) -> ast.expr:
        if name in self._function.global_names:
            return call("set_global", thunk(constant(None)), constant(name), value)
        return call("set_cell", thunk(load(name)), value, constant(name not in self._function.nonlocal_names))

    def _is_local(self, target: ast.expr) -> bool:
        name = self.private(target.id) if isinstance(target, ast.Name) else None
        return name is not None and name not in self._function.global_names | self._function.nonlocal_names

    def _store(self, target: ast.expr, value: ast.expr) -> list[ast.stmt]:
        if self._is_local(target):
            return [ast.Assign([self.visit(target)], value)]
        if isinstance(target, ast.Name):
            return [ast.Expr(self.store_name(self.private(target.id), value))]
        if isinstance(target, ast.Attribute):
            name = constant(self.private(target.attr))
            return [ast.Expr(call("set_attribute", value, self.visit(target.value), name))]
        if isinstance(target, ast.Subscript):
            return [ast.Expr(call("set_item", value, self.visit(target.value), self.visit(target.slice)))]
        assert isinstance(target, ast.Tuple | ast.List)
        names, stores = list[ast.expr](), []
        for part in target.elts:
            inner = part.value if isinstance(part, ast.Starred) else part
            name = ast.Name(self._fresh(), ast.Store())
            names.append(name if inner is part else ast.Starred(name, ast.Store()))
            stores += self._store(inner, load(name.id))
        unpacked = value if isinstance(value, ast.Tuple) else call("items", value)
        return [ast.Assign([ast.Tuple(names, ast.Store())], unpacked), *stores]

    def visit_Assign(self, node: ast.Assign) -> list[ast.stmt]:
        if len(node.targets) == 1:
            return self._store(node.targets[0], self.visit(node.value))
        value = self._fresh()
        stores = [x for target in node.targets for x in self._store(target, load(value))]
        return [assign(value, self.visit(node.value)), *stores]

    def visit_AnnAssign(self, node: ast.AnnAssign) -> list[ast.stmt]:
        return self._store(node.target, self.visit(node.value)) if node.value else [ast.Pass()]

    def visit_AugAssign(self, node: ast.AugAssign) -> list[ast.stmt]:
        def combined(old: ast.expr) -> ast.expr:
            return call("operate", number_of(node.op, IN_PLACE), old, self.visit(node.value))

        target = node.target
        if isinstance(target, ast.Name):
            return self._store(target, combined(self.visit(ast.copy_location(load(target.id), target))))
        holder, key = self._fresh(), self._fresh()
        is_attribute = isinstance(target, ast.Attribute)
        kind = "attribute" if is_attribute else "item"
        part = (
            constant(self.private(target.attr))
            if isinstance(target, ast.Attribute)
            else self.visit(target.slice)
        )
        stored = call(f"set_{kind}", combined(call(kind, load(holder), load(key))), load(holder), load(key))
        return [assign(holder, self.visit(target.value)), assign(key, part), ast.Expr(stored)]

    def visit_Delete(self, node: ast.Delete) -> list[ast.stmt]:
        targets = [x for target in node.targets for x in getattr(target, "elts", [target])]
        return [x for target in targets for x in self._delete(target)]

    def _delete(self, target: ast.expr) -> list[ast.stmt]:
        return (
            [ast.Delete([self.visit(target)])]
            if self._is_local(target)
            else self._store(target, runtime("MISSING"))
        )

    def visit_Raise(self, node: ast.Raise) -> ast.stmt:
        return ast.Raise(node.exc and call("own_error", self.visit(node.exc)), self.visit(node.cause))

    def visit_Assert(self, node: ast.Assert) -> ast.stmt:
        check = call(
            "check", self.test(node.test), thunk(tuple_of(self.visit([node.msg] if node.msg else [])))
        )
        return ast.If(load("__debug__"), [ast.Expr(check)], [])

    def visit_If(self, node: ast.If) -> Any:
        if self._stays_plain(node):
            return self._plain(node, test=call("decided", self.test(node.test)))
        made: list[ast.stmt] = []
        blocks = self._block(made, node.body), self._block(made, node.orelse)
        return self._run(made, node, call("branch", self.test(node.test), *blocks))

    def _plain_loop(self, node: ast.While | ast.For, first: list[ast.stmt], **fields: Any) -> Any:
        with self._within(_in_plain_loop=True):
            body = first + self._statements(node.body)
        return self._plain(node, body=body, **fields)

    def visit_While(self, node: ast.While) -> Any:
        if self._stays_plain(node):
            return self._plain_loop(node, [], test=call("decided", self.test(node.test)))
        made: list[ast.stmt] = []
        blocks = self._block(made, node.body), self._block(made, node.orelse)
        return self._run(made, node, call("while_loop", thunk(self.test(node.test)), *blocks))

    def visit_For(self, node: ast.For) -> Any:
        if self._stays_plain(node):
            name, items = self._fresh(), call("items", self.visit(node.iter))
            first = self._store(node.target, load(name))
            return self._plain_loop(node, first, target=ast.Name(name, ast.Store()), iter=items)
        made: list[ast.stmt] = []
        blocks = self._block(made, node.body, node.target), self._block(made, node.orelse)
        has_jumps = constant(contains(node.body, *_JUMPS))
        return self._run(made, node, call("for_loop", self.visit(node.iter), *blocks, has_jumps))

    def visit_Try(self, node: ast.Try) -> Any:
        if self._stays_plain(node):
            return self._plain(node)
        made: list[ast.stmt] = []
        handlers = []
        for handler in node.handlers:
            caught = thunk(self.visit(handler.type)) if handler.type else thunk(load("BaseException"))
            target = ast.copy_location(ast.Name(handler.name or self._fresh(), ast.Store()), handler)
            made += [] if handler.name else [declare(target.id)]
            handlers.append(tuple_of([caught, self._block(made, handler.body, target)]))
        blocks = [self._block(made, block) for block in (node.body, node.orelse, node.finalbody)]
        return self._run(made, node, call("attempt", *blocks, tuple_of(handlers)))

    def visit_With(self, node: ast.With) -> Any:
        if self._stays_plain(node):
            return self._plain(node)
        first, *others = node.items
        body = [ast.copy_location(ast.With(others, node.body), node)] if others else node.body
        target = first.optional_vars or ast.copy_location(ast.Name(self._fresh(), ast.Store()), node)
        made = [declare(target.id)] if isinstance(target, ast.Name) and not first.optional_vars else []
        block = self._block(made, body, target)
        return self._run(made, node, call("managed", self.visit(first.context_expr), block))

    def visit_Match(self, node: ast.Match) -> Any:
        subject, rest = self._fresh(), list[ast.stmt]()
        for case in reversed(node.cases):
            test = _test_of(case.pattern, load(subject))
            if test is None:
                return self.copy(node, subject=call("untraced", self.visit(node.subject)))
            test = ast.BoolOp(ast.And(), [test, case.guard]) if case.guard else test
            rest = [ast.fix_missing_locations(ast.copy_location(ast.If(test, case.body, rest), case.pattern))]
        return [assign(subject, self.visit(node.subject)), *self._statements(rest)]


def _declarations(global_names: set[str], nonlocal_names: set[str]) -> list[ast.stmt]:
    declarations = ast.Global(sorted(global_names)), ast.Nonlocal(sorted(nonlocal_names))
    return [declaration for declaration in declarations if declaration.names]


def _test_of(pattern: ast.pattern, subject: ast.expr) -> ast.expr | None:
    """The expression that matches a pattern of values, if it is one."""
    if isinstance(pattern, ast.MatchValue):
        return ast.Compare(subject, [ast.Eq()], [pattern.value])
    if isinstance(pattern, ast.MatchSingleton):
        return ast.Compare(subject, [ast.Is()], [constant(pattern.value)])
    tests: list[ast.expr | None] = [constant(True)]
    if isinstance(pattern, ast.MatchOr):
        tests = [_test_of(part, subject) for part in pattern.patterns]
    elif isinstance(pattern, ast.MatchAs):
        tests += [_test_of(pattern.pattern, subject)] if pattern.pattern else []
        tests += (
            [tuple_of([ast.NamedExpr(ast.Name(pattern.name, ast.Store()), subject)])] if pattern.name else []
        )
    elif isinstance(pattern, ast.MatchSequence):
        tests.append(call("is_sequence_of", subject, constant(len(pattern.patterns))))
        parts = enumerate(pattern.patterns)
        tests += [_test_of(part, ast.Subscript(subject, constant(at), ast.Load())) for at, part in parts]
    else:
        return None
    known = [test for test in tests if test is not None]
    connective = ast.Or() if isinstance(pattern, ast.MatchOr) else ast.And()
    return ast.BoolOp(connective, known) if len(known) == len(tests) else None
