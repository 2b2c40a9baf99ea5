"""Makes names and lists fit to show to people, in a terminal or on a page."""

from __future__ import annotations

import re
from collections.abc import Sequence

_CONTROL_CHARACTERS = r"[\x00-\x1f\x7f-\x9f]"
# Unicode's line separators and changes of writing direction would break or reorder the rest of a line.
_LAYOUT_CHARACTERS = r"[\u2028-\u202e\u2066-\u2069]"


def printable(text: str) -> str:
    """Replace with backslash escapes the characters that a terminal would act on, and bytes that are not UTF-8."""
    if text.isprintable() and text.isascii():
        return text
    text = text.encode(errors="surrogateescape").decode(errors="backslashreplace")
    text = re.sub(_CONTROL_CHARACTERS, lambda found: f"\\x{ord(found[0]):02x}", text)
    return re.sub(_LAYOUT_CHARACTERS, lambda found: f"\\u{ord(found[0]):04x}", text)


def listed(phrases: Sequence[str]) -> str:
    """Join one or more phrases as in "a, b and c", and make the result printable."""
    *others, last = phrases
    return printable(f"{', '.join(others)} and {last}" if others else last)
