"""Close comparison: its result, in words for the user.

The two files are called sides, and anything that holds a value for each has the query's first.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace

QUERY = 0
REFERENCE = 1
SIDES = (QUERY, REFERENCE)
UNDECIDED = "neither can be shown to be the better copy"


@dataclass
class Observations:
    """What a close comparison found. Each stage adds to it in turn."""

    # How the query differs from the reference. With any difference, the files are two versions and both must be kept.
    differences: list[str] = field(default_factory=list)
    # The ways in which each side is a poorer copy of the same audio. A side with a shortfall cannot replace the other.
    shortfalls: tuple[list[str], list[str]] = field(default_factory=lambda: ([], []))
    # Whether each side is plainly not the original: clipped, cut short, muffled, or with a dropout or a lost channel.
    flawed: list[bool] = field(default_factory=lambda: [False, False])
    # If this is not empty, it says why neither side can replace the other, even a side that has no shortfall.
    doubt: str = ""
    # The power of what is left when one waveform is subtracted from the other, as a share of the sound's.
    residual_share: float = 1.0

    def swapped(self) -> Observations:
        """Return the result with query and reference exchanged. This is only valid if there are no differences."""
        shortfalls = self.shortfalls[REFERENCE], self.shortfalls[QUERY]
        return replace(self, differences=[], shortfalls=shortfalls, flawed=self.flawed[::-1])


def on_side(phrase: str, side: int) -> str:
    """Add "in the reference" to a phrase about the reference. Without that, a difference describes the query."""
    return f"{phrase} in the reference" if side == REFERENCE else phrase
