"""Writes ffmpeg filter scripts that mute, cut or keep the matches. A script holds only numbers, never a name."""

from __future__ import annotations

from itertools import accumulate
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Sequence

    from acd_core import Match

# A filter can switch only between frames, and a codec's frames are up to 0.1 s long. This filter cuts the audio into
# frames of 128 samples (3 ms at 44.1 kHz). The size was set by hand: smaller frames make ffmpeg slower.
_SHORT_FRAMES = "asetnsamples=n=128:p=0"
# A frame's time, plus the millisecond to which the edges are rounded. Rounding thus cannot put the first frame after a
# cut before the cut's end.
_FRAME_TIME = "T+0.001"
# Less than this between two matches is only the error in their edges, and would be heard as a click. It is set by hand.
_SHORTEST_REMNANT_S = 0.2
_FOR_EVER_S = 1e9


def mute(matches: Sequence[Match], length_s: float) -> str:
    """Return an audio filter that silences the matches."""
    return f"{_SHORT_FRAMES},volume=eval=frame:volume='{_outside(_edges_s(matches))}'\n"


def cut(matches: Sequence[Match], length_s: float) -> str:
    """Return an audio filter that removes the matches, and joins what is left."""
    return _cut_audio(_edges_s(matches))


def cut_video(matches: Sequence[Match], length_s: float) -> str:
    """Return the video filter that goes with `cut`."""
    return _cut(_edges_s(matches), select="select", setpts="setpts")


def keep(matches: Sequence[Match], length_s: float) -> str:
    """Return an audio filter that removes all but the matches."""
    return _cut_audio([0, *_edges_s(matches), _FOR_EVER_S])


def keep_video(matches: Sequence[Match], length_s: float) -> str:
    """Return the video filter that goes with `keep`."""
    return _cut([0, *_edges_s(matches), _FOR_EVER_S], select="select", setpts="setpts")


def _cut_audio(edges_s: Sequence[float]) -> str:
    return f"{_SHORT_FRAMES},{_cut(edges_s, select='aselect', setpts='asetpts')}"


def _cut(edges_s: Sequence[float], *, select: str, setpts: str) -> str:
    starts_s, ends_s = edges_s[::2], edges_s[1::2]
    # Moving each frame by the exact time removed keeps sound and pictures together, where counting frames would drift.
    removed_s = [0, *accumulate(end_s - start_s for start_s, end_s in zip(starts_s, ends_s, strict=True))]
    moved_s = _lookup(ends_s, removed_s, _FRAME_TIME)
    return f"{select}='{_outside(edges_s)}',{setpts}='PTS-{moved_s}/TB'\n"


def _edges_s(matches: Sequence[Match]) -> list[float]:
    """Return the start and end of each matched stretch in turn, with overlaps merged. A match's gaps stay."""
    edges_s: list[float] = []
    for start_s, end_s in sorted(span for match in matches for span in match.matched_spans()):
        if edges_s and start_s < edges_s[-1] + _SHORTEST_REMNANT_S:
            edges_s[-1] = max(edges_s[-1], end_s)
        else:
            edges_s += [start_s, end_s]
    return edges_s


def _outside(edges_s: Sequence[float]) -> str:
    """Return an ffmpeg expression that is 0 inside the matched stretches, and 1 outside them."""
    return _lookup(edges_s, [1 - n % 2 for n in range(len(edges_s) + 1)], "t")


def _lookup(edges_s: Sequence[float], values: Sequence[float], time: str) -> str:
    """Return an ffmpeg expression that gives `values[n]` once `time` has passed n of the edges.

    The expression is a binary search, because ffmpeg evaluates it for every frame, and refuses a sum of over 100 terms.
    """
    if not edges_s:
        return f"{round(values[0], 3)}"
    middle = len(edges_s) // 2
    before = _lookup(edges_s[:middle], values[: middle + 1], time)
    after = _lookup(edges_s[middle + 1 :], values[middle + 1 :], time)
    return f"if(gte({time},{edges_s[middle]:.3f}),{after},{before})"
