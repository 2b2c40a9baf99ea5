"""Draws random edits from the installed transforms, and applies them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from acd_core.plugins import installed_plugins
from acd_core.transform import Studio, Take, Transform


class Edit(NamedTuple):
    """A transform, with its name and the amount to apply."""

    name: str
    transform: Transform
    amount: float


@cache
def installed_transforms() -> dict[str, Transform]:
    """Return the built-in transforms and those of all plugins, by name."""
    return {name: each for found in reversed(installed_plugins().hook.acd_transforms()) for name, each in found.items()}


def draw_edits(transforms: Mapping[str, Transform], rng: np.random.Generator, *, hard: bool) -> list[Edit]:
    """Choose one or two easy edits, or two or three hard ones, each of another family, in the order to apply them."""
    first_of_family: dict[str, str] = {}
    for name in rng.permutation(sorted(transforms)).tolist():
        first_of_family.setdefault(transforms[name].family or name, name)
    n_edits = rng.integers(1, 3) + (1 if hard else 0)
    edits = []
    for name in list(first_of_family.values())[:n_edits]:
        transform = transforms[name]
        low, high = sorted(transform.hard if hard else transform.easy)
        amount = rng.uniform(low, high)
        if transform.either_way:
            amount *= rng.choice([-1, 1])
        # The amount is rounded before it is applied, so that the truth table states exactly what was done.
        edits.append(Edit(name, transform, float(f"{amount:.4g}")))
    return sorted(edits, key=lambda each: each.transform.stage)


def edit(take: Take, edits: Sequence[Edit], studio: Studio) -> tuple[Take, str]:
    """Apply the edits in order. Return the edited take, and a description of the edits as `name=amount` words."""
    for _, transform, amount in edits:
        take = transform.apply(take, amount, studio)
    return take, " ".join(f"{name}={amount:g}" for name, _, amount in edits)
