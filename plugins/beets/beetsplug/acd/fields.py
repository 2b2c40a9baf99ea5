"""Sets and clears the plugin's flexible fields: `acd_group`, `acd_kind`, `acd_score` and `acd_tagged`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .members import KEEPER

if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

    from beets.library import Item, LibModel, Library

    from .members import Group

NAMES = ("acd_group", "acd_kind", "acd_score")
# This field lists the fields that `--tag` has added to a copy. They only mark the copy, so no keeper needs them.
TAGGED = "acd_tagged"
# The names in that list are parted by the one character that `--tag` cannot have in a name.
_SEPARATOR = "="


def values(groups: Iterable[Group]) -> dict[int | None, dict[str, object]]:
    """Return the fields of each keeper and member, by its id.

    A group's number is its keeper's id, so that the number stays the same from one run to the next.
    """
    by_id: dict[int | None, dict[str, object]] = {}
    for group in groups:
        by_id[group.keeper.id] = {"acd_group": group.keeper.id, "acd_kind": KEEPER, "acd_score": 1.0}
        for member in group.members:
            by_id[member.model.id] = {
                "acd_group": group.keeper.id,
                "acd_kind": str(member.kind),
                "acd_score": round(member.score, 3),
            }
    return by_id


def assign(model: LibModel, wanted: Mapping[str, object]) -> bool:
    """Set the `wanted` fields and clear the rest of NAMES, without storing them. Return whether anything changed."""
    held = {name: model[name] for name in NAMES if name in model._values_flex}
    for name in held.keys() - wanted.keys():
        del model[name]
    model.update(wanted)
    return held != wanted


def tagged(model: LibModel) -> list[str]:
    """Return the names of the fields that `--tag` has added to a model."""
    return model[TAGGED].split(_SEPARATOR) if TAGGED in model._values_flex else []


def tag(model: LibModel, name: str, value: str) -> None:
    """Set a field and store it. If the field was empty, note that `--tag` has added it."""
    if name not in tagged(model) and not model.get(name):
        model[TAGGED] = _SEPARATOR.join([*tagged(model), name])
    model.set_parse(name, value)
    model.store()


def update(lib: Library, items: Iterable[Item], groups: Iterable[Group], *, store: bool = True) -> None:
    """Give the tracks in `groups` their fields, and clear the fields of all other `items`."""
    wanted = values(groups)
    changed = [item for item in items if assign(item, wanted.get(item.id, {}))]
    if store:
        with lib.transaction():
            for item in changed:
                item.store()


def dissolve_broken(lib: Library, numbers: Iterable[int]) -> None:
    """Clear the fields of each of the numbered groups that has lost its keeper, or has nothing but its keeper left."""
    members: dict[int, list[Item]] = {number: [] for number in numbers}
    for item in lib.items("acd_group:1.."):
        if item.acd_group in members:
            members[item.acd_group].append(item)
    for items in members.values():
        if len(items) < 2 or not any(item.get("acd_kind") == KEEPER for item in items):
            update(lib, items, [])
