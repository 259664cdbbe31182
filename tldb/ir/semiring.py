"""The ways in which a definition combines what its matches give, and the laws that rewrites may rely on."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Semiring:
    name: str  # also that of the SQL aggregate and of the tensor engine's reduction
    symbol: str
    times: str | None  # the operator that distributes over it, so that a join may be reduced a part at a time
    idempotent: bool  # a repeated contribution changes nothing, so recursion need only follow what is new
    absent: bool  # an element without contributions has no value, where otherwise it is 0

    def __repr__(self) -> str:
        return self.name


OR = Semiring("or", ":-", times="and", idempotent=True, absent=False)
SUM = Semiring("sum", "=", times="*", idempotent=False, absent=False)
MIN = Semiring("min", "min=", times="+", idempotent=True, absent=True)
MAX = Semiring("max", "max=", times="+", idempotent=True, absent=True)
AVG = Semiring("avg", "avg=", times=None, idempotent=False, absent=True)

BY_SYMBOL = {"+=": SUM} | {op.symbol: op for op in (SUM, MIN, MAX, AVG)}
BY_REDUCER = {"sum": SUM, "min": MIN, "max": MAX, "mean": AVG}
REDUCER = {op: name for name, op in BY_REDUCER.items()}
