"""Sorts things into the connected components of a graph.

scipy's DisjointSet would do the joining, but importing it takes about 0.3 s. `acd dupes` joins pairs on every run,
even when it has all of them cached, and so does `acd index` in a library that has verdicts.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import TypeVar

Member = TypeVar("Member", bound=Hashable)


def connected_components(members: Iterable[Member], pairs: Iterable[tuple[Member, Member]]) -> list[list[Member]]:
    """Group the members that `pairs` join, directly or through others. A pair with an outsider in it is ignored.

    Ties between equally good copies are settled by the order within a component, so that order is fixed. Each join
    appends the smaller list to the larger or, if they are of one size, the first member's list to the second's.
    """
    component_of = {member: [member] for member in members}
    for one, other in pairs:
        if one in component_of and other in component_of and component_of[one] is not component_of[other]:
            smaller, larger = sorted((component_of[one], component_of[other]), key=len)
            larger += smaller
            component_of.update(dict.fromkeys(smaller, larger))
    return [component for member, component in component_of.items() if component[0] == member]
