"""A plan as text: for each rule and equation, how it is computed and what that is expected to take."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from tldb.analysis.resolve import ANSWER
from tldb.errors import counted
from tldb.ir.expr import Atom
from tldb.ir.module import Clause, Definition
from tldb.ir.printer import show, show_definition
from tldb.plan.costs import TRAINING_STEPS
from tldb.plan.splitter import Plan
from tldb.plan.steps import Layout, Measured, Method, Step


def explain(plan: Plan, written: Mapping[str, Definition], measured: Mapping[tuple[str, ...], Measured]) -> str:
    """Each of the program's definitions with its sums written out, and under it the steps that compute it."""
    sections: dict[tuple[str, ...], list[Step]] = {}
    owners = {name: step.outputs for step in plan.steps for name in step.outputs if name in written}
    for step in plan.steps:
        owner = step.definitions[-1].owner
        sections.setdefault(owners.get(owner, (owner,)), []).append(step)
    lines = []
    for names, steps in sorted(sections.items(), key=lambda section: plan.steps.index(section[1][-1])):
        lines += [line for name in names if name in written for line in show_definition(written[name])]
        for step in steps:
            lines += _step(step, plan, written, measured.get(step.outputs))
        lines.append("")
    total = sum(map(plan.seconds, plan.steps))
    purpose = f" to prepare and train for {TRAINING_STEPS} steps" if any(step.learned for step in plan.steps) else ""
    lines.append(f"total: estimated {_duration(total)}{purpose}")
    return "\n".join(lines).replace(f"`{ANSWER}`", "Answer").replace(f"`{ANSWER}.", "`Answer.")


def _step(step: Step, plan: Plan, written: Mapping[str, Definition], measured: Measured | None) -> Iterator[str]:
    method = {Method.ONCE: "", Method.ITERATED: ", iterated"}.get(step.method)
    method = method if method is not None else ", semi-naive" if step.engine == "sql" else ", to a fixpoint"
    figures = f"estimated {_rows(map(plan.work.estimates.rows, step.outputs))}, {_duration(plan.seconds(step))}"
    if measured:
        figures += f"; actual {_rows(measured.rows)}, {_duration(measured.seconds)}"
        figures += f", in sql because {measured.moved_to_sql}" if measured.moved_to_sql else ""
    method += ", in one pass with its siblings" if step.sibling else ""
    names = ", ".join(name.replace(ANSWER, "Answer") for name in step.outputs)
    yield f"  {names}: {step.engine}{method}{', learned' if step.learned else ''}; {figures}"
    for definition in (*step.seeds, *step.definitions):
        added = any(name.endswith((".wanted", ".via")) for name in (definition.name, *definition.reads))
        if definition.helps or added or step.method is not Method.ONCE or step.engine == "matrix":
            yield from (f"    {line}" for line in show_definition(definition))
        if definition.name in step.outputs and step.engine != "matrix":  # which picks an order in each round
            orders = (_order(clause, plan, written) for clause in definition.clauses if len(clause.atoms) > 1)
            yield from (f"    order: {order}" for order in orders)
    if step.layouts:
        arrays = (
            f"{name.replace(ANSWER, 'Answer')} {_layout(layout)}" for name, layout in step.layouts.items() if layout
        )
        yield from filter(lambda line: line.strip() != "arrays:", [f"    arrays: {', '.join(arrays)}"])


def _order(clause: Clause, plan: Plan, written: Mapping[str, Definition]) -> str:
    """The atoms as they are contracted, with brackets around what a helper reduces first."""

    def part(atom: Atom) -> str:
        helper = plan.work.module.entries.get(atom.name)
        if isinstance(helper, Definition) and helper.helps and len(helper.clauses) == 1 and helper.clauses[0].atoms[1:]:
            return f"({_order(helper.clauses[0], plan, written)})"
        return show(Atom(atom.name, ())).removesuffix("()")

    return " · ".join(map(part, clause.atoms))


def _rows(counts: Iterable[float]) -> str:
    return " + ".join(counted(round(count), "row") for count in counts)


def _layout(layout: Layout) -> str:
    return "[" + " × ".join("dense" if len(group) == 1 else f"sparse {len(group)}" for group in layout) + "]"


def _duration(seconds: float) -> str:
    return (
        f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s" if seconds < 999 else f"{seconds:,.0f} s"
    )
