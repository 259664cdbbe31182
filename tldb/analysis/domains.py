"""What each index ranges over.

A domain is a set of *origins*: rules with one column, whose union it is.
"""

from __future__ import annotations

from collections.abc import Iterable

from tldb.analysis.arrays import is_positions
from tldb.analysis.safety import bound_variables, ranging_variables
from tldb.errors import Error
from tldb.ir.expr import (
    ZERO,
    Access,
    Atom,
    Call,
    Const,
    Expr,
    Read,
    Var,
    Wildcard,
    accesses,
    call,
    keys_of,
    variables,
)
from tldb.ir.module import Array, Clause, Definition, Module, Signature, is_recursive
from tldb.ir.printer import show
from tldb.ir.semiring import OR

Domain = frozenset[Clause]

_KEY = Var("k")


class Domains:
    def __init__(self, module: Module) -> None:
        self._module = module
        self._surface = module.definitions
        self._axes: dict[tuple[str, int], Domain] = {}

    def add(self, stratum: Iterable[Definition]) -> None:
        """Find the axes of tensors that may read each other, and check the shapes in their clauses."""
        definitions = list(stratum)
        tensors = [definition for definition in definitions if definition.op is not OR]
        self._axes |= {(tensor.name, k): frozenset() for tensor in tensors for k in range(tensor.arity)}
        changed, recursive = True, is_recursive(definitions)
        while changed:
            changed = False
            for tensor in tensors:
                for k in range(tensor.arity):
                    axis = frozenset().union(*(self._head_domain(clause, k) for clause in tensor.clauses))
                    changed |= recursive and axis != self._axes[tensor.name, k]
                    self._axes[tensor.name, k] = axis
        for definition in definitions:
            for clause in definition.clauses:
                self._check_shapes(clause)

    def axis(self, name: str, k: int) -> Domain:
        if (name, k) not in self._axes:
            self._axes[name, k] = frozenset([self._column(name, k)])
        return self._axes[name, k]

    def of(self, clause: Clause, index: str) -> Domain:
        """The domain of an index that the clause's body does not bind."""
        return frozenset().union(*(self.axis(access.name, k) for access, k in _indexed(clause, index)))

    def _column(self, name: str, k: int) -> Clause:
        entry = self._module.entries[name]
        if isinstance(entry, Array):
            if is_positions(entry.keys[k]):
                return _sized(len(entry.keys[k]))
            keys = Array(f"{name}.keys{k}", (entry.keys[k],), (entry.types[k],), None)
            self._module.entries[keys.name], self._module.signatures[keys.name] = keys, Signature(keys.types)
            return Clause((_KEY,), None, (Atom(keys.name, (_KEY,)),))
        if name in self._surface and len(clauses := self._surface[name].clauses) == 1 and _size(clauses[0]):
            return clauses[0]
        arity = len(self._module.signatures[name].keys)
        return Clause((_KEY,), None, (Atom(name, tuple(_KEY if j == k else Wildcard() for j in range(arity))),))

    def _head_domain(self, clause: Clause, k: int) -> Domain:
        arg = clause.head[k]
        if isinstance(arg, Var) and arg.name not in bound_variables(clause):
            return self.of(clause, arg.name)
        declared = frozenset().union(*(self.axis(axis.name, 0) for axis in accesses(*clause.declared[k : k + 1])))
        return declared | {_matches(clause, arg)}

    def _check_shapes(self, clause: Clause) -> None:
        bound = bound_variables(clause)
        for index in (name for name in keys_of(*accesses(*clause.parts)) if name not in bound):
            sized = [(access, k, size) for access, k in _indexed(clause, index) if (size := self._size(access, k))]
            for access, k, size in sized:
                if size != sized[0][2]:
                    first = "its declaration" if sized[0][0] in clause.declared else f"`{show(sized[0][0])}`"
                    message = f"shapes clash: `{index}` has size {size} here, but {sized[0][2]} in {first}"
                    raise Error(message, access.args[k].span or access.span)
        for read in (access for access in accesses(*clause.parts) if isinstance(access, Read)):
            for k, arg in enumerate(read.args):
                size = self._size(read, k) if isinstance(arg, Const) else None
                if size and isinstance(arg, Const) and arg.value not in range(size):
                    raise Error(f"this axis of `{read.name}` runs from 0 to {size - 1}", arg.span)

    def _size(self, access: Access, k: int) -> int | None:
        axis = self.axis(access.name, k)
        return _size(next(iter(axis))) if len(axis) == 1 else None


def _indexed(clause: Clause, index: str) -> list[tuple[Access, int]]:
    """The axes and columns that give an index its domain."""
    if index in ranging_variables(clause):
        found: Iterable[Access] = (access for access in accesses(*clause.body) if isinstance(access, Read))
    elif index in variables(*clause.head) and clause.value is not None:
        found = accesses(*clause.declared, clause.value)
    else:
        found = accesses(*clause.parts)
    return [(access, k) for access in found for k, arg in enumerate(access.args) if arg == Var(index)]


def _matches(clause: Clause, key: Expr) -> Clause:
    """The origin of the values that a key takes over the matches of a body."""
    bound = bound_variables(clause)
    match [literal for literal in clause.body if bound.issuperset(variables(literal))]:
        case [Atom(_, args) as atom] if key in args and len(keys_of(atom)) + args.count(Wildcard()) == len(args):
            column = atom.with_args(_KEY if arg == key else Wildcard() for arg in args)
            return Clause((_KEY,), None, (column,), clause.span)
        case body:
            return Clause((key,), None, tuple(body), clause.span)


def _sized(size: int) -> Clause:
    return Clause((_KEY,), None, (call("in", _KEY, ZERO, Const(size)),))


def _size(origin: Clause) -> int | None:
    match origin.body:
        case [Call("in", (_, _, Const(int(size))))] if origin == _sized(size):
            return size
    return None
