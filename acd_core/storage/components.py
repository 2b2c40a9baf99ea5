"""Sorts things into the connected components of a graph."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable


def connected_components[Member: Hashable](
    members: Iterable[Member], pairs: Iterable[tuple[Member, Member]]
) -> list[list[Member]]:
    """Group the members that `pairs` join, directly or through others. A pair with an outsider in it is ignored.

    The members keep their order within each component, and the components are in the order of their first members.
    """
    members = dict.fromkeys(members)
    edges = [(one, other) for one, other in pairs if one in members and other in members]
    if not edges:
        return [[member] for member in members]
    # Importing scipy takes longer than many whole commands do, so it waits until there is something to join.
    from scipy.cluster.hierarchy import DisjointSet

    sets = DisjointSet(members)
    for edge in edges:
        sets.merge(*edge)
    by_root: defaultdict[Member, list[Member]] = defaultdict(list)
    for member in members:
        by_root[sets[member]].append(member)
    return list(by_root.values())
