"""The fields `acd_group`, `acd_kind`, `acd_score` and `acd_tagged`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .groups import KEEPER

if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

    from beets.library import Item, LibModel, Library

    from .groups import Group

NAMES = ("acd_group", "acd_kind", "acd_score")
# Names the fields that `--tag` has added to a copy. They only mark it, so its keeper has no need of them.
TAGGED = "acd_tagged"


def values(groups: Iterable[Group]) -> dict[int | None, dict[str, object]]:
    """Return each member's fields by its id. A group is numbered after its keeper, so that it outlasts a run."""
    rows = [
        (model.id, group.keeper.id, str(kind), round(score, 3))
        for group in groups
        for model, kind, score in [(group.keeper, KEEPER, 1.0), *((m.model, m.kind, m.score) for m in group.members)]
    ]
    return {id_: dict(zip(NAMES, row, strict=True)) for id_, *row in rows}


def assign(model: LibModel, wanted: Mapping[str, object]) -> bool:
    """Set these fields and clear the others, without storing them. Return whether that changed anything."""
    held = {name: model[name] for name in NAMES if name in model._values_flex}
    for name in held.keys() - wanted.keys():
        del model[name]
    model.update(wanted)
    return held != wanted


def tagged(model: LibModel) -> list[str]:
    return model[TAGGED].split("=") if TAGGED in model._values_flex else []


def tag(model: LibModel, name: str, value: str) -> None:
    """Set a field and store it. "=" is the one character that `--tag` allows in no name, so it parts them."""
    if name not in tagged(model) and not model.get(name):
        model[TAGGED] = "=".join([*tagged(model), name])
    model.set_parse(name, value)
    model.store()


def update(lib: Library, items: Iterable[Item], groups: Iterable[Group], *, store: bool = True) -> None:
    wanted = values(groups)
    changed = [item for item in items if assign(item, wanted.get(item.id, {}))]
    with lib.transaction():
        for item in changed if store else ():
            item.store()


def dissolve_broken(lib: Library, numbers: Iterable[int]) -> None:
    """Clear the groups that have lost their keeper, or all else."""
    members: dict[int, list[Item]] = {number: [] for number in numbers}
    for item in lib.items("acd_group:1.."):
        members.get(item.acd_group, []).append(item)
    for items in members.values():
        if len(items) < 2 or not any(item.get("acd_kind") == KEEPER for item in items):
            update(lib, items, [])
