"""The types of a clause's variables and expressions, given the signatures of what it reads."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce

from tldb.errors import Error
from tldb.ir import types
from tldb.ir.body import schedule
from tldb.ir.expr import (
    Access,
    Atom,
    Call,
    Const,
    Duration,
    Expr,
    Reduce,
    Var,
    Wildcard,
    Window,
    accesses,
    is_call,
    signed_terms,
    variables,
)
from tldb.ir.functions import COMPARISONS, FUNCTIONS, RANKS
from tldb.ir.module import Clause, Signature
from tldb.ir.printer import show
from tldb.ir.semiring import AVG, BY_REDUCER, SUM, Semiring
from tldb.ir.types import BOOLEAN, DATE, DURATION, FLOAT, INTEGER, TEXT, TIMESTAMP, UNKNOWN, Type

_MOST_EXACT_SCALE = 18  # a product of decimals with more places than this is a float
_WANTED = {"N": "a number", "F": "a number", "I": "an integer", "T": "text", "D": "a date", "U": "a duration"}


class Typing:
    """The types within one clause. Asking for the type of an expression also checks it."""

    def __init__(self, clause: Clause, signatures: Mapping[str, Signature]) -> None:
        self._signatures = signatures
        self._known: dict[int, tuple[Expr, Type]] = {}
        self.variables: dict[str, Type] = {}
        self._origins: dict[str, Access] = {}
        for atom in clause.atoms:
            self._learn(atom, variables(atom))
        targets = (literal.children[0] for literal in clause.body if is_call(literal, "=", "in"))
        settled = {*schedule(clause.body).bound, *(target.name for target in targets if isinstance(target, Var))}
        free = [name for name in clause.variables if name not in settled]
        for access in accesses(*clause.parts):
            self._learn(access, [name for name in variables(access) if name not in settled])
        for binder in schedule(clause.body, free).binders:
            (name,) = variables(binder.args[0])
            self.variables[name] = self.of(binder.args[1]) if binder.name == "=" else INTEGER

    def of(self, expr: Expr) -> Type:
        if id(expr) not in self._known:
            self._known[id(expr)] = expr, self._infer(expr)
        return self._known[id(expr)][1]

    def check_condition(self, expr: Expr) -> None:
        self._expect(expr, "N", "a condition")

    def combined(self, op: Semiring, value: Expr) -> Type:
        """The type of several such values, combined by an operator."""
        self._refuse_doubtful(value)
        if op in (SUM, AVG):
            self._expect(value, "N", f"`{op.name}`")
        return FLOAT if op is AVG else types.widened(self.of(value))

    def _learn(self, access: Access, names: Sequence[str]) -> None:
        for arg, type_ in zip(access.args, self._signatures[access.name].keys):
            if isinstance(arg, Var) and arg.name in names:
                met = types.common(old := self.variables.get(arg.name, UNKNOWN), type_)
                if met is None:
                    first = _brief(self._origins[arg.name])
                    raise Error(
                        f"`{arg.name}` is {type_} here, but {old} in `{first}`",
                        arg.span or access.span,
                        type_.doubt or old.doubt,
                    )
                self.variables[arg.name] = met
                if old == UNKNOWN:
                    self._origins[arg.name] = access

    def _infer(self, expr: Expr) -> Type:
        match expr:
            case Var(name):
                return self.variables.get(name, UNKNOWN)
            case Const(value):
                return types.of_value(value)
            case Access(name, args):
                signature = self._signatures[name]
                for arg, key in zip(args, signature.keys):
                    if not isinstance(arg, Wildcard) and types.common(self.of(arg), key) is None:
                        message = f"`{show(arg)}` is {self.of(arg)}, but `{name}` has {key} here"
                        raise Error(message, arg.span or expr.span, _conversion_hint(self.of(arg), key))
                return INTEGER if isinstance(expr, Atom) else signature.value or INTEGER
            case Reduce(name, (body,)):
                return self.combined(BY_REDUCER[name], body)
            case Window(name, (argument,)):
                self._refuse_doubtful(argument)
                self._expect(argument, "A" if name in RANKS else "N", f"`{name}`")
                return INTEGER if name in RANKS else FLOAT
        assert isinstance(expr, Call)
        return self._function(expr) if expr.name in FUNCTIONS else self._operator(expr)

    def _function(self, expr: Call) -> Type:
        function = FUNCTIONS[expr.name]
        for k, arg in enumerate(expr.args):
            self._expect(arg, function.takes[min(k, len(function.takes) - 1)], f"`{expr.name}`")
        if expr.name in ("min", "max"):
            self._refuse_doubtful(*expr.args)
        if function.gives:
            return function.gives
        if "A" not in function.takes:
            return types.widened(self.of(expr.args[0]))
        return self.meet(expr, expr.args[1:] if expr.name == "if" else expr.args)

    def _operator(self, expr: Call) -> Type:
        name, args = expr.name, expr.args
        if name in ("<", "<=", ">", ">=", "+"):
            self._refuse_doubtful(*args)
        if name in (*COMPARISONS, "="):
            self.meet(expr, args)
            return BOOLEAN
        if name in ("is null", "and", "or", "not", "in"):
            for arg in args:
                self._expect(arg, {"is null": "A", "in": "I"}.get(name, "N"), f"`{name}`")
            return BOOLEAN
        if name == "listed":
            return self.of(args[1])
        if name == "+":
            return self.partial_sums(expr)[-1]
        if name in ("*", "neg") and [self.of(arg) for arg in args if not self.of(arg).numeric] == [DURATION]:
            return DURATION
        if name == "/" and self.of(args[0]) == self.of(args[1]) == DURATION:
            return FLOAT
        for arg in args:
            self._expect(arg, "N", {"*": "a product", "neg": "`-`"}.get(name, f"`{name}`"))
        if name in ("/", "^"):
            return FLOAT
        result = types.widened(self.meet(expr, args))
        if name == "*" and result.kind == "decimal":
            scale = sum(self.of(arg).scale for arg in args)
            return types.decimal(scale) if scale <= _MOST_EXACT_SCALE else FLOAT
        return result

    def partial_sums(self, expr: Expr) -> list[Type]:
        """The type of a `+` after each of its terms."""
        (_, first), *rest = signed_terms(expr)
        totals = [self.of(first)]
        for (subtracted, term), written in zip(rest, expr.children[1:]):
            self._known[id(written)] = written, self.of(term)  # a date can be subtracted, though not negated
            total = _sum_type(totals[-1], subtracted, term, self.of(term))
            if total is None:
                action = f"subtract {self.of(term)} from" if subtracted else f"add {self.of(term)} to"
                raise Error(f"cannot {action} {totals[-1]}", term.span, _conversion_hint(totals[-1], self.of(term)))
            totals.append(total)
        return totals

    def meet(self, expr: Expr, args: Sequence[Expr]) -> Type:
        """The common type of some operands of an expression."""

        def step(total: Type, arg: Expr) -> Type:
            met = types.common(total, self.of(arg))
            if met is None:
                message = f"`{show(arg)}` is {self.of(arg)}, but `{show(args[0])}` is {total}"
                raise Error(message, arg.span or expr.span, _conversion_hint(total, self.of(arg)))
            return met

        return reduce(step, args, UNKNOWN)

    def _refuse_doubtful(self, *exprs: Expr) -> None:
        """Such text would be ordered by its letters, and so silently not as it was meant."""
        for expr in (expr for expr in exprs if not is_call(expr, "neg") and self.of(expr).doubt):
            hint = f"{self.of(expr).doubt}. If it is text, write `text({show(expr)})`"
            raise Error(f"`{show(expr)}` is text that looks like numbers or dates", expr.span, hint)

    def _expect(self, expr: Expr, letter: str, user: str) -> None:
        type_ = self.of(expr)
        fits = {"I": type_.kind == "integer", "T": type_ == TEXT, "D": type_.temporal, "U": type_ == DURATION}
        if letter != "A" and type_ != UNKNOWN and not fits.get(letter, type_.numeric):
            wanted = {"T": TEXT, "D": DATE}.get(letter, FLOAT)
            message = f"{user} needs {_WANTED[letter]}, but `{show(expr)}` is {type_}"
            raise Error(message, expr.span, _conversion_hint(type_, wanted))


def _sum_type(total: Type, subtracted: bool, term: Expr, type_: Type) -> Type | None:
    if total.numeric and type_.numeric:
        return types.widened(types.common(total, type_) or UNKNOWN)
    if UNKNOWN in (total, type_):
        return UNKNOWN
    if total == type_ == DURATION or (total.temporal and type_.temporal and subtracted):
        return DURATION
    if total.temporal and type_ == DURATION:
        whole_days = isinstance(term, Const) and isinstance(term.value, Duration) and term.value.unit in _DAY_UNITS
        return total if total != DATE or whole_days else TIMESTAMP
    if total == DURATION and type_.temporal and not subtracted:
        return types.common(type_, TIMESTAMP)
    return TEXT if total == type_ == TEXT and not subtracted else None


_DAY_UNITS = ("d", "w", "mo", "y")


def _conversion_hint(a: Type, b: Type) -> str | None:
    if a.doubt or b.doubt:
        return a.doubt or b.doubt
    if TEXT in (a, b) and (a.temporal or b.temporal):
        return 'make a date of text with `date(…)`, as in date("2020-01-31")'
    if TEXT in (a, b) and (a.numeric or b.numeric):
        return "convert with `int(…)`, `float(…)` or `text(…)`"
    if (a.numeric or b.numeric) and (a.temporal or b.temporal):
        return 'a date is written date("2020-01-31") and a duration `30d`; `year(…)` gives a number'
    if (a.numeric or b.numeric) and DURATION in (a, b):
        return "a duration is written `30d`, and `days(…)` makes a number of one"
    return None


def _brief(access: Access) -> str:
    return show(access) if len(access.args) <= 6 else f"{access.name}(…)"
