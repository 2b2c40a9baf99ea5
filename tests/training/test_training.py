import subprocess
import sys
from itertools import islice

import numpy as np
import onnx
import pytest
import torch

from acd_core import AcdError, Tally, compare
from acd_core.cli.demo_music import RATE_HZ, compose, sped_up
from acd_core.edits.ffmpeg import resampled
from acd_core.neural.calibration import N_EVIDENCE
from acd_core.neural.fitting import fit
from acd_core.neural.model import shipped_model
from acd_core.neural.sketch import contrast
from acd_core.pairs import read_file_pairs
from acd_core.training import export, pipeline, reading
from acd_core.training.calibrate import calibrate
from acd_core.training.corpus import Copy, Corpus, Recording, power_table, quantise
from acd_core.training.finetune import network_of
from acd_core.training.network import CONTEXT_FRAMES, HOP_FRAMES, Network
from acd_core.training.pairs import Example, PairSampler
from acd_core.training.plan import Plan
from acd_core.training.randomness import BatchRandom
from acd_core.training.reading import power_of, recording_of
from acd_core.training.restorer import Restorer, RestorerObjective
from acd_core.training.sampler import Sampler
from acd_core.training.trainer import Trainer
from acd_core.training.trials import Outcome, without_duplicates
from acd_core.tuning import Tuning
from tests.helpers.programs import ROOT, acd
from tests.helpers.sounds import seconds, write

pytestmark = pytest.mark.slow


def test_a_trained_model_is_used_by_index_and_match(tmp_path, music, tunes, inside):
    for number in range(36):
        write(tmp_path / "audio" / f"{number}.flac", compose(number, 8))
    model = tmp_path / "mine.onnx"
    command = ("train", tmp_path / "audio", "--out", model, "--batch", 8, "--queries", 100)

    first = acd(*command, "--steps", 30)
    assert first.status == 0, first.stderr
    assert "ONNX Runtime agrees with torch" in first.stderr
    assert first.stderr.endswith("36 files read, 0 failed\n")
    with pytest.raises(AcdError, match="holds a run on other files"):
        inside(*command, music)

    acd("index", music, "--db", tmp_path / "db", "--model", model)
    query = write(tmp_path / "query.wav", seconds(tunes[2], 10, 16))
    records = acd("match", query, "--db", tmp_path / "db", "--format", "jsonl").records
    assert [record["reference"] for record in records] == [str(music / "tune2.flac")]
    assert not acd("info", "--db", tmp_path / "db", "--format", "jsonl").records[0]["model_is_shipped"]

    assert any(Tuning.of(model.read_bytes()).calibration.weights)
    assert "Resuming the descriptor after step 30" in inside(*command, "--steps", 32, "--queries", 0).stderr
    assert not any(Tuning.of(model.read_bytes()).calibration.weights)


def test_too_little_audio_is_refused(tmp_path, music):
    result = acd("train", music, "--out", tmp_path / "model.onnx")

    assert result.status == 2
    assert "at least 12 recordings" in result.stderr


def descriptor_trainer(corpus):
    return Plan(30, 4, 50, device="cpu").trainer(corpus)[1]


def restorer_trainer(corpus):
    device = torch.device("cpu")
    return Trainer(RestorerObjective(Restorer(), Sampler(corpus, device), corpus, device), 6, 2, 0, device)


@pytest.mark.parametrize("trainer_of", [descriptor_trainer, restorer_trainer])
def test_resuming_gives_the_same_losses_as_running_on(tmp_path, trainer_of):
    rng = np.random.default_rng(0)
    corpus = Corpus.join(Recording(str(n), rng.integers(150, 230, (400, 128), np.uint8)) for n in range(4))
    steady, resumed = trainer_of(corpus), trainer_of(corpus)
    list(islice(steady.run(), 3))
    steady.save(tmp_path / "checkpoint.pt")

    resumed.resume(tmp_path / "checkpoint.pt")

    assert list(islice(resumed.run(), 3)) == pytest.approx(list(islice(steady.run(), 3)), abs=1e-4)
    assert resumed.step == 6


def test_only_near_copies_are_given_a_new_warp():
    levels = np.full((400, 128), 200, np.uint8)
    lines = {"near": (1.1, 2), "twice as fast": (2, 0), "an octave down": (1, -24)}
    corpus = Corpus.join(Recording(name, levels, [Copy(levels, 0, *line)]) for name, line in lines.items())
    sampler, random = Sampler(corpus, torch.device("cpu")), BatchRandom(torch.Generator().manual_seed(0), 50)

    as_they_are = sampler.waveform_edited(20, random)
    warped = sampler.waveform_edited(20, random, (random.uniform(0.9, 1.1), random.uniform(-2, 2)))

    assert as_they_are.recordings.unique().tolist() == [0, 1, 2]
    assert warped.recordings.unique().tolist() == [0]


def test_an_export_that_differs_from_torch_is_refused():
    power = np.random.default_rng(0).random((101, 128), np.float32)
    network, other = Network(), Network()
    # One pass gives the batch norms their statistics.
    for each in (network, other):
        each(torch.from_numpy(power[None]))

    assert export.check(export.export(network, [power]), network, power) > 0.99
    with pytest.raises(AcdError, match="differs"):
        export.check(export.export(other, [power]), network, power)


def test_a_descriptor_sees_no_further_than_its_context():
    network = Network().eval()
    power = torch.rand(1, 4 * CONTEXT_FRAMES + 1, 128)

    whole, part = (torch.cat(network(each)) for each in (power, power[:, CONTEXT_FRAMES:-CONTEXT_FRAMES]))

    assert torch.allclose(whole[:, 2 * CONTEXT_FRAMES // HOP_FRAMES], part[:, CONTEXT_FRAMES // HOP_FRAMES], atol=1e-5)


def test_the_calibration_corrects_a_scorer_that_is_too_sure_for_this_audio():
    rng = np.random.default_rng(0)
    measures = rng.uniform(-1, 1, (20_000, N_EVIDENCE + 1))
    measures[:, -2] *= 4
    log_odds = measures[:, -2] - 2 - measures[:, -1]
    true = rng.random(20_000) < 1 / (1 + np.exp(-log_odds))

    calibration = calibrate(
        [Outcome(*each, weight=1, stretches=()) for each in zip(true, measures.tolist(), strict=True)]
    )

    assert np.abs([calibration.log_odds(each) for each in measures] - log_odds).mean() < 0.2


@pytest.mark.parametrize("seed", range(6))
def test_a_copy_that_was_edited_as_a_waveform_lies_where_it_claims(tunes, seed):
    recording = recording_of("tune", resampled(tunes[0], RATE_HZ, reading.RATE_HZ), np.random.default_rng(seed))
    original = contrast(power_table()[recording.levels])

    assert len(recording.copies) >= 4
    for copy in recording.copies:
        own = np.roll(contrast(power_table()[copy.levels]), -round(copy.pitch_bins), axis=1)
        frames = np.rint(copy.start_frame + np.arange(len(own)) * copy.tempo).astype(int)
        sums = [np.vdot(own, original.take(frames + lag, axis=0, mode="clip")) for lag in range(-20, 21)]
        assert abs(np.argmax(sums) - 20) <= 2


def test_a_recording_that_is_in_the_corpus_twice_is_tried_once(tunes):
    audio = [tunes[0], tunes[1], tunes[2], seconds(tunes[0], 3.1, 30)]
    corpus = Corpus.join(Recording(str(n), quantise(power_of(each, RATE_HZ))) for n, each in enumerate(audio))

    assert [each.name for each in without_duplicates(corpus, shipped_model())] == ["0", "1", "2"]


def test_a_refit_recovers_planted_odds():
    rng = np.random.default_rng(0)
    features = rng.normal(3, 2, (20_000, N_EVIDENCE))
    offsets = rng.uniform(-3, 0, 20_000)
    labels = rng.random(20_000) < 1 / (1 + np.exp(-(features[:, 0] - 2 + offsets)))

    calibration = fit(features, labels, np.ones(20_000), offsets)

    assert calibration.weights == pytest.approx([1] + [0] * (N_EVIDENCE - 1), abs=0.05)
    assert np.full(N_EVIDENCE, 3) @ calibration.weights + calibration.bias == pytest.approx(1, abs=0.1)


def test_the_shipped_model_is_within_5_mb():
    assert len(shipped_model()) <= 5_000_000


def test_the_shipped_network_is_recovered_from_its_export(tunes):
    power = power_of(tunes[0], RATE_HZ)

    assert export.check(onnx.load_from_string(shipped_model()), network_of(shipped_model()), power) > 0.99


def test_a_pair_lines_up_each_moment_of_the_copy_with_its_original():
    original = np.repeat(np.arange(100, 250, dtype=np.uint8), 2)[:, None].repeat(128, axis=1)
    sampler = PairSampler([Example(original, original[::2][:150])], torch.device("cpu"))

    batch = sampler.crops(104, BatchRandom(torch.Generator().manual_seed(0), 1))

    frames = (batch.positions[batch.usable] * HOP_FRAMES).round().long().clamp(0, 103)
    assert batch.usable.sum() >= 4
    assert torch.allclose(batch.originals[0, frames, 0], batch.copies[0, ::HOP_FRAMES, 0][batch.usable[0]], rtol=0.3)


@pytest.fixture(scope="module")
def labels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("labels")
    for number in range(12):
        tune = compose(number, 6)
        write(folder / f"original{number}.flac", tune)
        write(folder / f"copy{number}.flac", sped_up(tune, 1.15))
    (folder / "labels.csv").write_text(
        "query,reference\n" + "".join(f"copy{n}.flac,original{n}.flac\n" for n in range(12))
    )
    return folder / "labels.csv"


def test_fine_tuning_on_pairs_gives_a_working_model(labels, tmp_path, music):
    result = acd("train", "--pairs", labels, "--out", tmp_path / "m.onnx", "--steps", 4, "--batch", 8)

    assert result.status == 0, result.stderr
    assert "micro-AP goes from 1.000 to 1.000" in result.stderr
    assert (tmp_path / "m.onnx").read_bytes() != shipped_model()
    found = compare(labels.with_name("copy0.flac"), labels.with_name("original0.flac"), model=tmp_path / "m.onnx")
    assert len(found) == 1


def test_a_fine_tuned_model_that_is_worse_is_not_written(labels, tmp_path, monkeypatch):
    figures = iter([0.9, 0.8])
    monkeypatch.setattr(pipeline, "micro_ap", lambda *_: next(figures))
    training = pipeline.Training(Plan(1, 4, 50), tmp_path / "m.onnx", tmp_path, 1, Tally(), print)

    adopted = training.fine_tune(read_file_pairs(labels), [], None)

    assert not adopted
    assert not (tmp_path / "m.onnx").exists()


def test_a_machine_that_only_takes_steps_needs_no_decoder():
    script = f"import runpy, sys; runpy.run_path({str(ROOT / 'recipes' / 'remote.py')!r}); print(*sys.modules)"

    modules = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout.split()

    assert {"annoy", "av", "msgspec", "onnxruntime", "soundfile"} & set(modules) == set()


def test_steps_taken_elsewhere_on_packed_parts_are_resumed_here(tmp_path, tunes):
    rng = np.random.default_rng(0)
    remote = [sys.executable, ROOT / "recipes" / "remote.py"]
    corpus = Corpus.join(recording_of(str(n), seconds(tunes[n % 4], n, n + 9), rng) for n in range(6))
    corpus.save(tmp_path / "corpus.npz")
    subprocess.run([*remote, "pack", tmp_path / "corpus.npz", tmp_path], check=True)
    options = ["--work", tmp_path, "--steps", "5", "--batch", "4"]
    subprocess.run([*remote, "train", tmp_path / "part0.npz", *options], check=True)

    _, trainer = Plan(5, 4, 0, device="cpu").trainer(corpus)
    trainer.resume(tmp_path / "descriptor.pt")

    assert trainer.step == 5
