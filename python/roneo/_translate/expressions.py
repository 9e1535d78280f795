"""Rewrites expressions, so that each use of a value goes through `runtime`."""

from __future__ import annotations

import ast
from typing import Any

from .syntax import call, constant, contains, load, runtime, thunk, tuple_of

# The native `operate` knows the first few by their positions.
OPERATORS = (
    *(ast.Add, ast.Sub, ast.Mult, ast.Lt, ast.Gt, ast.LtE, ast.GtE, ast.Eq, ast.NotEq, ast.Div, ast.Pow),
    *(ast.FloorDiv, ast.Mod, ast.MatMult, ast.LShift, ast.RShift, ast.BitAnd, ast.BitOr, ast.BitXor),
    *(ast.Is, ast.IsNot, ast.In, ast.NotIn),
)
IN_PLACE = 64

_UNARY = {ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert"}


def number_of(operator: ast.AST, flags: int = 0) -> ast.expr:
    return constant(OPERATORS.index(type(operator)) | flags)


class Expressions:
    """Gives new trees, and leaves the old ones as they are."""

    def __init__(self, owner: str | None) -> None:
        # The class that the code is in, and the first parameter of the method.
        self.owner = owner
        self.receiver: str | None = None
        self.loaded: set[str] = set()

    def private(self, name: str) -> str:
        """The name as the compiler spells it in a class."""
        is_private = name.startswith("__") and not name.endswith("__")
        return f"_{self.owner.lstrip('_')}{name}" if is_private and self.owner else name

    def visit(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.visit(item) for item in node]
        if not isinstance(node, ast.AST):
            return node
        made = getattr(self, f"visit_{type(node).__name__}", self.copy)(node)
        return (
            [ast.copy_location(x, node) for x in made]
            if isinstance(made, list)
            else ast.copy_location(made, node)
        )

    def copy(self, node: Any, **fields: Any) -> Any:
        visited = {name: self.visit(getattr(node, name, None)) for name in node._fields if name not in fields}
        return ast.copy_location(type(node)(**visited, **fields), node)

    def store_name(self, name: str, value: ast.expr) -> ast.expr:
        raise NotImplementedError

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if isinstance(node.ctx, ast.Load):
            self.loaded.add(self.private(node.id))
        return ast.Name(self.private(node.id), node.ctx)

    def visit_arg(self, node: ast.arg) -> ast.arg:
        return ast.arg(self.private(node.arg))

    def visit_NamedExpr(self, node: ast.NamedExpr) -> ast.expr:
        return self.store_name(self.private(node.target.id), self.visit(node.value))

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        if not isinstance(node.ctx, ast.Load):
            return ast.Attribute(self.visit(node.value), self.private(node.attr), node.ctx)
        return call("attribute", self.visit(node.value), constant(self.private(node.attr)))

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        if not isinstance(node.ctx, ast.Load):
            return self.copy(node)
        return call("item", self.visit(node.value), self.visit(node.slice))

    def visit_Slice(self, node: ast.Slice) -> ast.expr:
        return call(
            "slice", *(self.visit(part or constant(None)) for part in (node.lower, node.upper, node.step))
        )

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        return call("operate", number_of(node.op), self.visit(node.left), self.visit(node.right))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, ast.Not):
            return call("negation", self.test(node.operand))
        if isinstance(node.operand, ast.Constant):
            return self.copy(node)
        return call("unary", constant(_UNARY[type(node.op)]), self.visit(node.operand))

    def visit_Compare(self, node: ast.Compare) -> Any:
        left, rights = self.visit(node.left), self.visit(node.comparators)
        if len(node.ops) == 1:
            return call("operate", number_of(node.ops[0]), left, rights[0])
        if _suspends(node):
            return self.copy(node)
        return call("chain", left, tuple_of(map(number_of, node.ops)), tuple_of(map(thunk, rights)))

    def test(self, node: ast.expr) -> Any:
        """An expression of which only the truth matters."""
        return self.visit_BoolOp(node, True) if isinstance(node, ast.BoolOp) else self.visit(node)

    def visit_BoolOp(self, node: ast.BoolOp, is_test: bool = False) -> Any:
        if _suspends(node):
            return self.copy(node)
        first, *others = map(self.test if is_test else self.visit, node.values)
        stops_at = constant(isinstance(node.op, ast.Or))
        for other in others:
            first = call("connect" if is_test else "first_that_is", stops_at, first, thunk(other))
        return ast.copy_location(first, node)

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        if _suspends(node):
            return self.copy(node)
        return call(
            "select", self.test(node.test), thunk(self.visit(node.body)), thunk(self.visit(node.orelse))
        )

    def visit_Call(self, node: ast.Call) -> ast.expr:
        if isinstance(node.func, ast.Name) and node.func.id == "super" and not node.args and self.receiver:
            return ast.Call(load("super"), [load("__class__"), load(self.receiver)], [])
        return ast.Call(
            call("callee", self.visit(node.func)), self.visit(node.args), self.visit(node.keywords)
        )

    def visit_FormattedValue(self, node: ast.FormattedValue) -> Any:
        return self.copy(node, value=call("shown", self.visit(node.value)))

    def visit_keyword(self, node: ast.keyword) -> ast.keyword:
        return ast.keyword(
            node.arg, self.visit(node.value) if node.arg else call("see", self.visit(node.value))
        )

    def visit_Starred(self, node: ast.Starred) -> Any:
        is_read = isinstance(node.ctx, ast.Load)
        return ast.Starred(call("items", self.visit(node.value)), node.ctx) if is_read else self.copy(node)

    def visit_YieldFrom(self, node: ast.YieldFrom) -> ast.expr:
        return ast.YieldFrom(call("items", self.visit(node.value)))

    def visit_List(self, node: ast.List) -> Any:
        return call("new", self.copy(node)) if isinstance(node.ctx, ast.Load) else self.copy(node)

    def visit_Set(self, node: ast.Set | ast.SetComp | ast.DictComp) -> ast.expr:
        return call("keyed", self.copy(node))

    visit_SetComp = visit_DictComp = visit_Set

    def visit_Dict(self, node: ast.Dict) -> ast.expr:
        values = [
            x if key else call("see", x) for key, x in zip(node.keys, self.visit(node.values), strict=True)
        ]
        return call("keyed", ast.Dict(self.visit(node.keys), values))

    def visit_comprehension(self, node: ast.comprehension) -> Any:
        tests = [call("decided", self.test(test)) for test in node.ifs]
        return self.copy(node, iter=call("items", self.visit(node.iter)), ifs=tests)

    def _filtered(self, node: ast.ListComp | ast.GeneratorExp) -> Any:
        """The last clause's filter may be traced: an item is then there only if it holds."""
        *outer, last = node.generators
        if not last.ifs:
            return self.copy(node)
        test = self.test(
            last.ifs[0] if len(last.ifs) == 1 else ast.copy_location(ast.BoolOp(ast.And(), last.ifs), node)
        )
        clauses = self.visit([*outer, ast.comprehension(last.target, last.iter, [], last.is_async)])
        optional = ast.GeneratorExp(call("optional", test, thunk(self.visit(node.elt))), clauses)
        present = ast.Call(runtime("present"), [optional], [])
        return (
            ast.List([ast.Starred(present, ast.Load())], ast.Load())
            if isinstance(node, ast.ListComp)
            else present
        )

    def visit_ListComp(self, node: ast.ListComp | ast.GeneratorExp) -> ast.expr:
        return call("new", self._filtered(node))

    visit_GeneratorExp = visit_ListComp


def _suspends(node: ast.expr) -> bool:
    """Whether it cannot move into a function of its own."""
    return contains([node], ast.Yield, ast.YieldFrom)
