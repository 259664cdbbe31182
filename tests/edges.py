"""Every function and operator, with the values at which databases part ways."""

import itertools
from datetime import UTC, date, datetime
from decimal import Decimal
from math import inf, nan

import pyarrow as pa

_FLOATS = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.0, 0.49999999999999994, 1e-7, 720.0, -800.0, 1e20, inf, -inf, nan, None]
_INTEGERS = [0, 1, -1, 7, -3, 2**31 - 1, 2**53 + 1, None]
_TEXTS = ["", "a", "A", "a ", "\u00a0b\t", "a%", "_\\", "[*]?", "Straße", "ΟΔΟΣ", "İ😀", "a\n", "a-b-c", "12", None]
_MOMENTS = [
    *(datetime(2020, 1, 31), datetime(2020, 2, 29, 23, 59, 59, 999999), datetime(2021, 1, 3, 9, 30, 0, 120000)),
    *(datetime(1969, 12, 31, 23, 59, 58, 500000), datetime(2024, 3, 10, 2, 30), datetime(2024, 12, 30, 4), None),
]
_DATES = [date(2020, 1, 31), date(2020, 2, 29), date(1960, 3, 31), date(2024, 3, 10), None]
_DECIMALS = [*map(Decimal, ["0", "1.25", "-2.5", "0.1", "1000.05"]), None]


def _pairs(first, second, types=(None, None)):
    columns = [pa.array(values, type_) for values, type_ in zip(zip(*itertools.product(first, second)), types)]
    return pa.table([pa.array(range(len(columns[0]))), *columns], ["i", "a", "b"])


def _each(functions, arguments="a"):
    return [f"{name}({arguments})" for name in functions.split()]


_ORDER = ["a < b", "a >= b", "a == b", "a != b", "min(a, b)", "max(a, b)"]
_PARTS = _each("year quarter month week day weekday hour minute date")
_UNARY = "abs relu step sign floor ceil round sqrt exp log log2 log10 log1p sin cos asin acos atan tanh sig softplus"

# For each table `v(i, a, b)`, expressions in `a` and `b`.
EDGES = {
    "a float": (
        _pairs(_FLOATS, [0]),
        [*_each(_UNARY), *_each("tan sinh cosh gelu"), "round(a, 1)", "round(a, -2)", "a^2"],
    ),
    "floats": (_pairs(_FLOATS, _FLOATS), [*_ORDER, "a + b", "a - b", "a b", "a / b", "a % b", "atan2(a, b)"]),
    "powers": (_pairs([0.0, -0.0, 1.0, -1.0, -8.0, inf, -inf, nan], [0.0, -1.0, 0.5, 3.0, inf, nan, None]), ["a^b"]),
    "integers": (
        _pairs(_INTEGERS, [0, 2, -3, None]),
        ["a / b", "a % b", "a b + 1", "-a", "a == float(a)", "text(a)", "round(a, -1)", "(a > b) + 1", "text(a > b)"],
    ),
    "small floats": (_pairs([0.5, -2.7, 0.0, 12.0, 1e10, None], [0]), ["int(a)", "text(a)", "if(a, 1, 2.5)"]),
    "decimals": (
        _pairs(_DECIMALS, [Decimal("1.25000001"), Decimal("0.1"), None], (pa.decimal128(38, 2), pa.decimal128(38, 8))),
        [*_ORDER, "a a", "a + b", "a / b", "a % 1", "round(a)", "round(a, 1)", "floor(a)", "int(a)", "text(a)"],
    ),
    "letters": (_pairs(["Ab", "aB1", None], [0]), _each("lower upper")),
    "a text": (
        _pairs(_TEXTS, [0, 1, 3, None]),
        [
            *_each("lower upper trim length"),
            *("left(a, b)", "right(a, b)", "substr(a, b + 1, 2)", 'split_part(a, "-", b + 1)'),
            *(r'regexp(a, "^\w+$")', r'regexp(a, "a.|\d{2}|[\s*]")'),
        ],
    ),
    "texts": (
        _pairs(_TEXTS, _TEXTS),
        [*_ORDER, "a + b", *_each("contains starts_with ends_with like", "a, b"), 'replace(a, b, "$1")'],
    ),
    "numerals": (_pairs(["12", "-7", " 3", None], ["1.5", "1e3", None]), ["int(a)", "float(b)"]),
    "written times": (_pairs(["2020-01-31", "2020-01-31T09:30:01.25", None], [0]), ["date(a)", "timestamp(a)"]),
    "a written zone": (_pairs(["2020-01-31 00:30:00+02:00", "2020-01-31T09:30:00Z"], [0]), _each("timestamp date")),
    "moments": (
        _pairs(_MOMENTS, _DATES),
        [
            *(*_ORDER, *_PARTS, "text(a)", "text(b)", "days(a - b)", "seconds(b - date(a))", "(a - b) / 2h"),
            *("a + 1mo", "b - 13mo", "b + 1y", "b - 2w", "b + 26h", "a + 1.5 * 1d", "b + (a - b)", "a - b > 30d"),
            "make_date(year(a), month(b), 28)",
        ],
    ),
    "zoned moments": (
        _pairs([moment and moment.replace(tzinfo=UTC) for moment in _MOMENTS], _DATES),
        ["a", "a < b", "hour(a)", "date(a)", "a + 1d", "a - 1mo", "hours(a - b)", "timestamp(a)", "text(a)"],
    ),
}
