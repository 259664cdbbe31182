"""The corpus in `cases/`, on the naive evaluator and on every engine."""

import pytest

import tldb
from tests import corpus
from tests.naive.checks import ENGINES, assert_same_rows, model_of

CASES = list(corpus.cases())
ANSWERED = [pytest.param(case, id=case.name) for case in CASES if case.answers]
REFUSED = [pytest.param(case, id=case.name) for case in CASES if case.refusals]


@pytest.mark.parametrize("case", ANSWERED)
def test_naive_evaluator_gives_the_answer(case):
    model = model_of(case.program, case.tables)
    for answer in case.answers:
        assert_same_rows(model.query(answer.query), answer.rows, answer.query)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("case", ANSWERED)
def test_engine_gives_the_answer(case, engine):
    program, db = tldb.Program(case.program), tldb.connect(case.tables)
    for answer in case.answers:
        result = program.query(answer.query, db, engine=engine, **case.options)
        assert_same_rows(result.rows(), answer.rows, answer.query)
        assert len(result) == len(answer.rows)
        if answer.columns:
            assert list(result.columns) == answer.columns


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("case", REFUSED)
def test_engine_refuses(case, engine):
    for refusal in case.refusals:
        with pytest.raises(tldb.Error) as caught:
            tldb.Program(case.program).query(refusal.query, case.tables, engine=engine, **case.options).rows()
        if refusal.place:
            assert str(caught.value).startswith(f"<program>:{refusal.place}: ")
        # The excerpt repeats the program, so it would hold most phrases by itself.
        wording = f"{caught.value.message}\n{caught.value.hint}".lower()
        for phrase in refusal.phrases:
            assert phrase.lower() in wording
