"""Registers the built-in transforms, which make edited copies of audio for datasets and for training."""

from __future__ import annotations

from typing import TYPE_CHECKING

from acd_core.hookspecs import hookimpl

if TYPE_CHECKING:
    from acd_core.transform import Transform


@hookimpl(trylast=True)
def acd_transforms() -> dict[str, Transform]:
    from acd_core.edits.builtin import TRANSFORMS

    return TRANSFORMS
