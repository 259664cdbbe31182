"""The IR as program text."""

from __future__ import annotations

import datetime
import json
import re

from tldb.ir.expr import Atom, Call, Const, Duration, Expr, Read, Reduce, Scalar, Var, Window, is_call
from tldb.ir.functions import COMPARISONS
from tldb.ir.module import Clause, Definition
from tldb.ir.semiring import Semiring

_OR, _AND, _NOT, _COMPARISON, _SUM, _PRODUCT, _SIGN, _POWER, _TIGHT = range(9)


def show(expr: Expr, binding: int = _OR) -> str:
    """The expression, in brackets if it binds less tightly than its place needs."""
    text, strength = _show(expr)
    return text if strength >= binding else f"({text})"


def show_value(value: Scalar) -> str:
    if isinstance(value, bool | str):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, datetime.date):
        return f'{"timestamp" if isinstance(value, datetime.datetime) else "date"}("{value}")'
    return f"{value.amount}{value.unit}" if isinstance(value, Duration) else repr(value)


def show_name(name: str) -> str:
    return name if re.fullmatch(r"[^\W\d][\w'.]*", name) else "`" + name.replace("`", "``") + "`"


def show_clause(name: str, op: Semiring, clause: Clause) -> str:
    body = f" :- {_list(clause.body)}" if clause.body else ""
    if clause.value is None:
        return show(Atom(name, clause.head)) + body
    return f"{show(Read(name, clause.head))} {op.symbol} {show(clause.value)}{body}"


def show_definition(definition: Definition) -> list[str]:
    return [show_clause(definition.name, definition.op, clause) for clause in definition.clauses]


def _list(exprs: tuple[Expr, ...]) -> str:
    return ", ".join(map(show, exprs))


def _show(expr: Expr) -> tuple[str, int]:
    match expr:
        case Var(name):
            return name, _TIGHT
        case Const(value):
            text = show_value(value)
            return text, _SIGN if text.startswith("-") else _TIGHT
        case Atom(name, args, _, columns) if columns:
            pairs = (f"{show_name(column.name)}: {show(arg)}" for column, arg in zip(columns, args))
            return f"{show_name(name)}({', '.join(pairs)})", _TIGHT
        case Atom(name, args):
            return f"{show_name(name)}({_list(args)})", _TIGHT
        case Read(name, args):
            return f"{show_name(name)}[{_list(args)}]" if args else show_name(name), _TIGHT
        case Reduce(name, (body,), indices):
            return f"{name}({', '.join(indices)}: {show(body)})", _TIGHT
        case Window(name, (argument,), _, along):
            return f"{name}({', '.join(f'{index}.' for index in along)}: {show(argument)})", _TIGHT
        case Call(name, args):
            return _show_call(name, args)
    return "_", _TIGHT


def _show_call(name: str, args: tuple[Expr, ...]) -> tuple[str, int]:
    match name:
        case "or" | "and":
            strength = _OR if name == "or" else _AND
            return f" {name} ".join(show(arg, strength + 1) for arg in args), strength
        case "not" if is_call(args[0], "is null"):
            return f"{show(args[0].children[0], _SUM)} is not null", _COMPARISON
        case "not":
            return f"not {show(args[0], _NOT)}", _NOT
        case "is null":
            return f"{show(args[0], _SUM)} is null", _COMPARISON
        case "in":
            return f"{show(args[0], _SUM)} in {show(args[1], _SUM)}..{show(args[2], _SUM)}", _COMPARISON
        case _ if name in (*COMPARISONS, "="):
            return f"{show(args[0], _SUM)} {name} {show(args[1], _SUM)}", _COMPARISON
        case "+":
            rest = (
                f"- {show(arg.children[0], _PRODUCT)}" if is_call(arg, "neg") else f"+ {show(arg, _PRODUCT)}"
                for arg in args[1:]
            )
            return " ".join((show(args[0], _SUM), *rest)), _SUM
        case "*":
            return " ".join((show(args[0], _SIGN), *(show(arg, _POWER) for arg in args[1:]))), _PRODUCT
        case "/" | "%":
            return f"{show(args[0], _PRODUCT)} {name} {show(args[1], _SIGN)}", _PRODUCT
        case "neg":
            return f"-{show(args[0], _POWER)}", _SIGN
        case "^":
            return f"{show(args[0], _TIGHT)}^{show(args[1], _SIGN)}", _POWER
        case "()":
            return f"({show(args[0])})", _TIGHT
        case "listed":
            return _show(args[1])
    return f"{name}({_list(args)})", _TIGHT
