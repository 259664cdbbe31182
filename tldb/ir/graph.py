"""The order in which definitions can be computed."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Mapping, Sequence

Graph = Mapping[str, Sequence[str]]  # from a name to the names it reads; a name that is no key is an input


def postorder(graph: Graph, roots: Iterable[str], seen: set[str] | None = None) -> list[str]:
    """What the roots need, each name after those it reads, except along a cycle."""
    seen = set() if seen is None else seen
    order: list[str] = []
    stack = [("", iter(roots))]
    while stack:
        name = next((name for name in stack[-1][1] if name in graph and name not in seen), None)
        if name is None:
            order.append(stack.pop()[0])
        else:
            seen.add(name)
            stack.append((name, iter(graph[name])))
    return order[:-1]


def all_reads(graph: Graph, roots: Iterable[str]) -> set[str]:
    """What the roots read, directly or not, inputs included.

    >>> sorted(all_reads({"a": ["b"], "b": ["table"], "unused": ["other"]}, ["a"]))
    ['b', 'table']
    """
    return {read for name in postorder(graph, roots) for read in graph[name]}


def strata(graph: Graph, roots: Iterable[str]) -> list[list[str]]:
    """The strongly connected components that the roots need, each after those it reads.

    >>> strata({"a": ["b"], "b": ["c", "table"], "c": ["b"], "unused": []}, ["a"])
    [['b', 'c'], ['a']]
    """
    order = postorder(graph, roots)
    readers: dict[str, list[str]] = {name: [] for name in order}
    for name in order:
        for read in graph[name]:
            if read in readers:
                readers[read].append(name)
    seen: set[str] = set()
    components = [sorted(postorder(readers, [name], seen)) for name in reversed(order)]
    return [component for component in reversed(components) if component]


def path(graph: Graph, start: str, goal: str) -> list[str]:
    """A shortest path, which must exist."""
    paths = {start: [start]}
    queue = deque([start])
    while goal not in paths:
        name = queue.popleft()
        for read in graph.get(name, ()):
            if read not in paths:
                paths[read] = [*paths[name], read]
                queue.append(read)
    return paths[goal]


def connected(items: Iterable[str], links: Iterable[Iterable[str]]) -> list[frozenset[str]]:
    """The items in groups, such that no link spans two groups.

    >>> [sorted(group) for group in connected("abc", ["ac"])]
    [['a', 'c'], ['b']]
    """
    group = {item: frozenset([item]) for item in items}
    for link in links:
        merged = frozenset().union(*(group[item] for item in link))
        group.update(dict.fromkeys(merged, merged))
    return list(dict.fromkeys(group.values()))
