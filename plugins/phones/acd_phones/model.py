"""The model that a library learns from its first recordings, and its file format."""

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
    """The phones, and what is needed to score a match. The file is an `.npz` archive without pickles."""

    phones: Mixtures
    # One mixture for all sound, which shows how well a frame can be explained without knowing its phone.
    background: Mixtures
    # The SVM's hyperplane, scaled to give log odds: a weight for each of a run's measures, and then a constant.
    detector: Doubles
    # The length of the audio that the phones were learnt from.
    trained_s: float
    # The share of the transcriptions that each round of training changed.
    edit_distances: Doubles

    def dump(self) -> bytes:
        """Return the model file's contents."""
        mixtures = {"phones": self.phones, "background": self.background}
        arrays = {f"{name}_{part}": getattr(each, part) for name, each in mixtures.items() for part in _PARTS}
        arrays |= {"detector": self.detector, "trained_s": self.trained_s, "edit_distances": self.edit_distances}
        file = io.BytesIO()
        np.savez(file, **arrays)
        return file.getvalue()

    @classmethod
    def load(cls, model: bytes) -> Model:
        """Read what `dump` returned. Raise UsageError for any other kind of file."""
        try:
            arrays = np.lib.npyio.NpzFile(io.BytesIO(model))
            phones, background = (
                Mixtures(*(arrays[f"{name}_{part}"] for part in _PARTS)) for name in ("phones", "background")
            )
            return cls(phones, background, arrays["detector"], float(arrays["trained_s"]), arrays["edit_distances"])
        except (KeyError, ValueError, zipfile.BadZipFile) as error:
            raise UsageError("the model does not hold the phones of another library") from error
