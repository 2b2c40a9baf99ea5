"""A small but complete engine, as an example of a plugin that keeps its own table.

It hashes the loudest frequency of three frames that are a little apart. Each hash that a query shares with a recording
votes for the offset between the two, and the offset with the most votes is the match. The numbers are set by hand.
"""

from collections import defaultdict

import numpy as np

from acd_core import Alignment, Engine, hookimpl

# The rate of `Sound.narrowband`.
RATE_HZ = 8000
WINDOW_SAMPLES = 1024
HOP_SAMPLES = 256
HOP_S = HOP_SAMPLES / RATE_HZ
# The distance from each of a hash's three frames to the next, and the length of audio that the three cover.
GAP_HOPS = 8
HASH_LENGTH_HOPS = 2 * GAP_HOPS + WINDOW_SAMPLES // HOP_SAMPLES
VOTES_FOR_FULL_SCORE = 100


def hashes(parts):
    """Return one hash for each hop of the audio, which is given as a list of consecutive arrays."""
    samples = np.concatenate([*parts, np.zeros(WINDOW_SAMPLES)])
    frames = np.lib.stride_tricks.sliding_window_view(samples, WINDOW_SAMPLES)[::HOP_SAMPLES]
    peaks = np.abs(np.fft.rfft(frames * np.hanning(WINDOW_SAMPLES))).argmax(axis=1).tolist()
    # The number of a frequency bin fits in 10 bits.
    return [a << 20 | b << 10 | c for a, b, c in zip(peaks, peaks[GAP_HOPS:], peaks[2 * GAP_HOPS :], strict=False)]


class Peaks(Engine):
    def __init__(self, storage):
        self.database = storage.database

    def create(self, model):
        self.database.execute("CREATE TABLE peaks (hash, recording, hop)")
        self.database.execute("CREATE INDEX peaks_by_hash ON peaks (hash)")

    def analyse(self, sounds):
        return hashes([sound.narrowband for sound in sounds])

    def store(self, recording, analysis):
        rows = [(value, recording, hop) for hop, value in enumerate(analysis)]
        self.database.executemany("INSERT INTO peaks VALUES (?, ?, ?)", rows)

    def forget(self, recording):
        self.database.execute("DELETE FROM peaks WHERE recording = ?", (recording,))

    def matcher(self, among, effort):
        return PeaksMatcher(self.database, among)


class PeaksMatcher:
    """Collects the whole query, and gives its one best match at the end."""

    def __init__(self, database, among):
        self.database = database
        self.among = among
        self.parts = []

    def feed(self, sound):
        self.parts.append(sound.narrowband)
        return []

    def flush(self):
        votes = defaultdict(list)
        for query_hop, value in enumerate(hashes(self.parts)):
            rows = self.database.execute("SELECT recording, hop FROM peaks WHERE hash = ?", (value,))
            for recording, reference_hop in rows:
                if self.among is None or recording in self.among:
                    votes[recording, reference_hop - query_hop].append(query_hop)
        if not votes:
            return []
        (recording, offset_hops), query_hops = max(votes.items(), key=lambda vote: len(vote[1]))
        score = min(1.0, len(query_hops) / VOTES_FOR_FULL_SCORE)
        start, end = query_hops[0], query_hops[-1] + HASH_LENGTH_HOPS
        query_span_s = start * HOP_S, end * HOP_S
        reference_span_s = (start + offset_hops) * HOP_S, (end + offset_hops) * HOP_S
        return [Alignment(recording, score, *query_span_s, *reference_span_s)]


@hookimpl
def acd_engine(name, storage):
    return Peaks(storage) if name == "peaks" else None


@hookimpl
def acd_commands(app):
    @app.command()
    def peaks_hop():
        """Print the peaks engine's hop in seconds."""
        print(HOP_S)
