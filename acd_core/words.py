"""Names and files, as people are shown them in a terminal or on a page."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from acd_core.records import clock

if TYPE_CHECKING:
    from acd_core.catalogue import Entry


def printable(text: str) -> str:
    """Spell out the control characters and stray bytes in a name, which a terminal would act on."""
    text = os.fsencode(text).decode(errors="backslashreplace")
    text = re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda found: f"\\x{ord(found[0]):02x}", text)
    # These would reorder or break the rest of the line.
    return re.sub(r"[\u2028-\u202e\u2066-\u2069]", lambda found: f"\\u{ord(found[0]):04x}", text)


def listed(phrases: Sequence[str]) -> str:
    return printable(" and ".join(filter(None, [", ".join(phrases[:-1]), phrases[-1]])))


def describe_format(entry: Entry) -> str:
    return entry.codec + f" {entry.bitrate_kbps:.0f} kbps" * (not entry.lossless) + ", damaged" * entry.damaged


def describe_file(entry: Entry) -> str:
    return f"{describe_format(entry)}, {clock(entry.duration_s)}"
