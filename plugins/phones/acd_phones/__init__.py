"""Music phones (Mohri, Moreno and Weinstein, 2007): `--engine phones`.

The method treats music as speech recognition treats speech. It learns up to 1,024 elementary sounds, called phones,
from the library's own audio (training.py), and transcribes each recording, or song, as a string of them (acoustics.py).
A transducer accepts every factor, or substring, of those strings (transducer.py). A query is decoded under the
transducer (decoder.py), and an SVM judges whether the best factors are real copies (detector.py).

Constants that are said to be set by hand were adjusted together on the yardstick's seed 2, fold 1 (see
docs/measurements/accuracy.md), with no separate measurement on record for each.
"""

from __future__ import annotations

import acd_core
from acd_classical import require


@acd_core.hookimpl
def acd_engine(name: str, storage: acd_core.Storage) -> acd_core.Engine | None:
    if name != "phones":
        return None
    require(name, "numba", "kaldifst", "sklearn")
    from acd_phones.engine import PhoneEngine

    return PhoneEngine(storage)
