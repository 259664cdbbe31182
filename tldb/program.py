"""Programs: the entry to everything that tldb does."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from tldb.analysis.build import Compiled
from tldb.analysis.resolve import Resolved
from tldb.data.database import Database, connect, session_on
from tldb.data.destinations import Destination, Receive, Spool
from tldb.data.output import FilePath, read_text, replacing
from tldb.errors import Error, Text, listing, suggestion
from tldb.induction.task import MODEL_NAMES, has_task, task_of
from tldb.ir.module import Array, Definition
from tldb.plan.explain import explain
from tldb.result import Predictions, Result
from tldb.run.arrays import Keyed
from tldb.run.job import Job
from tldb.run.limits import limited
from tldb.run.runner import Run
from tldb.settings import Settings
from tldb.syntax.constants import with_constants
from tldb.syntax.parser import parse, parse_query
from tldb.training import models
from tldb.training.parameters import Parameters
from tldb.training.schedule import History, Schedule

if TYPE_CHECKING:
    from tldb.evaluation.result import Evaluation
    from tldb.training.function import Function, Params
    from tldb.why import Explanation

_LOSS = "Loss"


class Program:
    """A checked program. It is immutable, and not tied to a database.

    Wherever a method takes `db`, that is a `Database` or anything that `connect` accepts. The `options` are `engine`
    ("auto", "sql", "matrix" or "jax"), `precision` ("float32" or "float64"), `seed`, `tolerance`, `max_rounds`,
    `memory` (such as "4GB"), `threads` and `timeout` (in seconds).
    """

    def __init__(self, text: str, name: str = "<program>") -> None:
        if not isinstance(text, str):
            raise Error(f"a program is made of text, not of a {type(text).__name__}", hint="`tldb.load` reads a file")
        self._read(Text(name, text.removeprefix("\ufeff")), None)

    def _read(self, text: Text, stored: Mapping[str, Array] | Path | None, history: History | None = None) -> Program:
        self._text, self._trained, self._history = text, models.is_model(text), history
        with _within_limits():
            self._resolved = Resolved(parse(text))
        self._stored = stored if isinstance(stored, Mapping) else models.read_stored(self._resolved, stored)
        return self

    @property
    def text(self) -> str:
        return self._text.content

    @property
    def name(self) -> str:
        """What errors call the program: the path of its file, if it has one."""
        return self._text.name

    @property
    def queries(self) -> list[str]:
        """The queries that the program itself asks."""
        return [self.text[query.span.start : query.span.end] for query in self._resolved.queries]

    @property
    def history(self) -> History | None:
        """The losses of the `fit` that made this program."""
        return self._history

    def __getstate__(self) -> tuple[Text, Mapping[str, Array], History | None]:
        return self._text, self._stored, self._history

    def __setstate__(self, state: tuple[Text, Mapping[str, Array], History | None]) -> None:
        self._read(*state)

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"<tldb.Program {self._text.name}: {', '.join(self._resolved.symbols.defined) or 'empty'}>"

    def bind(self, /, **constants: Any) -> Program:
        """The program with other values for some scalars that it defines, as `Start = 1` does."""
        symbols = self._resolved.symbols
        for name in constants.keys() - symbols.scalars:
            hint = suggestion(name, symbols.scalars) or f"give it a value in the program first, as in `{name} = 0`"
            raise Error(f"`{name}` is not a constant of the program", hint=hint)
        given = {name: (symbols.defined[name].span, symbols.scalars[name], new) for name, new in constants.items()}
        text = Text(self.name, with_constants(self._text, given))  # type: ignore[arg-type]
        return object.__new__(Program)._read(text, self._stored, self._history)

    def query(self, query: str | None = None, db: Any = None, **options: Any) -> Result:
        """Answer a query, such as "Ancestor(Alice, x)" or a bare name. By default it is the program's own."""
        return self.query_all([query], db, **options)[0]

    def query_all(self, queries: Sequence[str | None], db: Any = None, **options: Any) -> list[Result]:
        """Answer several queries. A recursion that they share is run once."""
        database, settings, results = connect(db), Settings.of(options), []
        with self._job(db, settings, database) as job:
            for answer, compiled, run in self._runs(job, queries):
                name, axes = compiled.target, partial(self._axes, answer, db, settings, database)
                rows = run.rows(name, compiled.columns)
                results.append(Result(rows, compiled.module.signatures[name], axes, run.is_sorted(name)))
        return results

    def count(self, query: str | None = None, db: Any = None, **options: Any) -> int:
        """The number of rows of an answer, without fetching them."""
        return self.count_all([query], db, **options)[0]

    def count_all(self, queries: Sequence[str | None], db: Any = None, **options: Any) -> list[int]:
        with self._job(db, Settings.of(options)) as job:
            return [
                run.count_answer(compiled.target, compiled.columns) for _, compiled, run in self._runs(job, queries)
            ]

    def write(
        self,
        query: str | None,
        db: Any,
        out: Any,
        format: str | None = None,
        *,
        table: str | None = None,
        rows: str | None = None,
        **options: Any,
    ) -> int:
        """Like `query(…).write(out)`, for answers larger than memory. Gives the number of rows.

        For a model of `learn`, `rows` names a table to predict, as it does for `stream`, `sql` and `spark`.
        """
        destination, database = Destination(out, format, table), connect(db)
        with destination.receiving() as receive:
            count = self._send(query, db, database, rows, receive, options)
            database.release(destination.file)
        return count

    def stream(
        self, query: str | None = None, db: Any = None, *, rows: str | None = None, **options: Any
    ) -> pa.RecordBatchReader:
        """An answer in batches, which wait on disk until they are read."""
        with closing(Spool()) as spool:
            self._send(query, db, connect(db), rows, spool.receive, options)
            return spool.rows()

    def spark(self, query: str | None = None, db: Any = None, *, rows: str | None = None, **options: Any) -> Any:
        """An answer as a Spark DataFrame, which stays on the cluster."""
        from tldb.sql.on_spark import SparkEngine

        database = connect(db)
        if not database.spark or not (database.spark.borrowed or database is db):
            raise Error("a DataFrame needs a session that stays open: a SparkSession, or `tldb.connect` of a Spark URL")
        with self._job(db, Settings.of(options), database) as job:
            compiled = self._compiled(job, query, rows)
            (run := job.run(compiled)).to_sql(compiled.target)
            assert isinstance(run.sql, SparkEngine)
            return run.sql.frame(compiled.target, compiled.columns)

    def explain(
        self,
        query: str | None = None,
        db: Any = None,
        *,
        analyze: bool = False,
        training: bool | None = None,
        **options: Any,
    ) -> str:
        """The plan for a query. `analyze` runs it, and adds the real sizes and times.

        With `training`, it is the plan that `fit` and `function` follow: the default, except for a trained model.
        """
        with self._job(db, Settings.of(options)) as job:
            answer = self._answer(query, default=_LOSS)
            learning = (not self._trained or answer.reads == (_LOSS,)) if training is None else training
            compiled = job.compile(answer, dropout=learning)
            plan = job.plan(compiled, learning=learning)
            measured = Run(plan, job.session, job.settings, measuring=True).measured if analyze else {}
            plan.add_learned({})
            return explain(plan, compiled.written, measured)

    def sql(
        self,
        query: str | None = None,
        db: Any = None,
        *,
        dialect: str = "duckdb",
        dbt: bool | str = False,
        rows: str | None = None,
        **options: Any,
    ) -> str:
        """One SQL statement that gives the answer from the database's tables, with any parameters spelled out.

        For a model of `learn`, `rows` names the table to predict. `dbt` makes it a dbt model, whose tables are those of
        the dbt source of that name, or if it is true other models.
        """
        from tldb.sql.export import export

        with self._job(db, Settings.of({**options, "engine": "sql"})) as job:
            compiled = self._compiled(job, query, rows)
            plan = job.plan(compiled)
            module = plan.work.module

            def rows_of(array: Array) -> list[tuple]:
                rows = Keyed.given(array).rows(module.signatures[array.name])
                return list(zip(*(column.to_pylist() for column in rows.columns)))

            return export(
                module,
                plan.steps,
                compiled.target,
                compiled.columns,
                dialect,
                job.settings,
                job.session.public_path,
                rows_of,
                dbt,
            )

    def function(self, query: str = _LOSS, db: Any = None, **options: Any) -> tuple[Function, Params]:
        """A tensor as a JAX function of the parameters that it depends on, and their present values by name."""
        from tldb.training.function import check_transformable
        from tldb.training.grounded import ground_function

        settings = Settings.of(options, precision="float32")
        check_transformable(settings.precision)
        with self._job(db, settings) as job:
            return ground_function(job, self._answer(query), dropout=True).on_device()

    def fit(
        self,
        db: Any = None,
        *,
        steps: int = 200,
        lr: Any = 0.01,
        optimizer: Any = "adam",
        batch: int | None = None,
        validate: Any = None,
        patience: int = 50,
        progress: bool | None = None,
        **options: Any,
    ) -> Program:
        """A new program whose parameters minimise the scalar `Loss`.

        `optimizer` is an optax optimizer, or the name of one that is made with `lr`. `batch` is the number of matches
        that a step takes from each sum or mean in the loss. `validate` is the name of a scalar, or other data to
        compute `Loss` on: training stops after `patience` checks without a better value, and keeps the best parameters.
        """
        schedule = Schedule(steps, lr, optimizer, batch, patience, progress)
        settings = Settings.of(options, precision="float32")
        loss = self._scalar(_LOSS, "`fit` minimises the scalar `Loss`")
        from tldb.training.fit import train, trained_arrays
        from tldb.training.grounded import ground_function

        with self._job(db, settings, parameters=Parameters(self._stored, growing=True)) as job:
            grounded = ground_function(job, loss, dropout=True)
        if not grounded.parameters:
            raise Error(
                "`Loss` depends on no `param`, so there is nothing to fit", self._resolved.definitions[_LOSS].span
            )
        validation = None
        if validate is not None:
            named = isinstance(validate, str) and (
                validate in self._resolved.symbols.defined or not Path(validate).exists()
            )
            answer = (
                self._scalar(validate, "`validate` takes the name of a scalar, or a data source") if named else loss
            )
            same = Parameters(self._stored, fixed=grounded.parameters)
            with self._job(db if named else validate, settings, parameters=same) as job:
                validation = ground_function(job, answer, dropout=False)
        params, history = train(grounded, validation, schedule, settings.seed)
        arrays = {**self._stored, **trained_arrays(grounded, params, self._resolved.params)}
        text, stored = models.with_values(self._text, self._resolved, arrays)
        return object.__new__(Program)._read(Text(self._text.name, text), stored, history)

    def predict(
        self,
        rows: Any = None,
        db: Any = None,
        *,
        at: Any = None,
        until: Any = None,
        utilities: Any = None,
        **options: Any,
    ) -> Predictions:
        """For a model of `learn`: the given rows in their order, or its population `at` a date, with `prediction`.

        `until` hides the database's later rows. `utilities`, {action: {outcome: utility}} or a table with those three
        columns, adds the best `action` and its `expected_utility`.
        """
        from tldb.induction.predicting import chosen_rows, predictions

        task = task_of(self._text)
        with self._job(db, Settings.of(options)) as job:
            return Predictions(predictions(job, task, chosen_rows(job, task, rows, at, until), until, utilities))

    def evaluate(
        self,
        examples: Any = None,
        db: Any = None,
        *,
        at: Any = None,
        until: Any = None,
        k: int | None = None,
        report: FilePath | None = None,
        **options: Any,
    ) -> Evaluation:
        """Score a model of `learn` on examples with their targets, or on those that it builds `at` a date.

        `k` is the number of rows for precision at k. `report` names an HTML page to write.
        """
        from tldb.induction.predicting import chosen_rows, evaluation, report_page

        task = task_of(self._text)
        with self._job(db, Settings.of(options)) as job:
            result = evaluation(job, task, chosen_rows(job, task, examples, at, until), at is not None, until, k)
        if report is not None:
            with replacing(report) as file:
                file.write_text(report_page(self._text, task, result), encoding="utf-8")
        return result

    def why(self, question: Any, db: Any = None, *, row: int = 1, show: int = 5, **options: Any) -> Explanation:
        """A shortest proof of a fact, the atom that fails for a missing one, or the contributions to an element.

        For a model of `learn`, the question may also be an example: a dict of its columns, or a file or frame with the
        number of a `row`. `show` is how many matches of each equation are listed.
        """
        from tldb.induction.explaining import why_prediction
        from tldb.why import why

        with self._job(db, Settings.of(options)) as job:
            if isinstance(question, str) and not has_task(self._text):
                return why(job, question, show)
            return why_prediction(job, task_of(self._text), question, row, show)

    def save(self, path: FilePath) -> None:
        """Write the program's text. Large parameters go to a file beside it, with their keys."""
        models.save(path, self._text, self._resolved, self._stored)

    @contextmanager
    def _job(
        self, db: Any, settings: Settings, database: Database | None = None, parameters: Parameters | None = None
    ) -> Iterator[Job]:
        with session_on(db, database) as session, limited(session, settings), _within_limits():
            session.make_room(MODEL_NAMES if has_task(self._text) else ())
            yield Job(self._resolved, session, settings, parameters or Parameters(self._stored))

    def _runs(self, job: Job, queries: Sequence[str | None]) -> Iterator[tuple[Definition, Compiled, Run]]:
        if isinstance(queries, str):
            raise Error("give a list of queries", hint="`query` and `count` take a single one")
        run = None
        for answer in list(map(self._answer, queries)):
            compiled = job.compile(answer)
            yield answer, compiled, (run := job.run(compiled, earlier=run))

    def _send(
        self,
        query: str | None,
        db: Any,
        database: Database,
        rows: str | None,
        receive: Receive,
        options: dict[str, Any],
    ) -> int:
        with self._job(db, Settings.of(options), database) as job:
            compiled = self._compiled(job, query, rows)
            return job.run(compiled).write(compiled.target, compiled.columns, receive)

    def _compiled(self, job: Job, query: str | None, rows: str | None) -> Compiled:
        if rows is None:
            return job.compile(self._answer(query))
        if query not in (None, *self.queries):
            raise Error("give either a query, or the `rows` to predict")
        from tldb.induction.scoring import scoring

        return scoring(job, task_of(self._text), rows)

    def _answer(self, query: str | None, default: str | None = None) -> Definition:
        own, defined = self._resolved.queries, self._resolved.symbols.defined
        if query is None and len(own) == 1:
            return self._resolved.query(own[0])
        if query is None and default not in defined:
            raise Error(f"say which query to answer: the program defines {listing(defined) or 'nothing'}")
        if not isinstance(query := default if query is None else query, str):
            raise Error(f'a query is text, such as "Ancestor(Alice, x)", not a {type(query).__name__}')
        written = next((statement for statement, text in zip(own, self.queries) if text == query), None)
        return self._resolved.query(written or parse_query(Text("<query>", query)))

    def _scalar(self, name: str, reason: str) -> Definition:
        symbol = self._resolved.symbols.defined.get(name)
        if symbol is None:
            raise Error(f"{reason}, but there is no `{name}`", hint=suggestion(name, self._resolved.symbols.defined))
        if symbol.arity or symbol.kind != "a tensor":
            raise Error(f"{reason}, but `{name}` is {symbol.kind} with {symbol.shape}", symbol.span)
        return self._answer(name)

    def _axes(self, answer: Definition, db: Any, settings: Settings, database: Database) -> list[pa.Array]:
        with self._job(db, settings, database) as job:
            compiled = job.compile(answer)
            run = job.run(compiled, axes := compiled.axes())
            return [run.rows(axis, ("key",)).column(0).combine_chunks() for axis in axes]


def load(path: FilePath) -> Program:
    """Read a program, or a saved model."""
    return object.__new__(Program)._read(Text(str(path), read_text(path)), Path(path).resolve().parent)


@contextmanager
def _within_limits() -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise Error("an expression is nested too deeply", hint="give its parts names of their own") from None
    except pa.ArrowNotImplementedError as error:
        raise Error(
            f"keys of this type cannot index an array: {error}", hint="convert them, as with `days(…)`"
        ) from error
