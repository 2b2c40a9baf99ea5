"""Finds the truth's name for a file that a system names by another path."""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

from acd_core.decoding.suffixes import SUFFIXES
from acd_core.errors import InputError

_SEPARATORS = re.compile(r"[/\\]+")


class Names:
    """Numbers the truth's names, and finds the one that another name stands for.

    Two names agree if one path ends with the other. Their suffixes are compared only if both have one.
    """

    def __init__(self, names: Iterable[str]) -> None:
        self.numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
        self._by_stem: defaultdict[str, list[tuple[str, str, str]]] = defaultdict(list)
        # For each of the truth's names that has been found, this holds the folder and the name that first found it.
        self._claimed: dict[str, tuple[str, str]] = {}
        for name in self.numbers:
            folder, stem, suffix = _split(name)
            self._by_stem[stem].append((folder, suffix, name))

    def find(self, name: str) -> int | None:
        """Return the number of the name that agrees with `name`, or None. Raise InputError if it is ambiguous."""
        folder, stem, suffix = _split(name)
        if name in self.numbers:
            agreeing = [name]
        else:
            agreeing = [
                known
                for its_folder, its_suffix, known in self._by_stem.get(stem, ())
                if _ends_alike(folder, its_folder) and (suffix == its_suffix or not suffix or not its_suffix)
            ]
        if not agreeing:
            return None
        if len(agreeing) > 1:
            raise InputError(f"{name} could be {agreeing[0]} or {agreeing[1]}: give more of its path")
        other_folder, other = self._claimed.setdefault(agreeing[0], (folder, name))
        if not _ends_alike(folder, other_folder):
            raise InputError(f"{other} and {name} would both be the truth's {agreeing[0]}: give more of its path there")
        return self.numbers[agreeing[0]]


def _split(name: str) -> tuple[str, str, str]:
    """Return the folder, the stem and the audio suffix of a path from any operating system."""
    *folders, file = _SEPARATORS.split(unicodedata.normalize("NFKC", name))
    stem, dot, suffix = file.rpartition(".")
    folder = "".join(f"/{part}" for part in folders if part not in ("", ".", ".."))
    return (folder, stem, suffix.lower()) if dot + suffix.lower() in SUFFIXES else (folder, file, "")


def _ends_alike(one: str, other: str) -> bool:
    return one.endswith(other) or other.endswith(one)
