"""Numbers and tables as Markdown."""

from collections.abc import Sequence


def figure(value: int | float | str) -> str:
    if isinstance(value, str):
        return value
    return f"{value:,.0f}" if isinstance(value, int) or abs(value) >= 999.5 else f"{value:.3g}"


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def markdown(rows: Sequence[tuple[str, ...]]) -> str:
    """The first row is the header. Shorter rows are filled up."""
    header, *body = rows
    lines = [header, ("---",) * len(header), *(row + ("",) * (len(header) - len(row)) for row in body)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
