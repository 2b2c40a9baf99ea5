"""The file for what is learnt on top of an encoder: safetensors, with the settings in its metadata."""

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
        """Return None unless `model` is of this kind. Every library's model is shown to it, so it imports nothing."""
        try:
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
        from acd_pretrained.encoder import Encoder

        encoder = Encoder(self.settings["encoder"], self.settings["layers"])
        if encoder.digest != self.settings["digest"]:
            raise AcdError(f"{encoder.name} has changed since the model was trained on it: train it again")
        return encoder
