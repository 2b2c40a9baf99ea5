import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import pytest
import soundfile

from acd_core import Library, hookimpl
from acd_core.cli import make_app
from acd_core.demo import RATE_HZ, compose
from acd_core.neural.model import shipped_model


def pytest_collection_modifyitems(items):
    """Start the slowest files first, so that no worker is left alone with one at the end."""
    items.sort(key=lambda item: item.path.name not in ("test_label_studio.py", "test_training.py"))


@dataclass
class Result:
    status: int
    stdout: str
    stderr: str

    @property
    def records(self):
        return [json.loads(line) for line in self.stdout.splitlines()]


def acd(*arguments, **options):
    command = [sys.executable, "-m", "acd_core", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, errors="surrogateescape", check=False, **options)
    assert "Traceback" not in done.stderr, done.stderr
    return Result(done.returncode, done.stdout, done.stderr)


def ffmpeg(source, target, *options):
    subprocess.run(["ffmpeg", "-nostdin", "-v", "error", "-y", "-i", source, *options, target], check=True)
    return target


def write(path, audio):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, audio, RATE_HZ)
    return path


def seconds(audio, start_s, end_s):
    return audio[round(start_s * RATE_HZ) : round(end_s * RATE_HZ)]


class Spy:
    """Notes which files are decoded, and leaves the decoding to the built-in."""

    def __init__(self, stop_at=None):
        self.names, self.stop_at = [], stop_at

    @hookimpl
    def acd_decode(self, path):
        if path.name == self.stop_at:
            raise KeyboardInterrupt
        self.names.append(path.name)


def holders(library, tune):
    return [Path(found.reference).name for found in library.match(seconds(tune, 5, 10), sample_rate_hz=RATE_HZ)]


@pytest.fixture(scope="session")
def tunes():
    return [compose(100 + number, 40) for number in range(4)]


@pytest.fixture(scope="session")
def music(tmp_path_factory, tunes):
    """A folder of three tunes, not to be changed. The fourth tune is left out, as a stranger."""
    folder = tmp_path_factory.mktemp("music").resolve()
    for number in range(3):
        write(folder / f"tune{number}.flac", tunes[number])
    return folder


@pytest.fixture(scope="session")
def library(tmp_path_factory, music):
    """A library of `music`, not to be changed."""
    with Library(tmp_path_factory.mktemp("library")) as library:
        library.add(music)
        yield library


@pytest.fixture
def empty(tmp_path):
    with Library(tmp_path / "db", jobs=1) as library:
        yield library


@pytest.fixture
def other_model(tmp_path):
    model = onnx.load_from_string(shipped_model())
    model.doc_string = "another release"
    onnx.save(model, tmp_path / "other.onnx")
    return tmp_path / "other.onnx"


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    """A wav2vec 2.0 with random weights."""
    import transformers

    transformers.set_seed(0)
    sizes = {"hidden_size": 48, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 2}
    convolutions = {
        "conv_dim": [32, 32],
        "conv_kernel": [80, 16],
        "conv_stride": [40, 16],
        "num_conv_pos_embeddings": 8,
    }
    folder = tmp_path_factory.mktemp("encoder")
    transformers.Wav2Vec2Model(
        transformers.Wav2Vec2Config(**sizes, **convolutions, feat_extract_norm="layer", conv_bias=True)
    ).save_pretrained(folder)
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(folder)
    return folder


@pytest.fixture
def inside(capsys):
    """Run `acd` in this process, which spares it the import of torch. Errors are raised."""

    def run(*arguments):
        capsys.readouterr()
        status = make_app()(list(map(str, arguments)), standalone_mode=False)
        return Result(status or 0, *capsys.readouterr())

    return run


def hum(seed, length_s=1):
    times_s = np.arange(round(length_s * RATE_HZ)) / RATE_HZ
    return 0.3 * np.sign(np.sin(2 * np.pi * np.random.default_rng(seed).uniform(100, 300) * times_s))


def hiss(seed, length_s=1):
    return np.random.default_rng(seed).normal(0, 0.1, round(length_s * RATE_HZ))


@pytest.fixture
def bare(tmp_path):
    """An empty beets library."""
    from beet_command import Beets

    (tmp_path / "home").mkdir()
    return Beets(tmp_path / "home")
