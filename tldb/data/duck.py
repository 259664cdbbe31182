"""Connections to DuckDB, and its errors as ours."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

import duckdb

from tldb.data import instances
from tldb.errors import Error
from tldb.ir.module import Definition

Connection = duckdb.DuckDBPyConnection


class DatabaseError(Error):
    """DuckDB refused or failed a statement."""

    @property
    def in_the_data(self) -> bool:
        causes = (duckdb.DataError, duckdb.InvalidInputException)
        return isinstance(self.__cause__, causes)

    @property
    def out_of_memory(self) -> bool:
        return isinstance(self.__cause__, duckdb.OutOfMemoryException)

    def blaming(self, definition: Definition) -> Error:
        reason = self.message.split(" Error: ", 1)[-1]
        if reason.startswith("Overflow") or "out of range for the destination type INT" in reason:
            hint = "integers and decimals are exact; `float(…)` has more room"
            return Error(f"overflow in `{definition.owner}`: {reason}", definition.span, hint)
        return Error(f"`{definition.owner}` cannot be computed: {reason}", definition.span)


@contextmanager
def scratch() -> Iterator[Connection]:
    """A connection for work on Arrow tables that belong to no database."""
    instance = instances.take()
    try:
        with instance.connection.cursor() as connection, explained():
            yield connection
    finally:
        instance.give_back()


@contextmanager
def explained(doing: str = "", hint: str | None = None) -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        in_a_stream = re.match(r"[^\n]*reading the stream .*\nKeyboardInterrupt", str(error), re.DOTALL)
        if (
            isinstance(error.__cause__, KeyboardInterrupt)
            or isinstance(error, duckdb.InterruptException)
            or in_a_stream
        ):
            raise KeyboardInterrupt from None
        # What follows the first paragraph is about generated SQL, and about options that the user cannot set.
        message = re.split(r"\n\s*\n|\nPossible |\nLINE |\nThe search space", str(error))[0].strip()
        raise DatabaseError(f"{doing}: {message}" if doing else message, hint=hint) from error
    except RuntimeError as error:
        if str(error) == "Query interrupted":  # how DuckDB reports Ctrl-C
            raise KeyboardInterrupt from None
        raise


def unique_suffix() -> str:
    return os.urandom(6).hex()
