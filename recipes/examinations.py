"""Searches families of like sounds and their edited copies, and collects the matches that the examiner learns from.

The shares and ranges in this file were set by hand.
"""

import sqlite3
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from decoys import Rng, coloured
from families import Family
from related import coherence

from acd_core.audio import Floats
from acd_core.edits import Studio, Take, colours, effects, overlays, timing
from acd_core.engine import Alignment, Storage
from acd_core.excerpts import cut
from acd_core.neural.engine import NeuralEngine
from acd_core.neural.examiner import inputs
from acd_core.neural.features import extract
from acd_core.odds import log_odds
from acd_core.plugins import installed_plugins
from acd_core.records import Effort
from acd_core.training.examiner import Examination
from acd_core.training.reading import RATE_HZ, STAGES, Choice, Stages, edited_at_random, power_of, random_excerpt

# A family gets this many edited copies, of which this share is of only a part of a member.
N_COPIES, EXCERPT_SHARE = 150, 0.2
# Two recorded members are taken to share audio if their phases agree this well, and their match is left out.
MIN_COHERENCE = 0.22
# A match of a copy is true if it lies within this of the right place.
TOLERANCE_S = 0.25


def _equalised(take: Take, share: float, studio: Studio) -> Take:
    return take.sounding(take.samples + share * coloured(take.samples, studio.rng))


_FILTERS = [
    Choice(colours.crop, weight=1, amounts=(5.5, 2.2)),
    Choice(colours.downsample, weight=1, amounts=(11_025, 4000)),
    Choice(_equalised, weight=1, amounts=(0.2, 1.5)),
]
_OVERLAYS = [
    Choice(overlays.noise, weight=3, amounts=(30, 6)),
    Choice(overlays.mixup, weight=1, amounts=(20, 3)),
]
_LOUD_OVERLAYS = [
    Choice(overlays.noise, weight=1, amounts=(12, -2)),
    Choice(overlays.mixup, weight=2, amounts=(8, -8)),
]
_PARTIAL = [Choice(timing.partial, weight=1, amounts=(0.8, 0.35))]
_GOOD_CODECS = [Choice(partial(colours.codec, name), weight=1, amounts=(24, 64)) for name in ("mp3", "aac", "opus")]
(_WARPS, _), (_COLOURS, _), (_CODECS, _) = STAGES
_EASY = (_WARPS, 0.45), (_COLOURS, 0.3), (_FILTERS, 0.25), (_OVERLAYS, 0.4), ([*_CODECS, *_GOOD_CODECS], 0.3)
_HARD = (_WARPS, 0.7), (_COLOURS, 0.6), (_FILTERS, 0.35), (_LOUD_OVERLAYS, 0.7), (_PARTIAL, 0.3), (_CODECS, 0.4)
_BURIED = (
    ([Choice(timing.speed, weight=1, amounts=(-4, 4))], 0.35),
    ([Choice(effects.distant, weight=1, amounts=(0.2, 1.4))], 0.35),
    (_FILTERS, 0.15),
    ([Choice(overlays.mixup, weight=2, amounts=(0, -16)), Choice(overlays.background, weight=1, amounts=(6, -10))], 1),
    (_CODECS, 0.2),
)
# The shares of the copies that are edited lightly, edited heavily, and buried under other sound.
type Mix = tuple[float, float, float]
FAMILY_MIX, ASSORTED_MIX = (0.8, 0.16, 0.04), (0.05, 0.5, 0.45)


class _Sound(NamedTuple):
    """A member of a family, by its number, or an edited copy of that member."""

    member: int
    take: Take
    is_edited: bool


def examinations(
    family: Family, backgrounds: Sequence[Floats], mix: Mix, rng: Rng, folder: Path
) -> Iterator[Examination]:
    """Search for each member and each copy among those before it, as `acd dupes` would.

    `backgrounds` are mixed into some of the copies, and must not be in the family.
    """
    sounds = _with_copies(family, backgrounds, mix, rng)
    engine = NeuralEngine(Storage(sqlite3.connect(":memory:"), folder), installed_plugins())
    engine.create(None)
    powers = [power_of(sound.take.samples, RATE_HZ) for sound in sounds]
    for number, power in enumerate(powers):
        engine.store(number, extract(engine.descriptor, [power]))
    for number, query in enumerate(sounds):
        for alignment in engine.matcher(range(number), Effort.NORMAL).match(powers[number], final=True):
            pair = query, sounds[alignment.recording]
            if (spans := engine.examiner().spans(alignment, [alignment])) and (
                is_copy := _truth(alignment, *pair, family)
            ) is not None:
                excerpts = (
                    cut(iter([sound.take.samples]), [span], RATE_HZ, padded=True)[0]
                    for sound, span in zip(pair, spans, strict=True)
                )
                yield Examination(*inputs(alignment, *excerpts), log_odds(alignment.score), is_copy)


def _with_copies(family: Family, backgrounds: Sequence[Floats], mix: Mix, rng: Rng) -> list[_Sound]:
    """Return the members and their copies in a random order, in which the copies tend to come later."""
    members = [Take(each, RATE_HZ, start_s=0, end_s=len(each) / RATE_HZ) for each in family.sounds]
    sounds = [_Sound(number, take, is_edited=False) for number, take in enumerate(members)]
    for number in np.resize(rng.permutation(len(members)), min(N_COPIES, 2 * len(members))):
        stages = (_EASY, _HARD, _BURIED)[rng.choice(len(mix), p=mix)]
        sounds.append(_Sound(number, _copy(members[number], stages, backgrounds, rng), is_edited=True))
    return sorted(sounds, key=lambda sound: rng.random() + 0.4 * sound.is_edited)


def _truth(alignment: Alignment, query: _Sound, reference: _Sound, family: Family) -> bool | None:
    """Say whether a match is true, or return None if that is not certain."""
    if query.member == reference.member:
        return True if _is_in_place(alignment, query.take, reference.take) else None
    # Two copies may have had the same background mixed in.
    if query.is_edited and reference.is_edited:
        return None
    originals = family.sounds[query.member], family.sounds[reference.member]
    return None if family.is_recorded and coherence(*originals, RATE_HZ) > MIN_COHERENCE else False


def _copy(original: Take, stages: Stages, backgrounds: Sequence[Floats], rng: Rng) -> Take:
    def background() -> Floats:
        return backgrounds[rng.integers(len(backgrounds))]

    n_samples = len(original.samples)
    length = round(n_samples * rng.uniform(0.3, 0.8)) if rng.random() < EXCERPT_SHARE else n_samples
    return edited_at_random(random_excerpt(original.samples, length, rng), stages, Studio(rng, background, background))


def _is_in_place(alignment: Alignment, query: Take, reference: Take) -> bool:
    query_s, reference_s = (
        take.original_start_s + (middle_s - take.start_s) * take.tempo
        for take, middle_s in (
            (query, (alignment.query_start_s + alignment.query_end_s) / 2),
            (reference, (alignment.reference_start_s + alignment.reference_end_s) / 2),
        )
    )
    return abs(query_s - reference_s) < TOLERANCE_S
