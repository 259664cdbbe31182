"""tldb: a differentiable Datalog engine on a relational database.

>>> import tldb
>>> program = tldb.Program("Path(x, y) :- edge(x, y). Path(x, z) :- Path(x, y), edge(y, z).")
>>> program.query("Path(1, y)", {"edge": {"src": [1, 2], "dst": [2, 3]}}).rows()
[(2,), (3,)]
"""

from tldb.data.database import Database, connect
from tldb.errors import Error
from tldb.learning import learn, schema
from tldb.program import Program, load
from tldb.result import Result
from tldb.version import __version__

__all__ = ["Database", "Error", "Program", "Result", "__version__", "connect", "learn", "load", "schema"]
