import ast
from pathlib import Path

import tldb

LAYERS = [
    *(
        "version",
        "errors",
        "settings",
        "ir",
        "syntax",
        "analysis",
        "plan",
        "sql.trees",
        "sql.dialects",
        "data",
        "sql",
        "tensor",
    ),
    *(
        "matrix",
        "run",
        "training",
        "display",
        "result",
        "discovery",
        "evaluation",
        "why",
        "induction",
        "program",
        "learning",
        "estimators",
    ),
    *("__init__", "cli", "__main__"),
]
SOURCE = Path(tldb.__file__).parent


def layer(module):
    return max((name for name in LAYERS if f"{module}.".startswith(f"{name}.")), key=len)


def imports():
    for path in SOURCE.rglob("*.py"):
        importer = ".".join(path.relative_to(SOURCE).with_suffix("").parts)
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("tldb."):
                yield from ((importer, f"{node.module}.{alias.name}".removeprefix("tldb.")) for alias in node.names)


def test_imports_point_one_way():
    assert [(a, b) for a, b in imports() if LAYERS.index(layer(a)) < LAYERS.index(layer(b))] == []


def test_the_array_engines_know_no_sql():
    engines, database = ("tensor", "matrix"), ("sql", "sql.trees", "data")
    assert [(a, b) for a, b in imports() if layer(a) in engines and layer(b) in database] == []
