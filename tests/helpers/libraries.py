"""Watches what a library decodes, and asks what it holds."""

from pathlib import Path

from acd_core import hookimpl
from acd_core.cli.demo_music import RATE_HZ
from tests.helpers.sounds import seconds


class Spy:
    """Notes which files are decoded, and leaves the decoding to the built-in."""

    def __init__(self, stop_at=None):
        self.names, self.stop_at = [], stop_at

    @hookimpl
    def acd_decode(self, path):
        if path.name == self.stop_at:
            raise KeyboardInterrupt
        self.names.append(path.name)


def holders(library, tune):
    return [Path(found.reference).name for found in library.match(seconds(tune, 5, 10), sample_rate_hz=RATE_HZ)]
