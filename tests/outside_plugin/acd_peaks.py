"""A small hash-based engine with its own table: a hash is the loudest bins of three frames, a little apart."""

from collections import defaultdict

import numpy as np

from acd_core import Alignment, Engine, hookimpl

RATE_HZ, WINDOW_SAMPLES, HOP_SAMPLES, GAP_HOPS = 8000, 1024, 256, 8
HOP_S = HOP_SAMPLES / RATE_HZ


def hashes(parts):
    samples = np.concatenate([*parts, np.zeros(WINDOW_SAMPLES)])
    frames = np.lib.stride_tricks.sliding_window_view(samples, WINDOW_SAMPLES)[::HOP_SAMPLES]
    peaks = np.abs(np.fft.rfft(frames * np.hanning(WINDOW_SAMPLES))).argmax(axis=1).tolist()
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
    def __init__(self, database, among):
        self.database, self.among, self.parts = database, among, []

    def feed(self, sound):
        self.parts.append(sound.narrowband)
        return []

    def flush(self):
        query, votes = hashes(self.parts), defaultdict(list)
        for hop, value in enumerate(query):
            for recording, at in self.database.execute("SELECT recording, hop FROM peaks WHERE hash = ?", (value,)):
                if self.among is None or recording in self.among:
                    votes[recording, at - hop].append(hop)
        if not votes:
            return []
        (recording, offset), hops = max(votes.items(), key=lambda vote: len(vote[1]))
        span_hops = np.array([hops[0], hops[-1] + 2 * GAP_HOPS + WINDOW_SAMPLES // HOP_SAMPLES])
        times_s = (np.concatenate([span_hops, span_hops + offset]) * HOP_S).tolist()
        return [Alignment(recording, min(1.0, len(hops) / 100), *times_s)]


@hookimpl
def acd_engine(name, storage):
    return Peaks(storage) if name == "peaks" else None


@hookimpl
def acd_commands(app):
    @app.command()
    def peaks_hop():
        """Print the peaks engine's hop in seconds."""
        print(HOP_S)
