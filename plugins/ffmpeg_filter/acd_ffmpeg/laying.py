"""Writes the ffmpeg filter that lays one recording onto another's times. It holds only numbers, never a name."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from acd_core import Piece, TimeMap

# ffmpeg resamples only between whole rates, so the audio is said to have a rate so high that those are 0.1 ppm apart.
# The resampler refuses such a rate unless it is a multiple of its 1,024 phases.
_NOMINAL_RATE_HZ = 10_240_000
# Resampling changes the pitch along with the speed. If that would leave it this far from B's, the audio is stretched.
_MAX_PITCH_ERROR_SEMITONES = 0.1


def laying_filter(time_map: TimeMap) -> str:
    """Return an audio filter for A whose result has B's times and B's length. The time map must have a piece."""
    rate_hz = time_map.a_sample_rate_hz
    pieces = list(_widened(time_map))
    # Each piece's slot lasts until the next one starts, and is filled up with silence.
    edges = [0, *(round(piece.b_start * rate_hz) for piece in pieces[1:]), round(time_map.b_duration_s * rate_hz)]
    chains = [_chain(piece, slot, rate_hz) for piece, slot in zip(pieces, pairwise(edges), strict=True)]
    # Counting samples gives the times that acd has measured once any gaps are filled. The first one is stated, because
    # ffmpeg may drop it if the video is not used.
    start = f"asetpts=PTS-STARTPTS+{time_map.a_lateness_s:.5f}/TB,aresample={rate_hz}:async=1:first_pts=0"
    if len(chains) == 1:
        return f"{start},{chains[0]}"
    numbers = range(len(chains))
    split = f"{start},asplit={len(chains)}" + "".join(f"[a{n}]" for n in numbers)
    joined = "".join(f"[b{n}]" for n in numbers) + f"concat=n={len(chains)}:v=0:a=1"
    return ";\n".join([split, *(f"[a{n}]{chain}[b{n}]" for n, chain in enumerate(chains)), joined])


def _widened(time_map: TimeMap) -> Iterator[Piece]:
    """Yield the pieces in B's order, each drawn out over whatever lies unmatched beside it in both recordings.

    That keeps the parts of a dub that share no sound with the film, such as dialogue at its start.
    """
    pieces = sorted(time_map.pieces, key=lambda piece: piece.b_start)
    for piece, following in zip(pieces, [*pieces[1:], None], strict=True):
        next_a_s = min((each.a_start for each in pieces if each.a_start > piece.a_start), default=time_map.a_duration_s)
        next_b_s = following.b_start if following else time_map.b_duration_s
        a_end_s = min(next_a_s, piece.a_start + (next_b_s - piece.b_start) / piece.tempo)
        is_first = piece is pieces[0] is time_map.pieces[0]
        earlier_s = min(piece.a_start, piece.b_start / piece.tempo) if is_first else 0
        if a_end_s > piece.a_start:
            b_start_s = piece.b_start - earlier_s * piece.tempo
            yield replace(piece, a_start=piece.a_start - earlier_s, a_end=a_end_s, b_start=b_start_s)


def _chain(piece: Piece, slot: tuple[int, int], rate_hz: int) -> str:
    """Return the filters that cut a piece out of A, give it B's speed, and place it in its slot of B's samples."""
    start, stop = (round(time_s * rate_hz) for time_s in (piece.a_start, piece.a_end))
    filters = [f"atrim=start_sample={start}:end_sample={stop}", "asetpts=N/SR/TB"]
    if abs(piece.semitones - 12 * math.log2(piece.tempo)) > _MAX_PITCH_ERROR_SEMITONES:
        filters.append(f"atempo={1 / piece.tempo:.8f}")
    elif (before_hz := round(_NOMINAL_RATE_HZ / piece.tempo)) != _NOMINAL_RATE_HZ:
        filters += [f"asetrate={before_hz}", f"aresample={_NOMINAL_RATE_HZ}", f"asetrate={rate_hz}"]
    if (delay := round(piece.b_start * rate_hz) - slot[0]) > 0:
        filters.append(f"adelay={delay}S:all=1")
    length = max(slot[1] - slot[0], 1)
    return ",".join([*filters, f"apad=whole_len={length}", f"atrim=end_sample={length}", "asetpts=N/SR/TB"])
