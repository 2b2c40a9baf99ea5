"""Decodes the files that it is given and resamples them to mono at 8 kHz, as quickly as PyAV and soxr allow.

No indexer can take less time than this, so speed.py runs it as a baseline. It has no options, to start quickly.
"""

import sys

import av
import numpy as np
import soxr

BLOCK_SAMPLES = 65_536

for path in sys.argv[1:]:
    with av.open(path) as container:
        stream = container.streams.audio[0]
        fifo = av.AudioFifo()
        resampler = soxr.ResampleStream(stream.cctx.rate, 8000, 1, quality="MQ")
        weights = np.full(stream.cctx.channels, 1 / stream.cctx.channels, np.float32)
        for frame in container.decode(stream):
            frame.pts = None
            fifo.write(frame)
            if fifo.samples >= BLOCK_SAMPLES:
                samples = fifo.read().to_ndarray().astype(np.float32, copy=False)
                resampler.resample_chunk(
                    weights @ (samples if frame.format.is_planar else samples.reshape(-1, len(weights)).T)
                )
