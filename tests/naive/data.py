"""What a name can stand for, and the three ways in which there can be no value."""

import enum
from dataclasses import dataclass, field


class Missing(enum.Enum):
    """NULL, the third way, is None."""

    UNLISTED = "an exact zero, which has no row in a result"
    ABSENT = "the value of an empty group, which drops whatever reads it"


UNLISTED, ABSENT = Missing.UNLISTED, Missing.ABSENT


def plain(value):
    """The value, for a use to which it does not matter whether a zero is listed."""
    return 0 if value is UNLISTED else value


def exists(value):
    return value is not None and value is not ABSENT


@dataclass
class Table:
    """A stored table, which may repeat a row, or a derived relation, which does not."""

    columns: list[str]
    rows: list[tuple]

    def axis(self, position):
        return {row[position] for row in self.rows}

    def position(self, column):
        if column in self.columns:
            return self.columns.index(column)
        return [name.lower() for name in self.columns].index(column.lower())


@dataclass
class Tensor:
    axes: list[set]
    listed: dict[tuple, object] = field(default_factory=dict)
    elsewhere: Missing = UNLISTED

    def axis(self, position):
        return self.axes[position]


def in_order(rows):
    """Sorted, with NULL last."""
    return sorted(rows, key=lambda row: [(value is None, value) for value in row])
