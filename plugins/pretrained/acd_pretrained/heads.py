"""Reads and writes head files, which hold what was learnt on top of a pretrained encoder.

A head file is in the safetensors format, with its settings as JSON in the metadata.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from acd_core import AcdError, InputError

if TYPE_CHECKING:
    from torch import Tensor

    from acd_pretrained.encoder import Encoder

FORMAT_VERSION = 1


def serialise(kind: str, encoder: Encoder, weights: Mapping[str, Tensor], **settings: object) -> bytes:
    """Return a head file of the given `kind`. It names the encoder, whose weights it holds only if `weights` does."""
    from safetensors.torch import save

    settings |= {
        "format": FORMAT_VERSION,
        "encoder": encoder.name,
        "layers": encoder.n_layers,
        "digest": encoder.digest,
    }
    return save({name: each.cpu().contiguous() for name, each in weights.items()}, {kind: json.dumps(settings)})


@dataclass(frozen=True)
class HeadFile:
    model: bytes
    settings: Mapping[str, Any]

    @classmethod
    def of(cls, kind: str, model: bytes) -> HeadFile | None:
        """Read the settings of a head file, or return None if `model` is not a head file of this `kind`.

        This is called for the model of every library, so it parses the header itself and imports nothing.
        """
        try:
            # A safetensors file begins with the length of its JSON header, in eight bytes.
            header = model[8 : 8 + int.from_bytes(model[:8], "little")] if model[8:9] == b"{" else b""
            settings = json.loads(json.loads(header)["__metadata__"][kind])
            is_newer = settings["format"] > FORMAT_VERSION
        except (ValueError, KeyError, TypeError):
            return None
        if is_newer:
            raise InputError(f"the model has format {settings['format']}: install a newer acd")
        return cls(model, settings)

    def weights(self) -> dict[str, Tensor]:
        from safetensors import SafetensorError
        from safetensors.torch import load

        try:
            return load(self.model)
        except SafetensorError as error:
            raise InputError(f"the model file is damaged: {error}") from error

    def encoder(self) -> Encoder:
        """Load the encoder that the head was trained on. Raise AcdError if its weights have changed since."""
        from acd_pretrained.encoder import Encoder

        encoder = Encoder(self.settings["encoder"], self.settings["layers"])
        if encoder.digest != self.settings["digest"]:
            raise AcdError(f"{encoder.name} has changed since the model was trained on it: train it again")
        return encoder
