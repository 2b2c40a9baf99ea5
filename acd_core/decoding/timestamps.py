"""Keeps audio at the times that a player gives it, in containers whose timestamps may start late or skip."""

from __future__ import annotations

from collections.abc import Iterator

import av
from av.audio.frame import AudioFrame
from av.audio.stream import AudioStream
from av.container import InputContainer

from acd_core.decoding.containers import format_name

# The longest gap that is filled with silence, by format. A longer jump is taken for a reset of the clock. In formats
# that are broadcast, the ffmpeg program also closes any gap of over 10 s. The hour is set by hand, so that one damaged
# timestamp cannot add days of silence.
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
# Timestamps jitter, so a smaller difference is not a gap. It is set by hand: with a smaller value, silence could be
# put into unbroken audio, and with a larger one, later matches could be out of place by that much.
SHORTEST_GAP_S = 0.1
# A recording of an Ogg broadcast begins with a page at time 0, and then jumps to the time of the broadcast. This is set
# by hand, to be longer than such a page, which usually holds up to a second of audio.
_OGG_UNRELIABLE_START_S = 2.0


def unreliable_start_s(format_: str) -> float:
    """Return how much audio at the start of a file of this format may have wrong timestamps."""
    return _OGG_UNRELIABLE_START_S if format_ == "ogg" else 0.0


def lateness_s(container: InputContainer, stream: AudioStream) -> float:
    """Return how long after its container a stream starts. `fill_gaps` fills that if it is over SHORTEST_GAP_S."""
    format_ = format_name(container)
    if format_ not in _LONGEST_GAP_S or unreliable_start_s(format_) or stream.start_time is None:
        return 0.0
    late_s = float(stream.start_time * (stream.time_base or 0)) - (container.start_time or 0) / av.time_base
    return round(late_s, 5) if 0 < late_s <= _LONGEST_GAP_S[format_] else 0.0


def fill_gaps(frames: Iterator[AudioFrame], container: InputContainer) -> Iterator[AudioFrame]:
    """Put silence where the timestamps skip. Otherwise, every match after a dropout would be reported too early."""
    format_ = format_name(container)
    if format_ not in _LONGEST_GAP_S:
        return frames
    start_s = (container.start_time or 0) / av.time_base
    return _with_silence(frames, start_s, _LONGEST_GAP_S[format_], unreliable_start_s(format_))


def _with_silence(
    frames: Iterator[AudioFrame], start_s: float, longest_gap_s: float, unreliable_s: float
) -> Iterator[AudioFrame]:
    expected_s = start_s
    for frame in frames:
        time_s = frame.time
        gap_s = 0.0 if time_s is None else time_s - expected_s
        if abs(gap_s) > SHORTEST_GAP_S:
            expected_s += gap_s
            if 0 < gap_s <= longest_gap_s and unreliable_s <= 0:
                yield from _silence(gap_s, like=frame)
        length_s = frame.samples / frame.sample_rate
        expected_s += length_s
        unreliable_s -= length_s
        yield frame


def _silence(length_s: float, *, like: AudioFrame) -> Iterator[AudioFrame]:
    """Yield silent frames of at most one second each, so that a long gap takes little memory."""
    n_samples = round(length_s * like.sample_rate)
    silent_byte = b"\x80" if like.format.name.startswith("u8") else b"\0"
    for start in range(0, n_samples, like.sample_rate):
        frame = AudioFrame(like.format, like.layout, min(like.sample_rate, n_samples - start))
        frame.sample_rate = like.sample_rate
        frame.time_base = like.time_base
        for plane in frame.planes:
            plane.update(silent_byte * plane.buffer_size)
        yield frame
