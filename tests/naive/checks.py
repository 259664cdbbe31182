"""Comparing an engine's answer with the expected one."""

import math

from tests.naive.data import Table
from tests.naive.model import Model

ENGINES = ("auto", "sql", "matrix", "jax")


def model_of(text, arrow_tables, params=None):
    tables = {
        name: Table(table.column_names, list(zip(*(column.to_pylist() for column in table.columns))))
        for name, table in arrow_tables.items()
    }
    return Model(text, tables, params)


def same_value(got, expected):
    """Floats agree to nine digits, and everything else exactly."""
    if not isinstance(expected, float) or not isinstance(got, int | float):
        return got == expected
    return math.isclose(got, expected, rel_tol=1e-9, abs_tol=1e-11) or (math.isnan(got) and math.isnan(expected))


def same_rows(got, expected):
    return len(got) == len(expected) and all(
        len(a) == len(b) and all(map(same_value, a, b)) for a, b in zip(got, expected)
    )


def assert_same_rows(got, expected, context):
    assert same_rows(got, expected), f"{context}\n     got {got}\nexpected {expected}"
