"""Reads the plugin's configuration, in which the flags have been set, and checks it before any work starts."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cmp_to_key
from typing import TYPE_CHECKING, Any

import confuse
from beets.library import Album, Item

import acd_core
from acd_core import DEFAULT_THRESHOLD, Effort, Kind, UsageError

from .folders import index_folder

if TYPE_CHECKING:
    from collections.abc import Callable

    from beets.library import LibModel, Library

    # Returns a sort key that is greatest for the track or album that the user prefers.
    Tiebreak = Callable[[LibModel], Any]

# These fields tie a track or an album to its files, so beets would lose the files if they were changed.
IDENTITY_FIELDS = {"id", "album_id", "path", "artpath"}

# Wraps a value of any type, text included, so that it sorts in the opposite order.
_reversed = cmp_to_key(lambda a, b: (a < b) - (a > b))  # type: ignore[operator]


@dataclass(frozen=True)
class Actions:
    """What to do with the copies, in the order in which it is done. It is false if nothing is to be done."""

    merge: bool
    # A field's name, and the value to set.
    tag: tuple[str, str] | None
    copy_to: str | None
    move_to: str | None
    remove: bool
    delete: bool

    @classmethod
    def read(cls, config: confuse.ConfigView) -> Actions:
        copy_to, move_to = (config[key].as_filename() if config[key].get() else None for key in ("copy", "move"))
        merge, remove, delete = (config[key].get(bool) for key in ("merge", "remove", "delete"))
        if move_to and delete:
            raise UsageError("copies can be moved or deleted, but not both")
        return cls(merge, _parse_tag(text(config["tag"])), copy_to, move_to, remove, delete)

    @property
    def take_away(self) -> bool:
        """Whether the copies leave their place, which needs the user's consent."""
        return bool(self.move_to or self.remove or self.delete)

    def __bool__(self) -> bool:
        return bool(self.take_away or self.merge or self.tag or self.copy_to)


def text(view: confuse.ConfigView) -> str:
    """Return a setting as text, or "" if its key is absent or left blank."""
    return view.as_str() if view.get() else ""


def kinds(config: confuse.ConfigView) -> list[Kind]:
    """Return the kinds of copy that may be acted on."""
    every = list(Kind)
    name = text(config["kind"]) or Kind.NEAR_EXACT
    if name not in every:
        raise UsageError(f"the kind is one of {', '.join(every)}, and takes in those before it; not {name!r}")
    return every[: every.index(Kind(name)) + 1]


def threshold(config: confuse.ConfigView) -> float:
    return DEFAULT_THRESHOLD if config["threshold"].get() is None else config["threshold"].as_number()


def open_index(lib: Library, config: confuse.ConfigView) -> acd_core.Library:
    """Open the acd library that belongs to `lib`, with the configured effort and number of processes."""
    jobs = config["jobs"].get()
    if jobs is not None and (type(jobs) is not int or jobs < 1):
        raise UsageError(f"the number of jobs is a whole number, 1 or more; not {jobs!r}")
    return acd_core.Library(index_folder(lib), effort=text(config["effort"]) or Effort.NORMAL, jobs=jobs)


def tiebreak(lib: Library, config: confuse.ConfigView, model: type[Item | Album]) -> Tiebreak:
    """Return the user's order of preference among tracks or among albums. Its rules are tried in order."""
    view = config["tiebreak"]
    sections = view.get(dict) if view.get() else {}
    if unknown := set(sections) - {"items", "albums"}:
        raise UsageError(f"tiebreak takes `items` and `albums`, not {unknown.pop()!r}")
    name = "items" if model is Item else "albums"
    rules = [_parse_rule(lib, rule, model) for rule in view[name].as_str_seq()] if sections.get(name) else []
    return lambda copy: [rule(copy) for rule in rules]


def _parse_rule(lib: Library, rule: str, model: type[Item | Album]) -> Tiebreak:
    """Read one rule. `bitrate` prefers the greatest value, `added+` the least, and `format:FLAC` what matches it."""
    fetch = lib.items if model is Item else lib.albums
    field, _, _ = rule.strip("^+-").partition(":")
    is_query = ":" in rule
    # A query for albums may name a field of their tracks.
    known = {*model.all_keys(), *(Item.all_keys() if is_query else ())}
    if field not in known and not any(field in each for each in fetch()):
        raise UsageError(f"tiebreak names {field!r}, which is not a field of this library's {model._table}")
    if is_query:
        ids = {each.id for each in fetch([rule])}
        return lambda copy: copy.id in ids

    def key(copy: LibModel) -> Any:
        value = copy.get(field)
        # The empty tuple sorts first, so a copy without a value loses in either direction.
        if value in (None, ""):
            return ()
        return (_reversed(value),) if rule.endswith("+") else (value,)

    return key


def _parse_tag(text: str) -> tuple[str, str] | None:
    if not text:
        return None
    field, equals, value = text.partition("=")
    field = field.strip().lower()
    if not field or not equals:
        raise UsageError(f"a tag is FIELD=VALUE, not {text!r}")
    if field in IDENTITY_FIELDS:
        raise UsageError(f"a tag cannot set {field}")
    return field, value
