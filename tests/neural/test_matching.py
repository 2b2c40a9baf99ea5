"""How the default engine places and measures copies, in cases whose answer is known."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from acd_core import Audio, Block, Clip, Kind, Library, compare, hookimpl
from acd_core.cli.demo_music import RATE_HZ, compose, sped_up
from acd_core.neural.history import StoredHistory
from acd_core.neural.sketch import Sketch
from acd_core.neural.track import Track
from tests.helpers.programs import ffmpeg
from tests.helpers.sounds import seconds, write
from tests.neural.seeds import seed_at

quick = settings(max_examples=12, deadline=None, derandomize=True, database=None)


def match(library, audio, **options):
    return library.match(audio, sample_rate_hz=RATE_HZ, **options)


def spans(found):
    return found.query_start, found.query_end, found.reference_start, found.reference_end


@pytest.mark.slow
@quick
@given(number=st.integers(0, 2), start_s=st.floats(0, 30), speed=st.floats(0.8, 1.25), gain_db=st.floats(-30, 6))
def test_an_excerpt_at_any_speed_is_placed_and_measured(library, tunes, number, start_s, speed, gain_db):
    query = sped_up(seconds(tunes[number], start_s, start_s + 6), speed) * 10 ** (gain_db / 20)

    (found,) = match(library, query)

    assert Path(found.reference).name == f"tune{number}.flac"
    assert spans(found) == pytest.approx((0, 6 / speed, start_s, start_s + 6), abs=0.2)
    assert found.tempo == pytest.approx(speed, abs=0.01)
    assert found.semitones == pytest.approx(12 * np.log2(speed), abs=0.2)
    assert not found.whole_file


@pytest.mark.slow
@pytest.mark.parametrize(
    ("filters", "tempo", "semitones", "kind"),
    [
        ("atempo=1.08", 1.08, 0, Kind.EDITED_EASY),
        ("atempo=0.78", 0.78, 0, Kind.EDITED_HARD),
        (f"asetrate={RATE_HZ}*1.1892,atempo=0.8409", 1, 3, Kind.EDITED_HARD),
    ],
)
def test_tempo_and_pitch_are_told_apart(library, music, tmp_path, filters, tempo, semitones, kind):
    (found,) = library.match(ffmpeg(music / "tune1.flac", tmp_path / "edit.mp3", "-af", filters))

    assert found.kind == kind
    assert found.whole_file
    assert found.tempo == pytest.approx(tempo, abs=0.003)
    assert found.semitones == pytest.approx(semitones, abs=0.15)


def test_a_medley_gives_each_source_with_its_times(library, tunes):
    medley = np.concatenate([seconds(tunes[2], 20, 30), seconds(tunes[3], 0, 9), seconds(tunes[0], 5, 12)])

    found = {Path(each.reference).stem: spans(each) for each in match(library, medley)}

    assert found == {"tune2": pytest.approx((0, 10, 20, 30), abs=0.3), "tune0": pytest.approx((19, 26, 5, 12), abs=0.3)}


def test_a_radio_edit_is_a_record_for_each_part(library, tunes):
    first, second = match(library, np.concatenate([seconds(tunes[0], 0, 15), seconds(tunes[0], 25, 40)]))

    assert spans(first) == pytest.approx((0, 15, 0, 15), abs=0.3)
    assert spans(second) == pytest.approx((15, 30, 25, 40), abs=0.3)
    assert first.query_coverage == pytest.approx(1, abs=0.02)
    assert first.reference_coverage == pytest.approx(0.75, abs=0.02)
    assert first.kind == Kind.EDITED_EASY
    assert second.kind == Kind.EDITED_EASY


@pytest.mark.slow
def test_music_made_of_one_loop_matches_its_copy_once_and_whole(tunes):
    looped = np.tile(seconds(tunes[0], 3, 7.13), 12)

    (found,) = compare(np.concatenate([np.zeros(700), looped / 2]), looped, sample_rate_hz=RATE_HZ)

    assert found.kind == Kind.NEAR_EXACT
    assert found.whole_file


def test_a_passage_played_over_and_over_is_a_record_each_time(library, tunes):
    found = sorted(match(library, np.tile(seconds(tunes[0], 10, 15), 5)), key=spans)

    assert list(map(spans, found)) == [pytest.approx((at_s, at_s + 5, 10, 15), abs=0.3) for at_s in range(0, 25, 5)]


@pytest.mark.slow
def test_a_passage_that_returns_later_is_two_records(library, tunes):
    jingle = seconds(tunes[0], 10, 15)

    found = match(library, np.concatenate([jingle, tunes[3], jingle]))

    assert [each.query_start for each in found] == pytest.approx([0, 45], abs=0.3)


@pytest.mark.slow
def test_times_stay_right_past_the_history_that_the_matcher_holds(library, tunes):
    (found,) = match(library, np.concatenate([np.zeros(610 * RATE_HZ, np.float32), seconds(tunes[1], 4, 24)]))

    assert spans(found) == pytest.approx((610, 630, 4, 24), abs=0.2)
    assert found.query_coverage == pytest.approx(1, abs=0.01)


@pytest.mark.slow
def test_swapping_the_files_swaps_the_answer(tunes):
    part = sped_up(seconds(tunes[0], 10, 25), 1.1)

    (forward,) = compare(part, tunes[0], sample_rate_hz=RATE_HZ)
    (backward,) = compare(tunes[0], part, sample_rate_hz=RATE_HZ)

    assert spans(forward) == pytest.approx(spans(backward)[2:] + spans(backward)[:2], abs=0.2)
    assert forward.tempo * backward.tempo == pytest.approx(1, abs=0.003)


@pytest.mark.slow
def test_unknown_tunes_and_noise_match_nothing(library, tunes):
    noise = np.random.default_rng(0).normal(0, 0.1, 10 * RATE_HZ)

    assert match(library, tunes[3]) == []
    assert match(library, compose(7, 20)) == []
    assert match(library, noise) == []


def test_silence_matches_nothing_not_even_itself(empty):
    silences = [Clip(np.zeros(5 * RATE_HZ), RATE_HZ), Clip(np.random.default_rng(0).normal(0, 2e-5, RATE_HZ), RATE_HZ)]
    empty.add(silences)

    assert empty.match(silences, threshold=0) == []


def test_a_click_too_short_for_the_engine_still_matches_its_own_samples():
    click = np.hanning(200) * np.sin(np.arange(200))

    (found,) = compare(click, click.copy(), sample_rate_hz=RATE_HZ)

    assert found.kind == Kind.EXACT
    assert found.score == 1
    assert found.whole_file


@pytest.mark.slow
@settings(quick, max_examples=5)
@given(cuts=st.lists(st.integers(1, 12 * RATE_HZ - 1), min_size=1, max_size=30, unique=True))
def test_matches_do_not_depend_on_how_the_audio_is_cut_into_blocks(library, tunes, tmp_path_factory, cuts):
    audio = np.concatenate([seconds(tunes[3], 0, 3), sped_up(seconds(tunes[0], 8, 19), 1.05)])
    path = write(tmp_path_factory.mktemp("blocks") / "query.wav", audio)

    class Cutter:
        @hookimpl
        def acd_decode(self):
            return Audio(Block(part[None], RATE_HZ) for part in np.split(audio, sorted(cuts)))

    with Library(library.directory, plugins=[Cutter()]) as cutting:
        (found,) = cutting.match(path)

    (expected,) = match(library, audio)
    assert spans(found) == pytest.approx(spans(expected), abs=0.002)
    assert found.score == pytest.approx(expected.score, abs=0.002)


@pytest.mark.parametrize("gain", [0, 1])
def test_a_stretch_that_is_replaced_or_muted_is_not_covered(library, tunes, gain):
    (found,) = match(
        library, np.concatenate([seconds(tunes[0], 0, 18), gain * seconds(tunes[3], 0, 4), seconds(tunes[0], 22, 40)])
    )

    assert found.kind == Kind.EDITED_EASY
    assert not found.whole_file
    assert found.reference_coverage == pytest.approx(0.9, abs=0.03)


def test_a_seed_that_falls_on_silence_grows_without_error():
    sketch = Sketch(np.full((200, 16), 0x55, np.uint8))
    history = StoredHistory(Sketch(np.zeros((200, 16), np.uint8)))
    history.stop = 400
    seed = seed_at(query_frame=200, reference_frame=200)

    track = Track(seed, history, sketch)
    track.grow_back(0)
    track.grow(last=True)

    assert track.run().agreement == 0
    assert np.isfinite(track.run().frames).all()


@pytest.mark.slow
def test_an_excerpt_is_placed_at_itself_and_not_at_a_varied_repeat(empty, tunes):
    passage = seconds(tunes[0], 0, 20)
    repeat = passage + 0.2 * seconds(tunes[1], 0, 20)
    empty.add(Clip(np.concatenate([repeat, seconds(tunes[2], 0, 3.1), passage]), RATE_HZ, "song"))
    starts_s = np.arange(0.3, 16, 0.7)

    found = [match(empty, seconds(passage, start_s, start_s + 3.4))[0] for start_s in starts_s]

    assert [each.reference_start - each.query_start for each in found] == pytest.approx(23.1 + starts_s, abs=0.1)


@pytest.mark.parametrize("speed", [0.99, 1.01])
@pytest.mark.parametrize(("number", "start_s"), [(0, 2), (0, 7.3), (1, 7.3), (1, 22.7)])
def test_a_slight_change_of_speed_is_measured_closely(library, tunes, number, start_s, speed):
    (found,) = match(library, sped_up(seconds(tunes[number], start_s, start_s + 6), speed))

    assert found.tempo == pytest.approx(speed, abs=0.003)
