"""Makes names and lists fit to show to people, in a terminal or on a page."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence


def printable(text: str) -> str:
    """Spell out the control characters and stray bytes in a name, which a terminal would act on."""
    text = os.fsencode(text).decode(errors="backslashreplace")
    text = re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda found: f"\\x{ord(found[0]):02x}", text)
    # These would reorder or break the rest of the line.
    return re.sub(r"[\u2028-\u202e\u2066-\u2069]", lambda found: f"\\u{ord(found[0]):04x}", text)


def listed(phrases: Sequence[str]) -> str:
    return printable(" and ".join(filter(None, [", ".join(phrases[:-1]), phrases[-1]])))
