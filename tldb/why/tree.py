"""An explanation as an indented tree of bounded size."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from tldb.errors import counted
from tldb.ir.printer import show_name
from tldb.ir.semiring import MAX, MIN, SUM
from tldb.why.sources import Source
from tldb.why.steps import Condition, Match, Premise, Reason, Row, Step
from tldb.why.values import printable, shortened, spelled

_MOST_LINES = 600  # after which the steps that are open are finished, but no other is opened
_LONGEST_STATEMENT = 400
_TOP, _BOTTOM = 10, 2  # the levels that are shown at each end of a tall proof
_DEEPEST = 40


@dataclass
class _Line:
    text: str
    below: list[_Line | Step] = field(default_factory=list)  # a step is written out where it is first reached


def tree(root: Step) -> str:
    lines: list[str] = []
    shown: set[Step] = set()
    waiting: list[tuple[_Line | Step, str, str, int]] = [(root, "", "", 0)]
    while waiting:
        item, branch, indent, depth = waiting.pop()
        if isinstance(item, Step):
            room = len(lines) < _MOST_LINES and depth < _DEEPEST
            item, depth = _step(item, depth, shown, room), depth + 1
        lines.append(branch + printable(item.text))
        for k, child in enumerate(reversed(item.below)):
            waiting.append((child, indent + ("├─ " if k else "└─ "), indent + ("│  " if k else "   "), depth))
    return "\n".join(lines)


def _step(step: Step, depth: int, shown: set[Step], room: bool) -> _Line:
    title = _title(step)
    if step in shown and any(step.premises):
        return _Line(f"{title}  (see above)")
    if step.reasons is None or not room:
        return _Line(title + "  …" * (step.followable or step.reasons is not None))
    shown.add(step)
    if step.kind == "fact":
        return _proof(step, step.reasons[0], depth)
    told: set[str] = set()  # the rows and facts under this step so far
    below: list[_Line | Step] = [line for reason in step.reasons for line in _reason(step, reason, told)]
    if not step.reasons:
        return _Line(f"{title}  ({'no written fact matches' if step.kind == 'missing' else 'nothing matches'})")
    if step.idle and step.op is SUM and step.kind == "element":
        below.append(_Line(f"nothing from {counted(step.idle, 'other equation')}"))
    return _Line(title, below)


def _title(step: Step) -> str:
    if step.kind in ("fact", "missing"):
        return step.text if step.kind == "fact" else f"✗ {step.text} does not hold"
    return f"{step.text} has no value" if step.value is None else f"{step.text} = {spelled(step.value)}"


def _proof(step: Step, reason: Reason, depth: int) -> _Line:
    below = _matches(step, reason, set())
    if reason.source is None:
        return _Line(step.text, below)
    if not step.height:
        return _Line(f"{step.text}  written on line {reason.source.line}")
    if depth >= _TOP and step.height > _BOTTOM + _TOP // 2:
        low = step
        while low.height > _BOTTOM:
            low = max((part for part in low.premises if isinstance(part, Step)), key=lambda part: part.height)
        below = [_Line(f"⋮ {counted(step.height - low.height - 1, 'level')} left out, down to", [low])]
    return _Line(f"{step.text}  by {_source(reason.source)}", below)


def _reason(step: Step, reason: Reason, told: set[str]) -> list[_Line | Step]:
    below = _matches(step, reason, told)
    if reason.source is None:
        return below
    several = not reason.fails and len(step.reasons or ()) > 1
    return [_Line((f"{_signed(reason.contribution)}  " if several else "") + _source(reason.source), below)]


def _matches(step: Step, reason: Reason, told: set[str]) -> list[_Line | Step]:
    if reason.count == 1:
        return _premises(reason.matches[0].premises, told)
    lines: list[_Line | Step] = [_match(match, step.op is SUM, told) for match in reason.matches]
    if rest := reason.count - len(lines):
        which = "the least" if step.op is MIN else "the greatest" if step.op is MAX else f"… and {rest:,} more,"
        lines.append(_Line(f"{which} of {reason.count:,} matches"))
    return lines


def _match(match: Match, summed: bool, told: set[str]) -> _Line:
    value = "" if match.value is None else f"{_signed(match.value) if summed else spelled(match.value)}  "
    first = next((premise for premise in match.premises if isinstance(premise, Row)), None)
    if first:
        return _Line(value + _row(first, told), _premises((part for part in match.premises if part is not first), told))
    bindings = ", ".join(f"{name} = {spelled(bound)}" for name, bound in match.bindings.items())
    return _Line((value + (bindings and f"for {bindings}")).rstrip(), _premises(match.premises, told))


def _premises(premises: Iterable[Premise], told: set[str]) -> list[_Line | Step]:
    lines: list[_Line | Step] = []
    for premise in premises:
        if isinstance(premise, Row):
            lines.append(_Line(_row(premise, told)))
        elif isinstance(premise, Condition):
            lines.append(_Line(premise.text if premise.holds else f"✗ {premise.text}"))
        elif premise.kind == "fact" and premise.level:  # the matches of an equation often share one
            lines += [] if premise.text in told else [premise]
            told.add(premise.text)
        elif premise.kind == "part" and [reason.count for reason in premise.reasons or ()] == [1]:
            lines += _premises(premise.premises, told)  # it only passes on what it reads
        elif premise.kind != "part" or premise.reasons is not None:
            lines.append(premise)
    return lines


def _row(row: Row, told: set[str]) -> str:
    """With all its columns, unless the same step has shown them already."""
    cells = {name: f"{show_name(name)}: {spelled(value)}" for name, value in row.columns.items()}
    whole = f"{show_name(row.table)}({', '.join(cells.values())})"
    if whole in told and len(row.mentioned) < len(cells):
        return f"{show_name(row.table)}({', '.join([*(cells[name] for name in row.mentioned), '…'])})"
    told.add(whole)
    return whole


def _source(source: Source) -> str:
    comment = f"  # {source.comment}" if source.comment else ""
    return f"line {source.line}: {shortened(source.text, _LONGEST_STATEMENT)}{comment}"


def _signed(value: object) -> str:
    text = spelled(value)
    return text if text.startswith("-") else f"+{text}"
