"""What the parts of a close comparison have to say, in words. Side 0 is the query and side 1 the reference."""

from __future__ import annotations

from dataclasses import dataclass, field

QUERY, REFERENCE = SIDES = 0, 1
UNDECIDED = "neither can be shown to be the better copy"


@dataclass
class Observations:
    # How the query differs from the reference. Any of these makes the pair two versions, and both stay.
    differences: list[str] = field(default_factory=list)
    # The ways in which each side is a poorer copy of the same audio. A side that has one cannot stand in for the other.
    shortfalls: tuple[list[str], list[str]] = field(default_factory=lambda: ([], []))
    # Whether each side is plainly not the original: clipped, cut short, muffled, or with a dropout or a lost channel.
    flawed: list[bool] = field(default_factory=lambda: [False, False])
    # Why neither side can stand in for the other, though nothing was found against one of them.
    doubt: str = ""

    def swapped(self) -> Observations:
        """Return the same from the other side. Only a pair without differences can be turned round."""
        return Observations([], (self.shortfalls[1], self.shortfalls[0]), self.flawed[::-1], self.doubt)


def on_side(phrase: str, side: int) -> str:
    """Differences speak of the query, so one that speaks of the reference says so."""
    return f"{phrase} in the reference" if side == REFERENCE else phrase
