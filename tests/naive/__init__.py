"""The meaning of a program, by brute force. Every engine must agree with it.

It shares only the parser with tldb, and assumes that the program is valid. Read it in this order: `data`, `names`,
`sums`, `expressions`, `bodies`, `equations`, `model`.
"""

from tests.naive.data import Table
from tests.naive.model import Model

__all__ = ["Model", "Table"]
