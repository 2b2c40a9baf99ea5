"""Words for how a file is stored."""

from __future__ import annotations

from dataclasses import dataclass, fields

from rich.filesize import decimal

from acd_core.records import clock
from acd_core.storage.entry import Entry


@dataclass(frozen=True)
class Format:
    """These fields mean what those of an `Entry` do."""

    codec: str
    lossless: bool
    bitrate_kbps: float
    sample_rate_hz: int
    bit_depth: int
    n_channels: int
    duration_s: float
    size_bytes: int

    @classmethod
    def of(cls, entry: Entry) -> Format:
        return cls(*(getattr(entry, field.name) for field in fields(cls)))

    def phrases(self) -> list[str]:
        """Return phrases such as "flac", "16 bits" and "44.1 kHz". A lossy file has a bitrate in place of bits."""
        return [
            self.codec,
            f"{self.bit_depth} bits" if self.lossless else f"{self.bitrate_kbps:.0f} kbps",
            f"{self.sample_rate_hz / 1000:g} kHz",
            {1: "mono", 2: "stereo"}.get(self.n_channels, f"{self.n_channels} channels"),
            clock(self.duration_s),
            decimal(self.size_bytes),
        ]
