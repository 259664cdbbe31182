"""Built-in functions of values that are neither NULL nor absent."""

import calendar
import math
import operator
import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Decimal
from functools import reduce

import numpy as np


@dataclass(frozen=True)
class Months:
    count: int

    def __neg__(self):
        return Months(-self.count)

    def __mul__(self, times):
        return Months(self.count * times)

    __rmul__ = __mul__

    def __radd__(self, moment):
        year, month = divmod(moment.year * 12 + moment.month - 1 + self.count, 12)
        return moment.replace(year, month + 1, min(moment.day, calendar.monthrange(year, month + 1)[1]))


DURATIONS = {
    "s": timedelta(seconds=1),
    "min": timedelta(minutes=1),
    "h": timedelta(hours=1),
    "d": timedelta(days=1),
    "w": timedelta(weeks=1),
    "mo": Months(1),
    "y": Months(12),
}


def timestamp(moment):
    if isinstance(moment, str):
        moment = datetime.fromisoformat(moment)
    if not isinstance(moment, datetime):
        return datetime.combine(moment, time())
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment


def alike(a, b):
    """Two operands in their common type: a decimal gives way to a float, and a date to a timestamp."""
    types = {type(a), type(b)}
    if types == {Decimal, float}:
        return float(a), float(b)
    if types == {date, datetime}:
        return timestamp(a), timestamp(b)
    if type(a) is date and type(b) is timedelta and b.seconds:
        return timestamp(a), b
    return a, b


def add(*values):
    return reduce(lambda a, b: operator.add(*alike(a, b)), values)


def multiply(*values):
    return reduce(lambda a, b: operator.mul(*alike(a, b)), values)


def negate(value):
    # The parser writes `a - b` as `a + neg(b)`, also between dates.
    return Subtracted(value) if isinstance(value, date) else -value


@dataclass(frozen=True)
class Subtracted:
    moment: date

    def __radd__(self, later):
        return timestamp(later) - timestamp(self.moment)


def ieee(function):
    """On floats, with infinity or NaN where Python would raise."""

    def apply(*values):
        with np.errstate(all="ignore"):
            return float(function(*map(np.float64, values)))

    return apply


def remainder(a, b):
    if b == 0:
        return None
    a, b = alike(a, b)
    return abs(a) % abs(b) * (-1 if a < 0 else 1)


def rounded(x, digits=0):
    return type(x)(Decimal(x).quantize(Decimal(1).scaleb(-digits), ROUND_HALF_UP)) if math.isfinite(x) else x


def size(value):
    """A sort key under which NaN is the greatest value."""
    return (1, 0) if value != value else (0, value)


def like(text, pattern):
    expression = "".join({"%": ".*", "_": "."}.get(character, re.escape(character)) for character in pattern)
    return re.fullmatch(expression, text, re.DOTALL) is not None


def comparison(test):
    return lambda a, b: test(*alike(a, b))


COMPARISONS = {
    "==": comparison(operator.eq),
    "=": comparison(operator.eq),
    "!=": comparison(operator.ne),
    "<": comparison(operator.lt),
    "<=": comparison(operator.le),
    ">": comparison(operator.gt),
    ">=": comparison(operator.ge),
    "in": lambda i, start, stop: i in range(start, stop),
}

KEEP_ZERO = {
    "neg": negate,
    "abs": abs,
    "relu": lambda x: max(x, 0, key=size),
    "gelu": lambda x: x * (1 + math.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2,
    "step": lambda x: int(x > 0),
    "sign": lambda x: (x > 0) - (x < 0),
    "floor": lambda x: type(x)(math.floor(x)) if math.isfinite(x) else x,
    "ceil": lambda x: type(x)(math.ceil(x)) if math.isfinite(x) else x,
    "round": rounded,
    **{name: ieee(getattr(np, name)) for name in ("sqrt", "log1p", "sin", "tan", "asin", "atan", "sinh", "tanh")},
    "int": int,
    "float": float,
    "stop_gradient": lambda x: x,
    "dropout": lambda x, rate: x,
}

MATHEMATICS = {
    "+": add,
    "*": multiply,
    "/": ieee(np.divide),
    "%": remainder,
    "^": ieee(np.power),
    **{name: ieee(getattr(np, name)) for name in ("exp", "log", "log2", "log10", "cos", "acos", "cosh", "atan2")},
    "pow": ieee(np.power),
    "sig": ieee(lambda x: 1 / (1 + np.exp(-x))),
    "softplus": ieee(lambda x: np.logaddexp(0, x)),
    "min": lambda *values: min(values, key=size),
    "max": lambda *values: max(values, key=size),
    "pi": lambda: math.pi,
    "inf": lambda: math.inf,
}

TEXT = {
    "text": lambda x: str(x).lower() if isinstance(x, bool) else str(x),
    "lower": str.lower,
    "upper": str.upper,
    "trim": lambda s: s.strip(" "),
    "length": len,
    "left": lambda s, n: s[:n],
    "right": lambda s, n: s[max(len(s) - n, 0) :],
    "substr": lambda s, start, n: s[start - 1 : start - 1 + n],
    "split_part": lambda s, separator, n: "".join(s.split(separator)[n - 1 : n]),
    "replace": str.replace,
    "contains": operator.contains,
    "starts_with": str.startswith,
    "ends_with": str.endswith,
    "like": like,
    "regexp": lambda s, pattern: re.search(pattern, s) is not None,
}

TIME = {
    "date": lambda x: timestamp(x).date(),
    "timestamp": timestamp,
    "make_date": date,
    "year": lambda x: x.year,
    "quarter": lambda x: (x.month + 2) // 3,
    "month": lambda x: x.month,
    "week": lambda x: x.isocalendar().week,
    "day": lambda x: x.day,
    "weekday": lambda x: x.isoweekday(),
    "hour": lambda x: timestamp(x).hour,
    "minute": lambda x: timestamp(x).minute,
    "days": lambda x: x / DURATIONS["d"],
    "hours": lambda x: x / DURATIONS["h"],
    "seconds": lambda x: x / DURATIONS["s"],
}

FUNCTIONS = COMPARISONS | KEEP_ZERO | MATHEMATICS | TEXT | TIME
ALIASES = {"sigmoid": "sig", "ln": "log"}

# Each combines one or more values.
OPERATORS = {
    "sum": lambda values: add(*values),
    "min": lambda values: min(values, key=size),
    "max": lambda values: max(values, key=size),
    "avg": lambda values: float(add(*values)) / len(values),
}


def log_softmax(key, group):
    peak = max(map(float, group.values()))
    return float(group[key]) - peak - math.log(sum(math.exp(float(x) - peak) for x in group.values()))


def greater(key, group):
    return [size(x) for x in group.values() if size(x) > size(group[key])]


def row_number(key, group):
    def last_if_null(key):
        return [(part is None, part) for part in key]

    tied = sorted((other for other in group if size(group[other]) == size(group[key])), key=last_if_null)
    return 1 + len(greater(key, group)) + tied.index(key)


# Each takes an element's key, and the arguments of all the elements of its group by key.
RANKS = {
    "rank": lambda key, group: 1 + len(greater(key, group)),
    "dense_rank": lambda key, group: 1 + len(set(greater(key, group))),
    "row_number": row_number,
}
WITHIN_GROUP = {"softmax": lambda key, group: math.exp(log_softmax(key, group)), "log_softmax": log_softmax, **RANKS}
