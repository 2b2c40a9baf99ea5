"""What the catalogue stores of a piece of audio, however many files hold it."""

from __future__ import annotations

import zlib
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np

from acd_core.comparing.profile import N_BANDS, Profile

# Each field of a Profile has a column of the same name in the `recordings` table.
PROFILE_COLUMNS = ", ".join(column.name for column in fields(Profile))


class Hashes(NamedTuple):
    """The hashes by which a recording is recognised without being decoded."""

    # A hash of all of the file's bytes.
    content: bytes
    # Hashes of the stream's header and of its coded audio, which survive a tag edit. They come from `Audio.coded`,
    # which not every decoder gives.
    header: bytes | None = None
    coded: bytes | None = None


@dataclass(frozen=True)
class Recording:
    """The facts about a piece of audio that do not depend on the engine."""

    hashes: Hashes
    codec: str
    lossless: bool
    damaged: bool
    bitrate_kbps: float
    profile: Profile

    def columns(self) -> dict[str, Any]:
        """Return a row for the `recordings` table, by column name."""
        return {
            "content_hash": self.hashes.content,
            "header_hash": self.hashes.header,
            "coded_hash": self.hashes.coded,
            "codec": self.codec,
            "lossless": self.lossless,
            "damaged": self.damaged,
            "bitrate_kbps": self.bitrate_kbps,
            "sounding_s": self.profile.sounding_s,
            **asdict(self.profile),
            "envelope": _compress_envelope(self.profile.envelope),
        }


def profile_from_row(row: tuple[Any, ...]) -> Profile:
    """Rebuild a profile from the values of PROFILE_COLUMNS. A damaged envelope raises zlib.error or TypeError."""
    stored = Profile(*row)
    return replace(stored, envelope=_decompress_envelope(stored.envelope))


def _compress_envelope(envelope: bytes) -> bytes:
    # Levels change little from frame to frame, so the steps between frames are stored. They compress by a third.
    levels = np.frombuffer(envelope, np.uint8).reshape(-1, N_BANDS)
    return zlib.compress(np.diff(levels, axis=0, prepend=np.uint8(0)).tobytes(), level=1)


def _decompress_envelope(blob: bytes) -> bytes:
    steps = np.frombuffer(zlib.decompress(blob), np.uint8).reshape(-1, N_BANDS)
    return steps.cumsum(axis=0, dtype=np.uint8).tobytes()
