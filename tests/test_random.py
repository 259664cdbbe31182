"""Generated programs give what the naive evaluator gives, on every engine and in any order.

To look for faults beyond the usual seeds: TLDB_SEEDS=1000:2000 pytest tests/test_random.py
"""

import os

import pytest

import tldb
from tests import random_programs
from tests.naive.checks import ENGINES, assert_same_rows, model_of


def seeds(usual):
    return range(*map(int, os.environ.get("TLDB_SEEDS", f"0:{usual}").split(":")))


def check(generated, seed):
    model, db = model_of(generated.text(), generated.tables), tldb.connect(generated.tables)
    written, shuffled = tldb.Program(generated.text()), tldb.Program(generated.shuffled_text(seed))
    runs = [(written, engine, engine) for engine in ENGINES]
    runs.append((shuffled, ENGINES[seed % len(ENGINES)], f"shuffled by seed {seed}"))
    for query in generated.queries:
        expected = model.query(query)
        for program, engine, label in runs:
            got = program.query(query, db, engine=engine, tolerance=1e-13).rows()
            assert_same_rows(got, expected, f"{generated}\n? {query} ({label})")


@pytest.mark.parametrize("seed", seeds(20))
def test_rules(seed):
    check(random_programs.rules(seed), seed)


@pytest.mark.parametrize("seed", seeds(25))
def test_equations(seed):
    check(random_programs.equations(seed), seed)
