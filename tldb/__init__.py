"""tldb: a differentiable Datalog engine on a relational database.

>>> import tldb
>>> program = tldb.Program("Path(x, y) :- edge(x, y). Path(x, z) :- Path(x, y), edge(y, z).")
>>> program.query("Path(1, y)", {"edge": {"src": [1, 2], "dst": [2, 3]}}).rows()
[(2,), (3,)]
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tldb.errors import Error
from tldb.version import __version__

if TYPE_CHECKING:
    from tldb.data.database import Database, connect
    from tldb.estimators import RuleClassifier as RuleClassifier
    from tldb.estimators import RuleRegressor as RuleRegressor
    from tldb.learning import learn, schema
    from tldb.program import Program, load
    from tldb.result import Result

__all__ = ["Database", "Error", "Program", "Result", "__version__", "connect", "learn", "load", "schema"]

_HOMES = {
    "data.database": ("Database", "connect"),
    "estimators": ("RuleClassifier", "RuleRegressor"),
    "learning": ("learn", "schema"),
    "program": ("Program", "load"),
    "result": ("Result",),
}


def __getattr__(name: str) -> Any:
    """A name's libraries are imported when it is first used."""
    for home in (home for home, names in _HOMES.items() if name in names):
        return globals().setdefault(name, getattr(import_module(f"tldb.{home}"), name))
    raise AttributeError(f"module 'tldb' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
