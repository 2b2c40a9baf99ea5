"""Draws random edits from the installed transforms, and applies them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np

from acd_core.plugins import installed_plugins
from acd_core.transform import Studio, Take, Transform

Edit = tuple[str, Transform, float]


@cache
def installed_transforms() -> dict[str, Transform]:
    return {name: each for found in reversed(installed_plugins().hook.acd_transforms()) for name, each in found.items()}


def draw_edits(transforms: Mapping[str, Transform], rng: np.random.Generator, *, hard: bool) -> list[Edit]:
    """Choose one or two easy edits, or two or three hard ones."""
    families = defaultdict(list)
    for name in rng.permutation(sorted(transforms)).tolist():
        families[transforms[name].family or name].append(name)
    edits = []
    for name, *_ in list(families.values())[: rng.integers(1, 3) + hard]:
        transform = transforms[name]
        low, high = sorted(transform.hard if hard else transform.easy)
        amount = rng.uniform(low, high)
        edits.append((name, transform, float(f"{amount * (rng.choice([-1, 1]) if transform.either_way else 1):.4g}")))
    return sorted(edits, key=lambda each: each[1].stage)


def edit(take: Take, edits: Sequence[Edit], studio: Studio) -> tuple[Take, str]:
    """Return the edited take, and the edits as `name=amount`."""
    for _, transform, amount in edits:
        take = transform.apply(take, amount, studio)
    return take, " ".join(f"{name}={amount:g}" for name, _, amount in edits)
