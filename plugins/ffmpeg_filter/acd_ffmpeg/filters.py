"""Filter scripts that mute or cut the matches. They hold only numbers, never a name."""

from __future__ import annotations

from itertools import accumulate
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Sequence

    from acd_core import Match

# Filters switch between frames, and a codec's own are up to 0.1 s long.
_SHORT_FRAMES = "asetnsamples=n=128:p=0"


def mute(matches: Sequence[Match], length_s: float) -> str:
    return f"{_SHORT_FRAMES},volume=eval=frame:volume='{_outside(_edges_s(matches))}'\n"


def cut(matches: Sequence[Match], length_s: float) -> str:
    return f"{_SHORT_FRAMES},{_cut(matches, 'a')}"


def cut_video(matches: Sequence[Match], length_s: float) -> str:
    return _cut(matches, "")


def _cut(matches: Sequence[Match], prefix: str) -> str:
    edges_s = _edges_s(matches)
    # Moving each frame by the exact time removed keeps sound and pictures together, where counting frames would drift.
    removed_s = [0, *accumulate(end_s - start_s for start_s, end_s in zip(edges_s[::2], edges_s[1::2], strict=True))]
    moved_s = _lookup(edges_s[1::2], removed_s, "T+0.001")
    return f"{prefix}select='{_outside(edges_s)}',{prefix}setpts='PTS-{moved_s}/TB'\n"


def _edges_s(matches: Sequence[Match]) -> list[float]:
    """Return the start and end of each matched stretch in turn, with overlaps merged."""
    edges_s: list[float] = []
    for start_s, end_s in sorted((match.query_start, match.query_end) for match in matches):
        if edges_s and start_s <= edges_s[-1]:
            edges_s[-1] = max(edges_s[-1], end_s)
        else:
            edges_s += [start_s, end_s]
    return edges_s


def _outside(edges_s: Sequence[float]) -> str:
    return _lookup(edges_s, [1 - n % 2 for n in range(len(edges_s) + 1)], "t")


def _lookup(edges_s: Sequence[float], values: Sequence[float], time: str) -> str:
    """Return an expression for the value between the edges around `time`.

    It is a binary search, because ffmpeg refuses a sum of over 100 terms, and works it out for every frame.
    """
    if not edges_s:
        return f"{round(values[0], 3)}"
    middle = len(edges_s) // 2
    before = _lookup(edges_s[:middle], values[: middle + 1], time)
    after = _lookup(edges_s[middle + 1 :], values[middle + 1 :], time)
    return f"if(gte({time},{edges_s[middle]:.3f}),{after},{before})"
