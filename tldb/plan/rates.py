"""How long each kind of work takes, in seconds. `python -m bench.rates` measures it and writes `rates.json`."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path

FILE = Path(__file__).with_suffix(".json")


@dataclass
class Rates:
    jax_start_up: float
    scipy_start_up: float
    matrix_round: float
    graph_edge: float
    swept_word: float
    found: float  # a new element, with all the work of its round
    match: float  # of two sparse matrices, until it is known whether it is new
    listed: float  # an element that is taken out of a block, or put into one
    packed_product: float
    gathered_word: float
    result_word: float  # of a packed product, until it is known whether it is new
    transposed_word: float


RATES = Rates(**json.loads(FILE.read_text(encoding="utf-8")))
