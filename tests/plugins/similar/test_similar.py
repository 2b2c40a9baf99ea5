import csv
import io
import os
from pathlib import Path

import numpy as np
import pytest
import torch

from acd_core import Clip, DecodeError, InputError, Library, Tally
from acd_core.cli.demo_music import RATE_HZ
from acd_similar.model import Model
from acd_similar.search import Similar
from acd_similar.training import margin_loss
from tests.helpers.programs import acd
from tests.helpers.sounds import hiss, hum, write

pytestmark = pytest.mark.slow


def ticks(seed, length_s):
    samples = hiss(seed, length_s)
    return 3 * samples * np.exp(-(np.arange(len(samples)) % (RATE_HZ * (4 + seed) // 16)) / 60)


@pytest.fixture(scope="module")
def sounds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sounds").resolve()
    for make in (hiss, hum, ticks):
        for seed in range(4):
            write(folder / make.__name__ / f"{seed}.wav", make(seed, 3 + seed))
    return folder


def test_the_shipped_model_lists_the_same_kind_without_torch_and_calls_nothing_a_copy(sounds, tmp_path):
    acd("index", sounds, "--db", tmp_path)
    query = sounds / "ticks/0.wav"
    noting_imports = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}

    table = acd("similar", query, "--db", tmp_path, "-n", 3, env=noting_imports)
    again = acd("similar", query, "--db", tmp_path, "--format", "csv", "--distance", "cosine")

    listed = [line.split()[-1] for line in table.stdout.splitlines()[1:]]
    assert sorted(listed) == [f"{sounds}/ticks/{n}.wav" for n in "123"]
    assert "cop" not in table.stdout.replace(str(sounds), "")
    assert " torch" not in table.stderr
    rows = list(csv.DictReader(io.StringIO(again.stdout)))
    assert list(rows[0]) == ["query", "rank", "file", "distance"]
    assert len(rows) == 10
    assert "1 file read, 12 unchanged" in again.stderr


def test_level_and_place_hardly_matter():
    model = Model()
    sound = np.pad(ticks(0, 2), 50_000).astype(np.float32)

    vector, changed, other = (model.describe([each]) for each in (sound, np.roll(sound, 9000) / 30, hum(0, 2)))

    assert np.linalg.norm(vector - changed) < np.linalg.norm(vector - other) / 10


def test_the_search_follows_the_library_and_names_what_it_cannot_hear(empty, tmp_path):
    for name, samples in {"kept": hum(1), "changed": hum(2), "silent": np.zeros(9000), "removed": hum(3)}.items():
        empty.add(write(tmp_path / f"{name}.wav", samples))
        if name == "kept":
            Similar(empty)
    (tmp_path / "kept.wav").unlink()
    write(tmp_path / "changed.wav", hiss(0))
    empty.remove(tmp_path / "removed.wav")

    tally = Tally()
    searcher = Similar(empty, tally=tally)

    assert [Path(each.file).name for each in searcher.search(Clip(hum(4), RATE_HZ))] == ["kept.wav"]
    assert tally.failures == {str(tmp_path / "changed.wav"): "it has changed: run `acd index` on it"}
    with pytest.raises(DecodeError, match="silent"):
        searcher.search(tmp_path / "silent.wav")
    with Library.temporary() as nothing:
        assert Similar(nothing).search(hum(4), sample_rate_hz=RATE_HZ) == []


def test_the_margin_loss_is_the_papers():
    distances = torch.tensor([0.4, 0.4, 1.5])
    alike = torch.tensor([True, False, False])

    assert margin_loss(distances, alike).item() == pytest.approx((0.4**2 / 2 + 0.6**2 / 2 + 0) / 3)


@pytest.mark.parametrize("pairs", ["balanced", "unbalanced"])
def test_training_learns_classes_that_the_shipped_model_does_not_have(inside, sounds, tmp_path, pairs):
    # Each class mixes two kinds of sound that are nothing alike.
    rows = [
        f"{path},{'low' if ('hum' in path.parts and path.stem < '2') or 'ticks' in path.parts else 'high'}"
        for path in sounds.glob("*/*")
    ]
    listed = tmp_path / "set.csv"
    listed.write_text("\n".join(["file,label", *rows]))
    training = ("similar-train", listed, "--out", tmp_path / "m.onnx", "--pairs", pairs, "--steps", 100)

    inside(*training)
    before, after = (
        inside("similar-score", listed, "--format", "jsonl", *model).records[0]
        for model in ([], ["--model", tmp_path / "m.onnx"])
    )

    assert before["map"] + 0.1 < after["map"]
    assert "Resuming the twins after step 100" in inside(*training).stderr


def test_sets_that_cannot_be_used_are_named(inside, sounds, tmp_path):
    write(tmp_path / "one/dogs/a.wav", hum(0))
    with pytest.raises(InputError, match="two classes are needed, and there is only 'dogs'"):
        inside("similar-train", tmp_path / "one")
    write(tmp_path / "one/cats/a.wav", hum(1))
    with pytest.raises(InputError, match="no class has two recordings"):
        inside("similar-score", tmp_path / "one")
    with pytest.raises(InputError, match=r"0\.wav has no class"):
        inside("similar-train", sounds, sounds / "hum/0.wav")
    os.link(sounds / "hum/2.wav", tmp_path / "one/cats/same.wav")
    with pytest.raises(InputError, match="they are the same audio"):
        inside("similar-score", sounds / "hum", tmp_path / "one/cats")


def test_another_kind_of_model_is_refused(other_model):
    with pytest.raises(InputError, match="not a model from"):
        Model(other_model)
