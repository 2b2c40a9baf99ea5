import json
from dataclasses import replace

import numpy as np
import onnx
import pytest

from acd_core import Clip, Kind, Library, Match, compare
from acd_core.cli.demo_music import RATE_HZ, sped_up
from acd_core.neural.calibration import N_EVIDENCE
from acd_core.neural.model import METADATA_KEY, shipped_model
from acd_core.pairs import is_held_back
from acd_core.tuning import Tuning, refit
from tests.helpers.sounds import seconds

BASE = Tuning.of(shipped_model())


@pytest.fixture(scope="module")
def matches():
    """Matches whose log odds are spread from -5 to 5, and whose pitch shifts are spread from 0 to 5 semitones."""
    rng = np.random.default_rng(0)
    found = []
    for number in range(400):
        evidence = rng.normal(0, 0.1, N_EVIDENCE).tolist()
        chances = BASE.calibration.log_odds([*evidence, 0]) - rng.uniform(-5, 5)
        found.append(
            Match(
                query=f"q{number}",
                reference="r",
                score=0.5,
                kind=Kind.EDITED_EASY,
                query_start=0,
                query_end=1,
                reference_start=0,
                reference_end=1,
                query_coverage=1,
                reference_coverage=1,
                tempo=1,
                semitones=rng.uniform(0, 5),
                whole_file=False,
                evidence=[*evidence, chances],
            )
        )
    return found


def verdict(match):
    """Judge like a person who is stricter than the model about what is a copy, and more lenient about what is easy."""
    if BASE.log_odds(match) < 2:
        return None
    return Kind.EDITED_EASY if match.semitones < 3.7 else Kind.EDITED_HARD


def test_labels_move_the_calibration_and_the_boundary(matches):
    tuning, (calibration, boundary) = refit(BASE, BASE, [(match, verdict(match)) for match in matches])

    assert calibration.adopted
    assert boundary.adopted
    assert np.mean([(tuning.log_odds(match) > 0) == bool(verdict(match)) for match in matches]) > 0.95
    assert tuning.boundary.semitones == pytest.approx(3.7, abs=0.25)
    assert tuning.boundary.fidelity == pytest.approx(BASE.boundary.fidelity, abs=0.25)


def test_what_is_worse_on_the_held_back_labels_is_not_adopted(matches):
    def as_the_model_says(match):
        return BASE.boundary.kind(1, match.semitones, 1) if BASE.log_odds(match) > 0 else None

    labels = [(match, (as_the_model_says if is_held_back(match.query) else verdict)(match)) for match in matches]

    tuning, (calibration, boundary) = refit(BASE, BASE, labels)

    assert tuning == BASE
    assert calibration.after > calibration.before
    assert boundary.after > boundary.before


def test_a_few_labels_change_nothing(matches):
    tuning, (calibration, _) = refit(BASE, BASE, [(match, None) for match in matches[:5]])

    assert tuning == BASE
    assert "it needs 6 labels" in str(calibration)


@pytest.mark.slow
def test_a_tuned_model_gives_the_scores_and_kinds_that_were_fitted(tmp_path, tunes):
    query, reference = Clip(sped_up(seconds(tunes[0], 0, 4), 1.2), RATE_HZ), Clip(tunes[0], RATE_HZ)
    boundary = {"tempo_octaves": 0.5, "semitones": 5}
    tuning = Tuning(replace(BASE.calibration, bias=BASE.calibration.bias - 4, boundary=boundary))
    (tmp_path / "model.onnx").write_bytes(tuning.into(shipped_model()))

    (before,) = compare(query, reference, threshold=0.5)
    (after,) = compare(query, reference, threshold=0.5, model=tmp_path / "model.onnx")

    assert before.kind == Kind.EDITED_HARD
    assert after.kind == Kind.EDITED_EASY
    assert np.log(after.score / (1 - after.score)) == pytest.approx(tuning.log_odds(before))
    with Library(tmp_path / "db", model=tmp_path / "model.onnx") as library:
        assert Tuning.of(library.model()) == tuning


@pytest.mark.slow
def test_a_model_of_format_1_keeps_what_labels_taught_it_and_is_judged_by_this_release(tmp_path, tunes):
    """Such a model has a weight for each of 49 measures, and a perceptron of its own, which here refuses everything."""
    model = onnx.load_from_string(shipped_model())
    (entry,) = (each for each in model.metadata_props if each.key == METADATA_KEY)
    perceptron = {"limits": [[0] * 49, [0] * 49], "layers": [[[0]] * 49 + [[-99]]]}
    taught = {"weights": [0.0] * 48 + [0.01], "bias": -0.5, "boundary": {"semitones": 5, "tempo_octaves": 0.5}}
    entry.value = json.dumps(json.loads(entry.value) | {"calibration": perceptron | taught})
    onnx.save(model, tmp_path / "old.onnx")
    original, copy = Clip(seconds(tunes[0], 0, 9), RATE_HZ), Clip(sped_up(seconds(tunes[0], 0, 9), 1.2), RATE_HZ)

    (found,) = compare(copy, original, model=tmp_path / "old.onnx")

    calibration = Tuning.of(model.SerializeToString()).calibration
    assert found.kind == Kind.EDITED_EASY
    assert calibration.bias == -0.5
    assert calibration.weights == [0.0] * 48 + [0.01] + [0.0] * (N_EVIDENCE - 49)
