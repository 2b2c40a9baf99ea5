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
    # This is a union-find. scipy has one, but importing it takes longer than many whole commands do.
    parent_of = {member: member for member in members}

    def root(member: Member) -> Member:
        while parent_of[member] != member:
            # Pointing past each parent on the way keeps the paths short.
            parent_of[member] = parent_of[parent_of[member]]
            member = parent_of[member]
        return member

    for one, other in pairs:
        if one in parent_of and other in parent_of:
            parent_of[root(one)] = root(other)
    by_root: defaultdict[Member, list[Member]] = defaultdict(list)
    for member in parent_of:
        by_root[root(member)].append(member)
    return list(by_root.values())
