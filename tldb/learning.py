"""`learn` and `schema`: the part of the API that starts from a database and not from a program."""

from __future__ import annotations

import gc
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from typing import Any

from tldb.data.database import session_on
from tldb.errors import Text
from tldb.induction.task import MODEL_NAMES
from tldb.program import Program, load
from tldb.run.limits import limited
from tldb.settings import Settings

Names = str | Iterable[str] | None


def learn(
    db: Any,
    examples: Any = None,
    target: str | None = None,
    time: str | None = None,
    *,
    for_: str | None = None,
    predict: str | None = None,
    within: str | None = None,
    where: str | None = None,
    every: str | None = None,
    task: str | None = None,
    until: Any = None,
    schema: Any = None,
    tables: Names = None,
    ignore: Names = None,
    admit: Names = None,
    rules: Any = None,
    depth: int = 3,
    max_rules: int = 50,
    refit: Any = None,
    seed: int = 0,
    progress: bool | None = None,
    memory: int | str | None = None,
    threads: int | None = None,
    timeout: float | None = None,
) -> Program:
    """Learn weighted rules that predict a target from linked tables.

    Give `examples` (a table's name, a file or a frame) with their `target` and `time` columns. Or have them built:
    `for_="customers.id", predict="count(orders) == 0", within="30d"`. With `refit`, a model or its path, the rules stay
    and only their weights are fitted anew. docs/learning.md describes each option.
    """
    given = dict(locals())
    from tldb.induction.request import Request, learn_model, refit_model

    options = {option.name: given[option.name] for option in fields(Request)}
    limits = Settings(memory=memory, threads=threads, timeout=timeout)
    with _collecting_rarely(), session_on(db) as session, limited(session, limits):
        session.make_room(MODEL_NAMES)
        if refit is None:
            return Program(learn_model(session, Request(**options), _reporter(progress)), "<model>")
        model = refit if isinstance(refit, Program) else load(refit)
        return Program(refit_model(session, Text(model.name, model.text), Request(**options)), "<model>")


def schema(db: Any, tables: Names = None) -> str:
    """The keys, links, times and roles that `learn` finds, as TOML that can be corrected and given back to it."""
    from tldb.discovery.text import schema_text
    from tldb.induction.setting import names, schema_of

    with session_on(db) as session:
        return schema_text(schema_of(session, None, names(tables), []))


@contextmanager
def _collecting_rarely() -> Iterator[None]:
    """Compiling hundreds of features makes many objects and little garbage, which the usual pace keeps scanning."""
    usual = gc.get_threshold()
    gc.set_threshold(usual[0] and max(usual[0], 50_000), *usual[1:])
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def _reporter(progress: bool | None) -> Callable[[str], None]:
    started, shown = time.perf_counter(), sys.stderr.isatty() if progress is None else progress

    def report(stage: str) -> None:
        if shown:
            print(f"{time.perf_counter() - started:5.1f} s  {stage}", file=sys.stderr)

    return report
