"""The configuration and flags, checked before any work starts."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cmp_to_key
from typing import TYPE_CHECKING, Any

import confuse
from beets.library import Album, Item

from acd_core import DEFAULT_THRESHOLD, Effort, Kind, UsageError

if TYPE_CHECKING:
    from collections.abc import Callable

    from beets.library import LibModel, Library

# These say which file a track is, and changing them would lose it.
IDENTITY_FIELDS = {"id", "album_id", "path", "artpath"}

_reversed = cmp_to_key(lambda a, b: (a < b) - (a > b))  # type: ignore[operator]


@dataclass(frozen=True)
class Actions:
    merge: bool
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
        return cls(merge, _tag(text(config["tag"])), copy_to, move_to, remove, delete)

    @property
    def take_away(self) -> bool:
        return bool(self.move_to or self.remove or self.delete)

    def __bool__(self) -> bool:
        return bool(self.take_away or self.merge or self.tag or self.copy_to)


def text(view: confuse.ConfigView) -> str:
    """A key that is left blank is unset."""
    return view.as_str() if view.get() else ""


def kinds(config: confuse.ConfigView) -> list[Kind]:
    """Return the kinds of copy that may be acted on."""
    every, name = list(Kind), text(config["kind"]) or Kind.NEAR_EXACT
    if name not in every:
        raise UsageError(f"the kind is one of {', '.join(every)}, and takes in those before it; not {name!r}")
    return every[: every.index(Kind(name)) + 1]


def threshold(config: confuse.ConfigView) -> float:
    return DEFAULT_THRESHOLD if config["threshold"].get() is None else config["threshold"].as_number()


def effort(config: confuse.ConfigView) -> str:
    return text(config["effort"]) or Effort.NORMAL


def tiebreak(lib: Library, config: confuse.ConfigView, model: type[Item | Album]) -> Callable[[LibModel], Any]:
    """Return a key that is greatest for the copy that the user prefers."""
    view = config["tiebreak"]
    sections = view.get(dict) if view.get() else {}
    if unknown := set(sections) - {"items", "albums"}:
        raise UsageError(f"tiebreak takes `items` and `albums`, not {unknown.pop()!r}")
    name = "items" if model is Item else "albums"
    rules = [_rule(lib, text, model) for text in view[name].as_str_seq()] if sections.get(name) else []
    return lambda copy: [rule(copy) for rule in rules]


def _rule(lib: Library, text: str, model: type[Item | Album]) -> Callable[[LibModel], Any]:
    fetch = lib.items if model is Item else lib.albums
    field, is_query, _ = text.strip("^+-").partition(":")
    # A query for albums may name a field of their tracks.
    known = {*model.all_keys(), *(Item.all_keys() if is_query else ())}
    if field not in known and not any(field in each for each in fetch()):
        raise UsageError(f"tiebreak names {field!r}, which is not a field of this library's {model._table}")
    if is_query:
        ids = {each.id for each in fetch([text])}
        return lambda copy: copy.id in ids

    def key(copy: LibModel) -> Any:
        value = copy.get(field)
        return () if value in (None, "") else (_reversed(value) if text.endswith("+") else value,)

    return key


def _tag(text: str) -> tuple[str, str] | None:
    if not text:
        return None
    field, equals, value = text.partition("=")
    if not field.strip() or not equals:
        raise UsageError(f"a tag is FIELD=VALUE, not {text!r}")
    if (field := field.strip().lower()) in IDENTITY_FIELDS:
        raise UsageError(f"a tag cannot set {field}")
    return field, value
