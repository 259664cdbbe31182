"""What the splitter knows while it works through a module."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence

from tldb.analysis.helpers import Helpers
from tldb.ir.expr import is_call, walk
from tldb.ir.graph import all_reads, postorder
from tldb.ir.module import Array, Definition, Module, dependencies
from tldb.plan.contraction import Policy, contract
from tldb.plan.estimates import Estimates, Statistics
from tldb.plan.recursion import round_order
from tldb.plan.shared_joins import with_shared_joins
from tldb.plan.steps import Layout, delta_name, dense_layout


class Workspace:
    def __init__(self, module: Module, statistics: Statistics, learning: bool) -> None:
        self.module = module.copy()  # gains the helpers of every plan that is tried
        self.signatures = self.module.signatures
        self.estimates = Estimates(self.module, statistics)
        self.helpers = Helpers(self.module)
        self.planned: set[str] = set()
        self.matrices: set[str] = set()  # the relations that matrix steps leave behind
        self.learned = set(module.params if learning else ())  # what depends on a parameter that is being trained
        self.arrays: dict[str, Layout] = {
            name: dense_layout(len(entry.keys))
            for name, entry in module.entries.items()
            if isinstance(entry, Array) and entry.values is not None
        }

    def note_learned(self, stratum: Sequence[Definition]) -> None:
        parts = (part for definition in stratum for clause in definition.clauses for part in clause.parts)
        reads_learned = any(name in self.learned for definition in stratum for name in definition.reads)
        if reads_learned or any(is_call(node, "dropout") for node in walk(*parts)):
            self.learned.update(definition.name for definition in stratum)

    def stored_rows(self, names: Sequence[str]) -> float:
        """Of all the tables that these come from."""
        graph = dependencies(self.module.definitions)
        inputs = {*names, *all_reads(graph, names)} - graph.keys()
        return sum(map(self.estimates.rows, inputs))

    def contracted(self, definition: Definition, policy: Policy) -> Definition:
        return contract(definition, self.helpers, self.estimates, policy)

    def unplanned(self, names: Iterable[str], apart_from: Collection[str] = ()) -> list[Definition]:
        """The helpers that these names need and that no step computes yet, in order."""
        definitions = self.module.definitions
        waiting = {name: definitions[name] for name in definitions.keys() - self.planned - set(apart_from)}
        return [waiting[name] for name in postorder(dependencies(waiting), names)]

    def round(self, stratum: Sequence[Definition], policy: Policy, changing: Collection[str]) -> tuple[Definition, ...]:
        """One round of a recursion: its definitions, contracted, and those of their helpers that read what changes."""
        self.helpers.recursive.update(definition.owner for definition in stratum)
        members = {definition.name: self.contracted(definition, policy) for definition in stratum}
        new = {delta_name(name) for name in members}.intersection(changing)
        for helper in self._helpers_of(members):
            new.update([helper.name] if new.intersection(helper.reads) else ())
        members = {name: with_shared_joins(member, new, self.helpers) for name, member in members.items()}
        inside = set(changing)
        for helper in self._helpers_of(members):
            if not inside.isdisjoint(helper.reads):
                members[helper.name] = helper
                inside.add(helper.name)
        return tuple(round_order(members, outputs(stratum)))

    def _helpers_of(self, members: Mapping[str, Definition]) -> list[Definition]:
        return self.unplanned([name for member in members.values() for name in member.reads], members)


def outputs(stratum: Sequence[Definition]) -> tuple[str, ...]:
    """What a stratum leaves behind. The helpers of a recursion exist only within its rounds."""
    return tuple(definition.name for definition in stratum if len(stratum) == 1 or not definition.helps)
