"""Runs FFmpeg's filters and codecs on mono arrays, through PyAV."""

from __future__ import annotations

import io
from contextlib import suppress

import av
import numpy as np
import soxr
from av.audio.frame import AudioFrame
from av.filter import Graph

from acd_core.audio import Floats

# Each codec has an encoder, and a container that records the encoder's delay so that decoding removes the delay.
CODECS = {"mp3": ("libmp3lame", "mp3"), "aac": ("aac", "mp4"), "opus": ("libopus", "ogg")}


def resampled(samples: Floats, from_hz: float, to_hz: float) -> Floats:
    result: Floats = soxr.resample(samples, from_hz, to_hz)
    return result


def filtered(samples: Floats, rate_hz: int, *filters: str) -> Floats:
    """Run a chain of filters. Each argument is one filter, written as it would be on ffmpeg's command line."""
    graph = Graph()
    graph.threads = 1
    nodes = [graph.add(*each.split("=", 1)) for each in (*filters, "aformat=flt", "abuffersink")]
    graph.link_nodes(graph.add_abuffer(sample_rate=rate_hz, format="flt", layout="mono"), *nodes).configure()
    graph.push(_frame(samples, rate_hz))
    graph.push(None)
    parts = []
    with suppress(av.EOFError):
        while isinstance(frame := graph.pull(), AudioFrame):
            parts.append(frame.to_ndarray()[0])
    return np.concatenate(parts, dtype=np.float32)


def encode(samples: Floats, rate_hz: int, codec: str, kbps: float, **options: str) -> bytes:
    """Return the bytes of an encoded file. `options` go to the encoder."""
    encoder, format_ = CODECS[codec]
    # All three codecs accept both of these rates, and MP3 offers bitrates under 32 kbps only at the lower one.
    coded_hz = 16_000 if rate_hz <= 16_000 or kbps < 32 else 48_000
    with av.open(file := io.BytesIO(), "w", format_) as output:
        stream = output.add_stream(encoder, coded_hz, options, layout="mono", bit_rate=round(kbps * 1000))
        assert isinstance(stream, av.AudioStream)
        peak = max(1.0, np.abs(samples).max())
        for frame in (_frame(resampled(samples / peak, rate_hz, coded_hz), coded_hz), None):
            output.mux(stream.encode(frame))
    return file.getvalue()


def through_codec(samples: Floats, rate_hz: int, codec: str, kbps: float) -> Floats:
    """Encode the samples and decode them again, at their own rate."""
    with av.open(io.BytesIO(encode(samples, rate_hz, codec, kbps)), "r", CODECS[codec][1]) as container:
        frames = list(container.decode(audio=0))
    return resampled(np.concatenate([frame.to_ndarray()[0] for frame in frames]), frames[0].sample_rate, rate_hz)


def _frame(samples: Floats, rate_hz: int) -> AudioFrame:
    frame = AudioFrame.from_ndarray(np.ascontiguousarray(samples[None], np.float32), "flt", "mono")
    frame.sample_rate = rate_hz
    frame.pts = 0
    return frame
