"""Wraps any Hugging Face audio encoder as a map from a clip to one vector."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import transformers
import xxhash
from torch import Tensor, nn

from acd_core import AcdError, UsageError
from acd_core.audio import Floats

# A shorter clip is padded to this length, so that the convolutions in front of a transformer give at least one frame.
SHORTEST_S = 0.25
# This weight is used only in training with masks, and many checkpoints leave it out.
_UNUSED_WEIGHT = "masked_spec_embed"


class Encoder(nn.Module):
    """Gives CLAP's own audio embedding, or the mean over time of any other encoder's last layer."""

    def __init__(self, name: str, n_layers: int | None = None, *, depth: float = 1.0) -> None:
        """Load the encoder `name`, from Hugging Face or from a folder.

        Only its first `n_layers` are kept, or by default the share `depth` of its layers. CLAP is always kept whole.
        """
        super().__init__()
        self.name = os.path.abspath(name) if os.path.isdir(name) else name
        self._extractor, self.network, self.n_layers = _load(self.name, n_layers, depth)
        self.rate_hz = int(self._extractor.sampling_rate)
        digest = xxhash.xxh3_64()
        for key, weights in self.network.state_dict().items():
            if _UNUSED_WEIGHT not in key:
                digest.update(weights.contiguous().numpy().data)
        # The digest shows later whether the name still stands for the same weights.
        self.digest = digest.hexdigest()
        self.eval()
        try:
            self.n_dimensions = len(self.embed(np.zeros(1, np.float32)))
        except Exception as error:
            raise AcdError(
                f"{name} does not map audio to a sequence of vectors, as an encoder must ({error})"
            ) from error

    def forward(self, clips: Sequence[Floats]) -> Tensor:
        """Map clips of equal length, at `rate_hz`, to vectors shaped (n_clips, n_dimensions)."""
        padded = [np.pad(clip, (0, max(0, round(SHORTEST_S * self.rate_hz) - len(clip)))) for clip in clips]
        inputs = self._extractor(padded, sampling_rate=self.rate_hz, return_tensors="pt")
        outputs = self.network(**inputs.to(self.network.device, dtype=torch.float32))
        vectors: Tensor = outputs.audio_embeds if "audio_embeds" in outputs else outputs.last_hidden_state.mean(dim=1)
        return vectors

    def embed(self, clip: Floats) -> Floats:
        """Return the vector of one clip, without tracking gradients."""
        with torch.inference_mode():
            vector: Floats = self([clip])[0].cpu().numpy()
        return vector


def _load(name: str, n_layers: int | None, depth: float) -> tuple[Any, Any, int | None]:
    """Return the feature extractor, the network, and the number of layers that it keeps."""
    # Otherwise transformers would list the weights of every task head, which an encoder does not need.
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        extractor = transformers.AutoFeatureExtractor.from_pretrained(name, trust_remote_code=False)
        if not hasattr(extractor, "sampling_rate"):
            raise UsageError(f"{name} does not take audio")
        model_class = transformers.AutoModel
        if config.model_type.startswith("clap"):
            if n_layers:
                raise UsageError("CLAP is used whole: leave out --layers")
            model_class = transformers.ClapAudioModelWithProjection
            config = getattr(config, "audio_config", config)
        elif not hasattr(config, "num_hidden_layers"):
            raise UsageError(f"{name} is of the kind {config.model_type}, which is not an encoder with layers")
        else:
            n_layers = n_layers or math.ceil(depth * config.num_hidden_layers)
            if n_layers > config.num_hidden_layers:
                raise UsageError(f"{name} has only {config.num_hidden_layers} layers")
            config.num_hidden_layers = n_layers
        network, report = model_class.from_pretrained(
            name, config=config, dtype=torch.float32, trust_remote_code=False, output_loading_info=True
        )
    except UsageError:
        raise
    except Exception as error:
        # The hub, its HTTP client and each format of weights raise unrelated errors, so all are caught.
        cause = str(error).strip().split("\n")[0]
        raise AcdError(f"cannot load the encoder {name}, from Hugging Face or as a folder: {cause}") from error
    if missing := sorted(key for key in report["missing_keys"] if _UNUSED_WEIGHT not in key):
        raise AcdError(f"the encoder {name} lacks some of its weights, such as {missing[0]}")
    return extractor, network.get_encoder() if config.is_encoder_decoder else network, n_layers
