import os
import shutil

import numpy as np
import pytest
import torch
import transformers

from acd_core import AcdError, Clip, Library, UsageError, compare
from acd_core.cli.demo_music import RATE_HZ, compose
from acd_pretrained.encoder import Encoder
from tests.helpers.programs import acd
from tests.helpers.sounds import hiss, hum, seconds, write

pytestmark = pytest.mark.slow

HIDE_TRANSFORMERS = "import sys; sys.modules['transformers'] = None"


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips").resolve()
    for number in range(16):
        write(folder / f"{number}.flac", compose(number, 4) + hum(number, 4) / 4)
    return folder


@pytest.fixture(scope="module")
def tiny_clap(tmp_path_factory):
    """A CLAP model with random weights, saved together with its text encoder as the real one is."""
    transformers.set_seed(0)
    audio = {"depths": [1] * 4, "num_attention_heads": [1] * 4, "patch_embeds_hidden_size": 4, "hidden_size": 32}
    text = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "vocab_size": 9}
    folder = tmp_path_factory.mktemp("clap")
    config = transformers.ClapConfig(audio_config=audio, text_config=text, projection_dim=24)
    transformers.ClapModel(config).save_pretrained(folder)
    transformers.ClapFeatureExtractor(truncation="rand_trunc").save_pretrained(folder)
    return folder


def test_clap_gives_what_its_own_audio_features_are(tiny_clap):
    clip = hiss(0, 4).astype(np.float32)
    encoder = Encoder(str(tiny_clap), depth=0.5)
    inputs = transformers.AutoFeatureExtractor.from_pretrained(tiny_clap)(
        clip, sampling_rate=48_000, return_tensors="pt"
    )
    with torch.no_grad():
        expected = transformers.ClapModel.from_pretrained(tiny_clap).get_audio_features(**inputs).pooler_output[0]

    vector = encoder.embed(clip)

    assert encoder.rate_hz == 48_000
    assert vector / np.linalg.norm(vector) == pytest.approx(expected.numpy(), abs=1e-5)


def test_a_trained_baseline_is_a_model_like_any_other(inside, clips, tiny_encoder, tmp_path, tunes):
    encoder = shutil.copytree(tiny_encoder, tmp_path / "encoder")
    model = tmp_path / "m.safetensors"
    training = ("clap", "train", clips, "--encoder", encoder, "--out", model)
    assert "16 files read" in inside(*training, "--steps", 0).stderr
    frozen = model.read_bytes()
    assert "0 files read, 16 unchanged" in inside(*training, "--steps", 10).stderr
    assert len(frozen) < 1000
    assert len(model.read_bytes()) > 1000

    with Library(tmp_path / "db", model=model, jobs=1) as library:
        library.add([clips, Clip(tunes[0], RATE_HZ, "long")])
        best = max(
            library.match(seconds(tunes[0], 10, 20) / 2, sample_rate_hz=RATE_HZ, threshold=0), key=lambda m: m.score
        )
        assert library.info()["engine"] == "cosine"
        assert best.reference == "long"
        assert (best.query_start, best.query_end) == (0, 10)
        assert (best.reference_start, best.reference_end) == (10, 20)
        assert library.match(hiss(0, 4), sample_rate_hz=RATE_HZ) == []
        library.add(Clip(tunes[0] / 3, RATE_HZ, "quiet"))
        found = library.match(seconds(tunes[0], 10, 20) / 2, sample_rate_hz=RATE_HZ, threshold=0.5)
        assert {"long", "quiet"} <= {each.reference for each in found if each.query_coverage == 1}
        library.remove("long")
        assert "long" not in [m.reference for m in library.match(tunes[0], sample_rate_hz=RATE_HZ, threshold=0)]
    with Library(tmp_path / "neural") as library, pytest.raises(UsageError, match="needs a new library"):
        library.upgrade(model)
    with pytest.raises(UsageError, match="needs a --model that describes whole clips"):
        Library(tmp_path / "bare", engine="cosine")

    (tmp_path / "sitecustomize.py").write_text(HIDE_TRANSFORMERS)
    bare = acd("match", clips / "0.flac", "--db", tmp_path / "db", env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert bare.status == 2
    assert "-m pip install 'audio-copy-detection[pretrained]'`" in bare.stderr

    network = transformers.AutoModel.from_pretrained(encoder)
    transformers.Wav2Vec2Model(network.config).save_pretrained(encoder)
    with pytest.raises(AcdError, match="has changed since the model was trained"):
        compare(clips / "0.flac", clips / "1.flac", model=model)


def test_an_encoder_that_is_missing_is_named(tmp_path):
    with pytest.raises(AcdError, match=f"cannot load the encoder {tmp_path}/none"):
        Encoder(str(tmp_path / "none"))


def test_more_layers_than_the_encoder_has_are_refused(tiny_encoder):
    with pytest.raises(UsageError, match="has only 2 layers"):
        Encoder(str(tiny_encoder), 3)


def test_an_encoder_with_another_models_weights_is_refused(tiny_encoder, tiny_clap, tmp_path):
    mixed = shutil.copytree(tiny_encoder, tmp_path / "mixed")
    shutil.copy(tiny_clap / "model.safetensors", mixed)

    with pytest.raises(AcdError, match="lacks some of its weights"):
        Encoder(str(mixed))


def test_too_little_audio_is_refused(inside, clips, tiny_clap, tmp_path):
    with pytest.raises(AcdError, match="needs 12 recordings with sound, and these paths hold 1"):
        inside("clap", "train", clips / "0.flac", "--encoder", tiny_clap, "--out", tmp_path / "m")
