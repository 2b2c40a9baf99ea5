"""All that a library learns from its first songs."""

from __future__ import annotations

import io
import zipfile
from dataclasses import dataclass

import numpy as np

from acd_core import UsageError
from acd_core.audio import Doubles
from acd_phones.acoustics import Mixtures

_PARTS = ("means", "variances", "weights")


@dataclass(frozen=True)
class Model:
    phones: Mixtures
    background: Mixtures
    # The SVM's hyperplane, scaled to give log odds: a weight for each score, and a constant.
    detector: Doubles
    # The length of the audio that it was learnt from, and each round's edit distance.
    trained_s: float
    edit_distances: Doubles

    def dump(self) -> bytes:
        arrays = {
            f"{name}_{part}": getattr(getattr(self, name), part) for name in ("phones", "background") for part in _PARTS
        }
        arrays |= {"detector": self.detector, "trained_s": self.trained_s, "edit_distances": self.edit_distances}
        np.savez(file := io.BytesIO(), **arrays)
        return file.getvalue()

    @classmethod
    def load(cls, model: bytes) -> Model:
        try:
            arrays = np.lib.npyio.NpzFile(io.BytesIO(model))
            phones, background = (
                Mixtures(*(arrays[f"{name}_{part}"] for part in _PARTS)) for name in ("phones", "background")
            )
            return cls(phones, background, arrays["detector"], float(arrays["trained_s"]), arrays["edit_distances"])
        except (KeyError, ValueError, zipfile.BadZipFile) as error:
            raise UsageError("the model does not hold the phones of another library") from error
