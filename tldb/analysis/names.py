"""Decides what each name in a statement is: a variable, a constant, a function, or a relation or tensor."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tldb.analysis.symbols import Symbol, Symbols
from tldb.errors import Error, counted, suggestion
from tldb.ir.expr import (
    Access,
    Atom,
    Call,
    Const,
    Expr,
    Read,
    Reduce,
    Var,
    Wildcard,
    Window,
    call,
    descend,
    is_call,
    keys_of,
    substitute,
    variables,
    walk,
)
from tldb.ir.functions import ALIASES, FUNCTIONS, NORMALISERS, RANKS
from tldb.ir.semiring import BY_REDUCER, OR
from tldb.ir.types import BOOLEAN
from tldb.syntax.statements import QuotedAtom


class Names:
    """The names of one statement. An atom that is not the program's own is left for the database to explain."""

    def __init__(self, symbols: Symbols, parts: Sequence[Expr]) -> None:
        self._symbols = symbols
        self._variables = {name for node in walk(*parts) for name in self._bound_by(node)}
        self._taken = set(variables(*parts))
        self.bindings: list[Expr] = []  # literals that the body gains
        self.groups: tuple[tuple[str, ...], tuple[str, ...]] | None = None  # the head's plain and dotted indices

    def literal(self, expr: Expr) -> Expr:
        """A part of a body."""
        if is_call(expr, "()"):
            return self.literal(expr.children[0])
        if is_call(expr, "not", "and", "or"):
            return descend(expr, self.literal)
        if isinstance(expr, Atom) and not (self._is_function(expr) and _gives_truth(expr.name)):
            return self._access(expr, computed_keys=True)
        return self.value(expr)

    def value(self, expr: Expr) -> Expr:
        match expr:
            case Wildcard():
                raise Error("`_` can only be an argument of an atom", expr.span, "give the variable a name")
            case Var(name) if (symbol := self._symbols.defined.get(name)) and not symbol.arity:
                if name in self._variables:
                    message = f"`{name}` is both a variable of this statement and a scalar, defined {symbol.place}"
                    raise Error(message, expr.span, "rename one of them")
                return self.value(Read(name, (), span=expr.span))
            case Read(name, ()):
                return self._bare(expr)
            case Atom() if self._is_function(expr):
                return self._call(expr)
            case Access():
                return self._access(expr)
            case Reduce():
                return self._reduce(expr)
        return descend(expr, self.value)

    def argument(self, expr: Expr) -> Expr:
        """An argument of a rule's head, or of an atom in a body. One that reads a tensor is bound beforehand."""
        result = expr if isinstance(expr, Var) else self.value(expr)
        if not _reads_elements(result):
            return result
        variable = Var(self._fresh("x"), span=expr.span)
        self.bindings.append(call("=", variable, result, span=expr.span))
        return variable

    def index(self, expr: Expr) -> Expr:
        if isinstance(expr, Wildcard):
            raise Error("a tensor's index needs a name", expr.span, "an index that the head lacks is summed")
        result = expr if isinstance(expr, Var) else self.value(expr)
        if not isinstance(result, Var) and (variables(result) or _reads_elements(result)):
            hint = "bind the index in the body instead, as in `S[u] = … :- t in 0..N, u = t + 1`"
            raise Error("index functions are not supported", expr.span, hint)
        return result

    def _fresh(self, name: str) -> str:
        while name in self._taken:
            name += "'"
        self._taken.add(name)
        return name

    def _bound_by(self, node: Expr) -> tuple[str, ...]:
        if isinstance(node, Access) and not (isinstance(node, Atom) and self._is_function(node)):
            return keys_of(node)
        return variables(*node.children[:1]) if is_call(node, "=", "in") else ()

    def _is_function(self, atom: Atom) -> bool:
        if atom.name in self._symbols.defined or atom.columns or isinstance(atom, QuotedAtom):
            return False
        return any(atom.name in names for names in (FUNCTIONS, ALIASES, NORMALISERS, RANKS))

    def _bare(self, expr: Read) -> Expr:
        name, symbols = expr.name, self._symbols
        symbol = symbols.defined.get(name)
        if isinstance(value := symbols.scalars.get(name), Const):
            return replace(value, span=expr.span)
        if name in symbols.constants and (symbol is None or symbol.arity or symbol.op is OR):
            return Const(name, span=expr.span)
        if symbol:
            return self._access(expr)
        ways = f'a variable starts in lower case (`{name[0].lower()}{name[1:]}`), and text takes quotes (`"{name}"`)'
        known = [*symbols.constants, *(name for name, symbol in symbols.defined.items() if not symbol.arity)]
        hint = suggestion(name, known) or ways
        raise Error(f"unknown name `{name}`: it is no scalar, and occurs in no fact", expr.span, hint)

    def _access(self, access: Access, computed_keys: bool = False) -> Expr:
        symbol = self._symbols.defined.get(access.name)
        columns = access.columns if isinstance(access, Atom) else ()
        if symbol:
            _check_use(access, symbol)
            if symbol.op is not OR:
                return access.with_args(map(self.index, access.args))
        if symbol is None and isinstance(access, Atom) and not computed_keys and any(map(_reads_elements, access.args)):
            raise Error(f"unknown function `{access.name}`", access.span, function_hint(access.name))
        resolve = self.argument if computed_keys else self.index
        args = tuple(arg if isinstance(arg, Wildcard) else resolve(arg) for arg in access.args)
        return Atom(access.name, args, columns=columns, span=access.span)

    def _call(self, atom: Atom) -> Expr:
        name = ALIASES.get(atom.name, atom.name)
        function = FUNCTIONS.get(name)
        most = len(function.takes) if function else 1
        least = most - (function.optional if function else 0)
        if len(atom.args) < least or (len(atom.args) > most and not (function and function.variadic)):
            wanted = ("at least " if function and function.variadic else "") + counted(least, "argument")
            hint = function_hint(name) if name in BY_REDUCER else None
            raise Error(f"`{atom.name}` takes {wanted}, not {len(atom.args)}", atom.span, hint)
        args = tuple(map(self.value, atom.args))
        if function:
            return Call(name, args, span=atom.span)
        if not self.groups or not self.groups[1]:
            hint = f"mark that index of the head with a dot, as in `P[n, c.] = {name}(S[n, c])`"
            raise Error(f"`{name}` needs an index to work along", atom.span, hint)
        return Window(name, args, *self.groups, span=atom.span)

    def _reduce(self, expr: Reduce) -> Expr:
        """Each reduction gets indices of its own, so that no later stage has to mind scopes."""
        renamed = {}
        for index in expr.indices:
            if index not in variables(*expr.args) or index in renamed:
                raise Error(f"`{expr.name}` has nothing to reduce over `{index}`", expr.span)
            renamed[index] = self._fresh(index)
        body = substitute(self.value(expr.args[0]), {old: Var(new) for old, new in renamed.items()})
        return replace(expr, args=(body,), indices=tuple(renamed.values()))


def function_hint(name: str) -> str | None:
    if name in (*BY_REDUCER, "avg"):
        head = f"`R[x] {'' if name == 'sum' else 'avg' if name == 'mean' else name}= y :- …`"
        return f"to reduce over an index, write `{name}(j: …)`; a head does it for a body's matches, as in {head}"
    if name == "count":
        return "to count the matches of a body, sum 1: `R[x] = 1 :- …`"
    if name == "concat":
        return "`concat` of tensors is not supported; text is joined with `+`"
    return suggestion(name, [*FUNCTIONS, *NORMALISERS, *RANKS])


def _reads_elements(expr: Expr) -> bool:
    return any(isinstance(node, Access | Reduce) and node.args for node in walk(expr))


def _gives_truth(name: str) -> bool:
    return name in FUNCTIONS and FUNCTIONS[name].gives == BOOLEAN


def _check_use(access: Access, symbol: Symbol) -> None:
    name = access.name
    if isinstance(access, Atom) and symbol.op is not OR:
        hint = f"read it with square brackets, as in `{name}[i] > 0`" if symbol.arity else f"a product is `{name} (…)`"
        raise Error(f"`{name}` is {symbol.kind}, not a relation or a function", access.span, hint)
    if isinstance(access, Atom) and access.columns:
        raise Error(f"`{name}` is not a table, so its arguments go by position", access.span)
    if len(access.args) != symbol.arity:
        raise Error(f"`{name}` has {symbol.shape} {symbol.place}, but {len(access.args)} here", access.span)
