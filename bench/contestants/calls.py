"""Queries as warm Python calls. Every call reads its files anew."""

import re
from collections.abc import Mapping

import tldb
from bench.answers import counted, summarised
from bench.contestants import plain_sql
from bench.contestants.processes import scratch_file
from bench.job import Outcome, Trial


def tldb_query(program: str, tables: Mapping[str, str], engine: str = "auto", explained: str | None = None) -> Trial:
    """With `explained`, the figures say which engine the plan has for that name."""
    loaded = tldb.load(program)

    def inspect(result: tldb.Result) -> Outcome:
        outcome = summarised(result.arrow())
        if not explained:
            return outcome
        chosen = re.findall(rf"^ +{explained}: (\w+)", loaded.explain(None, tables, engine=engine), re.MULTILINE)[0]
        return Outcome(outcome.answer, {**outcome.figures, "engine": chosen})

    return Trial(lambda: loaded.query(None, tables, engine=engine), inspect)


def tldb_count(program: str, tables: Mapping[str, str], engine: str = "auto") -> Trial:
    loaded = tldb.load(program)
    return Trial(lambda: loaded.count(None, tables, engine=engine), counted)


def tldb_write(program: str, tables: Mapping[str, str]) -> Trial:
    loaded, out = tldb.load(program), scratch_file("answer.csv")
    return Trial(lambda: loaded.write(None, tables, out), counted)


def sql_query(script: str, tables: Mapping[str, str], stored: str) -> Trial:
    return Trial(lambda: plain_sql.fetch(script, tables, stored), summarised)


def sql_count(script: str, tables: Mapping[str, str]) -> Trial:
    return Trial(lambda: plain_sql.count(script, tables), counted)
