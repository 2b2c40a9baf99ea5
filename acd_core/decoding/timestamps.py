"""Keeps audio at the times that a player gives it, in containers whose timestamps may start late or skip."""

from __future__ import annotations

from collections.abc import Iterator

import av
from av.audio.frame import AudioFrame
from av.container import InputContainer

# The longest gap that is taken as real, by container. In a broadcast format, ffmpeg too closes one over 10 s.
_LONGEST_GAP_S = {
    "matroska": 3600,
    "mov": 3600,
    "nut": 3600,
    "flv": 3600,
    "avi": 3600,
    "mpegts": 10,
    "mpeg": 10,
    "ogg": 10,
}
# Timestamps jitter by less than this.
_SHORTEST_GAP_S = 0.1


def opening_s(format_: str) -> float:
    """Return how much of a file's start may be wrongly timed: an Ogg stream that was joined late has a page at 0."""
    return 2.0 if format_ == "ogg" else 0.0


def on_time(frames: Iterator[AudioFrame], container: InputContainer) -> Iterator[AudioFrame]:
    """Put silence in the gaps, or a dropout would shift every later match away from the pictures."""
    format_, start_s = container.format.name.partition(",")[0], (container.start_time or 0) / av.time_base
    longest_s = _LONGEST_GAP_S.get(format_)
    return _filled(frames, start_s, longest_s, opening_s(format_)) if longest_s else frames


def _filled(frames: Iterator[AudioFrame], expected_s: float, longest_s: float, doubt_s: float) -> Iterator[AudioFrame]:
    for frame in frames:
        gap_s = 0.0 if frame.time is None else frame.time - expected_s
        if abs(gap_s) > _SHORTEST_GAP_S:
            expected_s += gap_s
            n_samples = round(gap_s * frame.sample_rate) if gap_s <= longest_s and doubt_s <= 0 else 0
            for start in range(0, n_samples, frame.sample_rate):
                yield _silence(frame, min(frame.sample_rate, n_samples - start))
        length_s = frame.samples / frame.sample_rate
        expected_s, doubt_s = expected_s + length_s, doubt_s - length_s
        yield frame


def _silence(like: AudioFrame, n_samples: int) -> AudioFrame:
    frame = AudioFrame(like.format, like.layout, n_samples)
    frame.sample_rate, frame.time_base = like.sample_rate, like.time_base
    for plane in frame.planes:
        plane.update((b"\x80" if like.format.name.startswith("u8") else b"\0") * plane.buffer_size)
    return frame
