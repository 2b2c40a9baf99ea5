"""Where both files are at hand, their fine structure tells a second take from a copy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

from acd_core import DEFAULT_THRESHOLD, Library, compare
from acd_core.cli.demo_music import RATE_HZ, compose, sped_up
from acd_core.edits import Studio, Take, colours, effects, overlays, timing
from acd_core.engine import Alignment
from acd_core.neural import fine_structure
from acd_core.neural.calibration import Calibration
from acd_core.neural.evidence import N_MEASURES
from acd_core.neural.examiner import NeuralExaminer
from acd_core.neural.model import shipped_model
from acd_core.odds import log_odds, probability
from acd_core.tuning import Tuning
from tests.helpers.libraries import Spy
from tests.helpers.sounds import seconds, write

pytestmark = pytest.mark.slow

N_WORDS = 8


def take(word, number):
    """Return a word of about a second. Its takes have the same syllables and tune, but their own jitter and breath."""
    plan, own, syllables = np.random.default_rng(word), np.random.default_rng([word, number]), []
    for n_samples in plan.integers(0.15 * RATE_HZ, 0.3 * RATE_HZ, 4):
        wavering = np.interp(np.arange(n_samples), np.linspace(0, n_samples, 8), own.normal(1, 0.02, 8))
        cycles = np.cumsum(np.linspace(*plan.uniform(150, 230, 2), n_samples) * wavering) / RATE_HZ + own.random()
        source = signal.sawtooth(2 * np.pi * cycles) + own.normal(0, 0.25, n_samples)
        resonances = [signal.iirpeak(hz, 6, fs=RATE_HZ) for hz in (plan.uniform(300, 800), plan.uniform(900, 2400))]
        syllables.append(sum(signal.lfilter(*each, source) for each in resonances) * np.hanning(n_samples) ** 0.5)
    samples = np.concatenate(syllables)
    return (0.5 * samples / np.abs(samples).max()).astype(np.float32)


def edited(samples, edit, amount, **options):
    studio = Studio(np.random.default_rng(0), None, None)
    original = Take(np.pad(samples, (0, len(samples) // 2)), RATE_HZ, start_s=0, end_s=len(samples) / RATE_HZ)
    copy = edit(original, amount, studio, **options)
    return copy.samples[: round(copy.end_s * RATE_HZ)]


@pytest.fixture
def words(tmp_path):
    return [write(tmp_path / "words" / f"{word}.flac", take(word, 0)) for word in range(N_WORDS)]


@pytest.fixture
def second_takes(tmp_path):
    return [write(tmp_path / "again" / f"{word}.flac", take(word, 1)) for word in range(N_WORDS)]


def test_a_second_take_fools_the_sketch_but_not_the_audio(empty, words, second_takes):
    empty.add(words)

    with_audio = empty.match(second_takes)
    for path in words:
        path.unlink()

    assert with_audio == []
    assert len(empty.match(second_takes)) >= 2


def test_dupes_and_compare_do_not_pair_two_takes(empty, words, second_takes):
    assert empty.duplicates([*words, *second_takes]) == []
    assert list(map(compare, second_takes, words)) == [[]] * N_WORDS


@pytest.mark.parametrize(
    ("edit", "amount", "options"),
    [
        (overlays.noise, 12, {}),
        (colours.reverb, 0.4, {}),
        (colours.vocoder, 100, {}),
        (timing.speed, 1.5, {}),
        (timing.stretch, 0.12, {"stretcher": effects.spliced}),
        (timing.pitch, -1.5, {"stretcher": effects.phase_vocoded}),
    ],
)
def test_edited_copies_of_brief_words_are_still_found(empty, words, edit, amount, options):
    empty.add(words)

    found = [
        empty.match(edited(take(word, 0), edit, amount, **options), sample_rate_hz=RATE_HZ) for word in range(N_WORDS)
    ]

    assert [[match.reference for match in matches] for matches in found] == [[str(path)] for path in words]


def test_a_verse_that_is_sung_again_is_no_copy_but_a_buried_or_vocoded_use_is(empty, tmp_path):
    verse, sung_again = (np.concatenate([take(word, number) for word in range(12)]) for number in (0, 1))
    between, verse_s = compose(1, 15), len(verse) / RATE_HZ
    buried = 0.3 * verse + compose(2, verse_s + 1)[: len(verse)]
    parts = [verse, between, sung_again, between, buried, between, edited(verse, colours.vocoder, 100)]
    query = write(tmp_path / "query.flac", np.concatenate(parts) / 2)
    empty.add(excerpt := write(tmp_path / "excerpt.flac", verse))

    with_audio = [round(match.query_start / (verse_s + 15)) for match in empty.match(query)]
    excerpt.unlink()

    assert with_audio == [0, 2, 3]
    assert len(empty.match(query)) == 4


def test_surer_odds_from_the_search_count_only_in_part_once_a_match_is_examined():
    examiner, samples = NeuralExaminer(Calibration()), take(0, 0)

    def examined_log_odds(searched):
        alignment = Alignment(0, 0.9, 0, 1, 0, 1, evidence=(*[0.0] * N_MEASURES, searched, 0.0, 0.0))
        return log_odds(examiner.examined(alignment, [alignment], samples, samples).score)

    assert 0 < examined_log_odds(14) - examined_log_odds(6) < 6


def test_the_evidence_still_gives_the_score(empty, words, second_takes):
    empty.add(words)
    calibration = Tuning.of(shipped_model()).calibration

    matches = empty.match(second_takes, threshold=0)

    assert matches
    for match in matches:
        assert probability(calibration.log_odds(match.evidence)) == pytest.approx(match.score)


def test_a_reference_that_is_replaced_is_not_listened_to(empty, words):
    empty.add(words)
    write(words[0], take(1, 0))

    (match,) = empty.match(edited(take(0, 0), overlays.noise, 12), sample_rate_hz=RATE_HZ)

    assert match.reference == str(words[0])


def test_a_sure_passage_of_a_long_file_is_not_decoded_again(music, tunes, tmp_path):
    spy = Spy()
    with Library(tmp_path / "db", jobs=1, plugins=[spy]) as library:
        library.add(music)
        spy.names.clear()

        (match,) = library.match(sped_up(seconds(tunes[0], 20, 26), 1.05), sample_rate_hz=RATE_HZ)

    assert match.score > DEFAULT_THRESHOLD
    assert spy.names == []


@pytest.mark.parametrize("speed", [0.8, 1.0, 1.137])
def test_a_faint_copy_stands_out_though_its_pitch_is_only_roughly_known(speed):
    rng, rate_hz = np.random.default_rng(0), fine_structure.RATE_HZ
    original, other = (
        signal.resample_poly(compose(seed, 4), rate_hz, RATE_HZ) + rng.normal(0, 0.01, 4 * rate_hz) for seed in (1, 2)
    )
    copy = signal.resample(original, round(len(original) / speed))[: 2 * rate_hz]
    semitones = 12 * np.log2(speed) * 1.05

    with_copy, without = (
        fine_structure.planes(np.float32(query), np.float32(original), speed, semitones)[fine_structure.IN_PHASE].mean()
        for query in (copy + 2 * other[: len(copy)], other[: len(copy)])
    )

    assert with_copy > 2 * without


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    n_samples=st.integers(1, 40_000),
    levels=st.tuples(*[st.sampled_from([0, 1e-7, 1, 1e6])] * 2),
    tempo=st.floats(0.48, 2.06),
    semitones=st.floats(-12.6, 12.6),
)
def test_any_two_excerpts_give_finite_planes(n_samples, levels, tempo, semitones):
    rng = np.random.default_rng(0)
    query, reference = (
        level * rng.standard_normal(n, np.float32)
        for level, n in zip(levels, (n_samples, round(n_samples * tempo) + 1), strict=True)
    )

    planes = fine_structure.planes(query, reference, tempo, semitones)

    assert planes.shape[::2] == (fine_structure.N_PLANES, fine_structure.N_BANDS)
    assert planes.dtype == np.float32
    assert np.isfinite(planes).all()
