"""Generated programs give what the naive evaluator gives, on every engine and in any order.

To look for faults beyond the usual seeds: TLDB_SEEDS=1000:2000 pytest tests/test_random.py
"""

import json
import os
import random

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


@pytest.mark.parametrize("seed", seeds(15))
@pytest.mark.parametrize("generate", [random_programs.rules, random_programs.equations])
def test_a_query_with_a_constant_selects_from_the_whole_answer(generate, seed):
    generated, chooser = generate(seed), random.Random(seed)
    program, db = tldb.Program(generated.text()), tldb.connect(generated.tables)
    for name in filter(str.isidentifier, generated.queries):
        whole, tensor = program.query(name, db, tolerance=1e-13).rows(), f"\n{name}[" in f"\n{generated.text()}"
        if whole and (arity := len(whole[0]) - tensor) > 1:
            k = chooser.randrange(arity)
            key = chooser.choice(whole)[k]
            args = ", ".join(json.dumps(key) if j == k else f"x{j}" for j in range(arity))
            query = f"{name}[{args}]" if tensor else f"{name}({args})"
            expected = [row[:k] + row[k + 1 :] for row in whole if row[k] == key]
            if key is not None:
                assert_same_rows(program.query(query, db, tolerance=1e-13).rows(), expected, f"{generated}\n? {query}")
