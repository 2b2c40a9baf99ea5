import shutil

import numpy as np
import pytest

from acd_core import InputError, Tally
from acd_pretrained.encoder import Encoder
from acd_spoof.detector import Detector
from acd_spoof.learning import Learner, Plan
from acd_spoof.sets import read_set
from acd_spoof.systems import System
from tests.helpers.sounds import hiss, hum, write

pytestmark = pytest.mark.slow

LOGITS = {name: [-odds, odds] for name, odds in zip("abcdef", (0.1, -0.5, 1, -2, 3, -4), strict=True)}


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    """Seed, pool and test sets in which hiss stands for real speech, and a buzz for synthetic speech."""
    folder = tmp_path_factory.mktemp("speech").resolve()
    for number, name in enumerate(["seed"] * 3 + ["pool"] * 8 + ["test"] * 3):
        write(folder / name / "Real" / f"R{number}.flac", hiss(number, 0.6))
        write(folder / name / "fake" / f"F{number}.flac", hum(0, 0.6) + hiss(number, 0.6) / 3)
    return folder


def learner(sets, encoder, work, **plan):
    labels = (read_set([sets / name], None, Tally(), labelled=True) for name in ("seed", "pool", "test"))
    work.mkdir(exist_ok=True)
    return Learner(
        Encoder(str(encoder)), *labels, Plan(**{"n_rounds": 2, "steps_per_round": 100} | plan), work, Tally()
    )


def test_each_system_chooses_as_the_paper_says():
    assert System.NEGATIVE_ENERGY.choose(LOGITS, 2, 0) == (["a", "b"], [])
    assert System.POSITIVE_ENERGY.choose(LOGITS, 2, 0) == (["f", "e"], [])
    passive = [System.PASSIVE.choose(LOGITS, 2, seed) for seed in range(60)]
    removal = [System.REMOVAL.choose(LOGITS, 2, seed) for seed in range(60)]
    assert {name for chosen, _ in passive for name in chosen} == set("abcdef")
    assert {name for chosen, _ in removal for name in chosen} == set("abcd")
    assert {tuple(dropped) for _, dropped in passive} == {()}
    assert {tuple(dropped) for _, dropped in removal} == {("e", "f")}


@pytest.mark.parametrize(
    ("system", "n_added"),
    [(System.BASE, [0]), (System.TOP, [16]), *((system, [0, 4, 4]) for system in System if system.is_active)],
)
def test_each_system_learns_from_its_share_of_the_pool(sets, tiny_encoder, tmp_path, system, n_added):
    rounds = list(learner(sets, tiny_encoder, tmp_path, system=system).run(print))

    assert [len(each.added) for each in rounds] == n_added
    assert rounds[-1].equal_error_rate == 0
    assert len({name for each in rounds for name in each.added}) == sum(n_added)


def test_fine_tuning_changes_the_encoder_and_resumes_to_the_same_model(sets, tiny_encoder, tmp_path):
    whole, stopped, resumed = (
        learner(sets, tiny_encoder, tmp_path / name, fine_tune=True, steps_per_round=2) for name in "abb"
    )
    expected = list(whole.run(print))
    next(stopped.run(print))

    assert list(resumed.run(print)) == expected
    (tmp_path / "model").write_bytes(resumed.detector.serialise(with_encoder=True))
    loaded = Detector.load(tmp_path / "model")
    clip = hum(0).astype(np.float32)
    assert dict(loaded.classify(whole.pool, Tally())) == whole.logits(whole.pool)
    assert (loaded.encoder.embed(clip) != Encoder(str(tiny_encoder)).embed(clip)).any()


@pytest.mark.installs
def test_the_commands_with_the_real_encoder(inside, sets, tmp_path):
    options = ("--encoder", "facebook/wav2vec2-base-960h", "--layers", 1, "--steps", 50, "--out", tmp_path / "m")
    silent = write(tmp_path / "silent.wav", np.zeros(9000))

    trained = inside("spoof", "train", sets / "seed", "--test", sets / "test", *options)
    scored = inside("spoof", "score", sets / "test", silent, "--model", tmp_path / "m", "--format", "jsonl")

    assert trained.stdout == "Round 0: 0 of 0 from the pool, equal error rate 0.0%\n"
    assert [each["flagged"] for each in scored.records] == [False] * 3 + [True] * 3
    assert scored.status == 1
    assert "it is silent" in scored.stderr
    assert "6 labelled files: 0.0%" in scored.stderr


@pytest.mark.parametrize(
    "text",
    [
        "T2 R0 human human\nT2 F0 S1 spoof\n",
        "LA_0079 R0 - - bonafide\r\nLA_0079 F0 - A01 spoof\r\n\r\n",
        "LA_0009 R0 alaw ita_tx bonafide bonafide notrim eval\nLA_0009 F0 alaw ita_tx A07 spoof notrim eval",
        "T_4850 R0 F - - - - bonafide bonafide -\nT_4850 F0 F - - - AC3 A05 spoof -\n",
        "R0.wav genuine M0002 S05 - - -\nF0.wav spoof M0002 S05 E03 P01 R04\n",
    ],
)
def test_each_editions_protocol_is_read(sets, tmp_path, text):
    protocol = tmp_path / "train.txt"
    protocol.write_text(text)

    labels = read_set([protocol], sets, Tally(), labelled=True)

    assert labels == {f"{sets}/seed/Real/R0.flac": "bonafide", f"{sets}/seed/fake/F0.flac": "spoof"}


def test_sets_and_models_that_cannot_be_used_are_named(
    inside, sets, tiny_encoder, tmp_path, tmp_path_factory, other_model
):
    (tmp_path / "odd.csv").write_text("file,label\na.wav,1\n")
    (tmp_path / "p.txt").write_text("LA_0079 R0 - - bonafide\n")
    copy = shutil.copytree(sets / "seed", tmp_path_factory.mktemp("copy") / "seed")
    (tmp_path / "nothing").mkdir()
    refusals = {
        "a.wav is labelled '1' in .*: the classes are bonafide and spoof": [tmp_path / "odd.csv"],
        "the seed set needs both classes, and has no spoof": [sets / "seed/Real"],
        "line 1: .* has no file called R0: name its folder with --audio": [tmp_path / "p.txt"],
        "is in the test set, and also among what is learnt from": [sets / "seed", "--test", copy],
        "there is no audio in": [sets / "seed", "--pool", tmp_path / "nothing"],
    }
    for cause, arguments in refusals.items():
        with pytest.raises(InputError, match=cause):
            inside("spoof", "train", *arguments, "--encoder", tiny_encoder, "--out", tmp_path / "m")
    with pytest.raises(InputError, match="is labelled '1'"):
        inside("spoof", "score", tmp_path / "odd.csv", "--model", other_model)
    with pytest.raises(InputError, match="not a model from `acd spoof train`"):
        inside("spoof", "score", sets, "--model", other_model)
