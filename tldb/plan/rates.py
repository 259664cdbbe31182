"""How long each kind of work takes, in seconds. `python -m bench.rates` measures it and writes `rates.json`."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path

FILE = Path(__file__).with_suffix(".json")


@dataclass
class Rates:
    threads: int  # of the machine that was measured

    sql_statement: float
    sql_scanned_row: float
    sql_match: float
    sql_result_row: float
    sql_recursive_row: float

    jax_start_up: float
    compiled_clause: float
    grounded_row: float
    transferred_row: float
    matrix_cell: float  # one multiplication in a dense product
    product_cell: float  # in a sparse product
    sparse_cell: float  # and one cell of anything else

    matrix_step: float
    loaded_integer: float  # a key of an input, until it is numbered and indexed
    loaded_key: float  # of any other type
    matrix_round: float
    match: float  # of two sparse matrices, until it is known whether it is new
    listed: float  # an element that is taken out of a block, or put into one
    packed_product: float
    gathered_word: float
    result_word: float  # of a packed product, until it is known whether it is new
    transposed_word: float
    scipy_start_up: float
    graph_edge: float
    swept_word: float


RATES = Rates(**json.loads(FILE.read_text(encoding="utf-8")))
