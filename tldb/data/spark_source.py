"""Spark as a data source: the user's own session, or the URL of a cluster. A token in a URL is never shown."""

from __future__ import annotations

import re
from typing import Any

from tldb.errors import Error

_URL = re.compile(r"(?P<scheme>spark|sc)://(?P<places>[\w.\[\]:,-]+)(/(;.*)?)?")
_PORTS = {"spark": 7077, "sc": 15002}
_PATIENCE = 10  # seconds; Spark itself would try for minutes


def is_spark(given: Any) -> bool:
    if isinstance(given, str):
        return given.startswith(("spark://", "sc://"))
    return any(kind.__name__ == "SparkSession" and "pyspark" in kind.__module__ for kind in type(given).__mro__)


class SparkSource:
    def __init__(self, given: Any) -> None:
        self.borrowed, self._owned = not isinstance(given, str), False
        self._url: str = "" if self.borrowed else given
        self._spark: Any = given if self.borrowed else None
        if not self.borrowed and not _URL.fullmatch(given):
            raise Error("the Spark URL is malformed", hint="write spark://HOST:PORT, or sc://HOST:PORT/;OPTION=VALUE")

    def open(self) -> Any:
        if self._spark is None:
            self._spark = self._connected()
        return self._spark

    def close(self) -> None:
        if self._owned:
            self._spark.stop()
            self._spark, self._owned = None, False

    def _connected(self) -> Any:
        import logging

        from tldb.data.spark import explained

        parts = _URL.fullmatch(self._url)
        assert parts
        shown = f"{parts['scheme']}://{parts['places']}"
        try:
            from pyspark.sql import SparkSession
        except ImportError as error:
            raise Error(f"{shown} needs pyspark", hint="install tldb with its `spark` extra") from error
        if not any(_answers(place, _PORTS[parts["scheme"]]) for place in parts["places"].split(",")):
            raise Error(f"cannot connect to {shown}: nothing answers there")
        try:
            with explained():
                running = None if parts["scheme"] == "sc" else SparkSession.getActiveSession()
                if running and running.conf.get("spark.master") != shown:
                    raise Error("this process has a session on another cluster, and can have only one")
                builder = SparkSession.builder
                if parts["scheme"] == "sc":
                    spark = builder.remote(self._url).create()
                else:
                    spark = running or builder.master(shown).appName("tldb").getOrCreate()
        except (Error, ImportError) as error:
            reason = getattr(error, "message", None) or str(error)
            for option in filter(None, re.findall(r"=([^;]*)", self._url)):
                reason = reason.replace(option, "…")
            raise Error(f"cannot connect to {shown}: {reason}") from None
        self._owned = not running
        logging.getLogger("SQLQueryContextLogger").disabled |= self._owned  # it repeats each error, as a page of JSON
        return spark


def _answers(place: str, port: int) -> bool:
    import socket

    host, given = re.fullmatch(r"\[?(.*?)\]?(?::(\d+))?", place).groups()  # type: ignore[union-attr]
    try:
        with socket.create_connection((host, int(given or port)), _PATIENCE):
            return True
    except (OSError, OverflowError):
        return False
