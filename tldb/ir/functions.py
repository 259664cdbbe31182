"""The built-in functions: what each takes and gives, and its SQL. The tensor engine has the same names."""

from __future__ import annotations

from dataclasses import dataclass

from tldb.ir.types import BOOLEAN, DATE, FLOAT, INTEGER, TEXT, TIMESTAMP, Type


@dataclass(frozen=True)
class Function:
    takes: str  # a letter for each argument: Number, Float (a number, converted), Integer, Text, Date, dUration, Any
    gives: Type | None  # None: the common type of the arguments
    sql: str = ""  # in DuckDB's dialect, over a, b and c; empty where the SQL generator has a case of its own
    keeps_zero: bool = False  # f(0) = 0, so a sparse argument gives a sparse result
    optional: int = 0  # how many of the last arguments may be left out
    variadic: bool = False  # the last argument may be repeated


def _real(sql: str, keeps_zero: bool = False) -> Function:
    return Function("F", FLOAT, sql, keeps_zero)


_SOFTPLUS = "CASE WHEN a > 36 THEN a WHEN a < -18 THEN EXP(a) ELSE LN(1 + EXP(a)) END"
_GELU = "a * (1 + TANH(SQRT(2 / PI()) * (a + CAST(0.044715 AS DOUBLE) * a * a * a))) / 2"

MATHEMATICS = {
    "abs": Function("N", None, "ABS(a)", keeps_zero=True),
    "relu": Function("N", None, "CASE WHEN a < 0 THEN 0 ELSE a END", keeps_zero=True),
    "step": Function("N", INTEGER, keeps_zero=True),
    "sign": Function("N", INTEGER, keeps_zero=True),
    "floor": Function("N", None, "FLOOR(a)", keeps_zero=True),
    "ceil": Function("N", None, "CEIL(a)", keeps_zero=True),
    "round": Function("NI", None, keeps_zero=True, optional=1),
    "min": Function("AA", None, variadic=True),
    "max": Function("AA", None, variadic=True),
    "pow": Function("FF", FLOAT, "POWER(a, b)"),
    "sqrt": _real("SQRT(a)", keeps_zero=True),
    "exp": _real("EXP(a)"),
    "log": _real("LN(a)"),
    "log2": _real("LOG2(a)"),
    "log10": _real("LOG10(a)"),
    "log1p": _real("CASE WHEN ABS(a) < 1e-5 THEN a - a * a / 2 ELSE LN(1 + a) END", keeps_zero=True),
    "sin": _real("SIN(a)", keeps_zero=True),
    "cos": _real("COS(a)"),
    "tan": _real("TAN(a)", keeps_zero=True),
    "asin": _real("ASIN(a)", keeps_zero=True),
    "acos": _real("ACOS(a)"),
    "atan": _real("ATAN(a)", keeps_zero=True),
    "atan2": Function("FF", FLOAT, "ATAN2(a, b)"),
    "sinh": _real("SINH(a)", keeps_zero=True),
    "cosh": _real("COSH(a)"),
    "tanh": _real("TANH(a)", keeps_zero=True),
    "sig": _real("1 / (1 + EXP(-a))"),
    "softplus": _real(_SOFTPLUS),
    "gelu": _real(_GELU, keeps_zero=True),
    "pi": Function("", FLOAT, "PI()"),
    "inf": Function("", FLOAT, "CAST('Infinity' AS DOUBLE)"),
    "int": Function("A", INTEGER, keeps_zero=True),
    "float": Function("A", FLOAT, "CAST(a AS DOUBLE)", keeps_zero=True),
    "if": Function("NAA", None),
    "coalesce": Function("AA", None, variadic=True),
    "dropout": Function("FF", FLOAT, "a", keeps_zero=True),
    "stop_gradient": Function("N", None, "a", keeps_zero=True),
}

TEXT_AND_DATES = {
    "text": Function("A", TEXT, "CAST(a AS VARCHAR)"),
    "lower": Function("T", TEXT, "LOWER(a)"),
    "upper": Function("T", TEXT, "UPPER(a)"),
    "trim": Function("T", TEXT, "TRIM(a)"),
    "length": Function("T", INTEGER, "LENGTH(a)"),
    "left": Function("TI", TEXT, "LEFT(a, b)"),
    "right": Function("TI", TEXT, "RIGHT(a, b)"),
    "substr": Function("TII", TEXT, "SUBSTRING(a, b, c)"),
    "replace": Function("TTT", TEXT, "REPLACE(a, b, c)"),
    "split_part": Function("TTI", TEXT, "SPLIT_PART(a, b, c)"),
    "contains": Function("TT", BOOLEAN, "CONTAINS(a, b)"),
    "starts_with": Function("TT", BOOLEAN, "STARTS_WITH(a, b)"),
    "ends_with": Function("TT", BOOLEAN, "ENDS_WITH(a, b)"),
    "like": Function("TT", BOOLEAN, "a LIKE b"),
    "regexp": Function("TT", BOOLEAN, "REGEXP_MATCHES(a, b)"),
    "date": Function("A", DATE, "CAST(a AS DATE)"),
    "timestamp": Function("A", TIMESTAMP, "CAST(a AS TIMESTAMP)"),
    "make_date": Function("III", DATE, "MAKE_DATE(a, b, c)"),
    "year": Function("D", INTEGER, "EXTRACT(YEAR FROM a)"),
    "quarter": Function("D", INTEGER, "EXTRACT(QUARTER FROM a)"),
    "month": Function("D", INTEGER, "EXTRACT(MONTH FROM a)"),
    "week": Function("D", INTEGER, "EXTRACT(WEEK FROM a)"),
    "day": Function("D", INTEGER, "EXTRACT(DAY FROM a)"),
    "weekday": Function("D", INTEGER, "EXTRACT(ISODOW FROM a)"),
    "hour": Function("D", INTEGER, "EXTRACT(HOUR FROM a)"),
    "minute": Function("D", INTEGER, "EXTRACT(MINUTE FROM a)"),
    "days": Function("U", FLOAT, "EPOCH(a) / 86400"),
    "hours": Function("U", FLOAT, "EPOCH(a) / 3600"),
    "seconds": Function("U", FLOAT, "EPOCH(a)"),
}

FUNCTIONS = MATHEMATICS | TEXT_AND_DATES
ALIASES = {"sigmoid": "sig", "ln": "log"}

NORMALISERS = ("softmax", "log_softmax")
RANKS = ("rank", "dense_rank", "row_number")
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
CONDITIONS = (*COMPARISONS, "and", "or", "not", "is null", "=", "in")
# `listed`(c, x) is x where c holds and 0 elsewhere: an element that is not listed is a zero that even infinity keeps.
OPERATORS = (*CONDITIONS, "+", "*", "/", "%", "^", "neg", "listed")
