"""`sync` recovers the offsets, drifts and cuts that were put between two recordings."""

from itertools import pairwise

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import fftconvolve

from acd_core import Clip, DecodeError, UsageError, sync
from acd_core.cli.demo_music import RATE_HZ
from tests.helpers.programs import ffmpeg
from tests.helpers.sounds import babble, hiss, seconds, write

pytestmark = pytest.mark.slow

PAL = 25 / 23.976
TALK = babble(0, 150)


def pieces_of(a, b):
    return sync(a, b, sample_rate_hz=RATE_HZ).pieces


def faster(audio, tempo):
    return soxr.resample(audio, RATE_HZ * tempo, RATE_HZ)


def joined(audio, *spans_s):
    return np.concatenate([seconds(audio, *span_s) for span_s in spans_s])


def spans(pieces):
    return [(piece.a_start, piece.a_end, piece.b_start, piece.b_end) for piece in pieces]


def about(*expected, within_s=0.2):
    return [pytest.approx(each, abs=within_s) for each in expected]


@settings(max_examples=4, deadline=None, derandomize=True, database=None)
@given(late_samples=st.integers(0, 20 * RATE_HZ), drift_ppm=st.floats(-300, 300), polarity=st.sampled_from([1, -1]))
def test_a_camera_across_a_room_is_placed_within_a_millisecond_and_two_ppm(late_samples, drift_ppm, polarity):
    echoes = hiss(1, 0.3) * np.exp(-np.arange(round(0.3 * RATE_HZ)) / 1500)
    room = np.concatenate([[polarity], np.zeros(99), echoes / np.linalg.norm(echoes)])
    camera = faster(fftconvolve(TALK[late_samples:], room)[: 100 * RATE_HZ], 1 + drift_ppm / 1e6)

    (piece,) = pieces_of(camera + 0.1 * hiss(2, 101)[: len(camera)], TALK)

    assert piece.offset == pytest.approx(late_samples / RATE_HZ, abs=0.001)
    assert piece.drift_ppm == pytest.approx(drift_ppm, abs=2)
    assert (piece.a_start, piece.a_end) == pytest.approx((0, len(camera) / RATE_HZ), abs=0.01)


def test_a_recording_that_starts_first_has_a_negative_offset():
    (piece,) = pieces_of(TALK[: 60 * RATE_HZ], seconds(TALK, 30, 60))

    assert piece.offset == pytest.approx(-30, abs=0.001)
    assert spans([piece]) == about((30, 60, 0, 30), within_s=0.01)


def test_a_clip_is_found_late_in_a_long_recording():
    long = np.concatenate([babble(3, 250), seconds(TALK, 0, 30)])

    assert spans(pieces_of(seconds(TALK, 5, 20), long)) == about((0, 15, 255, 270), within_s=0.01)


@pytest.mark.parametrize("is_dub_first", [True, False])
def test_each_stretch_that_a_pal_dub_has_lost_is_found(tunes, is_dub_first):
    music = np.concatenate(tunes[:2])
    kept_s = [(0, 10), (10.08, 20), (20.08, 30), (30.08, 65), (65.48, 80)]
    film, dub = music + babble(4, 80), faster(joined(music + babble(5, 80), *kept_s), PAL)

    pieces = pieces_of(dub, film) if is_dub_first else pieces_of(film, dub)

    in_film_s = [each[2:] if is_dub_first else each[:2] for each in spans(pieces)]
    assert in_film_s == about(*kept_s)
    assert [b[0] - a[1] for a, b in pairwise(in_film_s)] == pytest.approx([0.08, 0.08, 0.08, 0.48], abs=0.002)
    assert [piece.tempo for piece in pieces] == pytest.approx([PAL if is_dub_first else 1 / PAL] * 5, abs=1e-5)


def test_a_stretch_that_keeps_the_pitch_is_followed_too(tmp_path):
    source = write(tmp_path / "source.wav", joined(TALK, (0, 30), (30.2, 60)))
    stretched, _ = soundfile.read(ffmpeg(source, tmp_path / "a.wav", "-af", f"atempo={PAL}"))

    first, second = pieces_of(stretched, TALK)

    assert first.b_end == pytest.approx(30, abs=1)
    assert second.b_start - first.b_end == pytest.approx(0.2, abs=0.02)
    assert first.tempo == pytest.approx(PAL, abs=0.001)
    assert first.semitones == 0


def test_scenes_may_be_cut_added_and_put_in_another_order():
    a = np.concatenate([joined(TALK, (100, 135), (0, 35)), babble(6, 20), joined(TALK, (35, 70))])

    assert spans(pieces_of(a, TALK)) == about((0, 35, 100, 135), (35, 70, 0, 35), (90, 125, 35, 70))


def test_a_jingle_from_elsewhere_does_not_interrupt_a_piece():
    a = np.concatenate([joined(TALK, (0, 35), (120, 135), (50, 90))])

    assert spans(pieces_of(a, TALK)) == about((0, 90, 0, 90))


@pytest.mark.parametrize("is_edit_first", [True, False])
def test_a_radio_edit_is_not_placed_on_a_verse_that_is_only_alike(is_edit_first):
    verse = babble(8, 40)
    song = np.concatenate([verse + babble(9, 40), seconds(TALK, 0, 10), verse + babble(10, 40), seconds(TALK, 10, 50)])
    edit = joined(song, (0, 25), (75, 130))

    found = spans(pieces_of(edit, song) if is_edit_first else pieces_of(song, edit))

    assert [each if is_edit_first else each[2:] + each[:2] for each in found] == about(
        (0, 25, 0, 25), (25, 80, 75, 130)
    )


def test_a_line_that_is_also_spoken_earlier_does_not_cut_a_piece_short():
    a = np.concatenate([seconds(TALK, 50, 60), seconds(TALK, 0, 60) + babble(11, 60)])

    assert spans(pieces_of(a, TALK)) == about((10, 70, 0, 60), within_s=0.5)


def test_a_loop_is_one_piece(tunes):
    b = np.concatenate([seconds(TALK, 0, 10), np.tile(seconds(tunes[0], 4, 8), 10), seconds(TALK, 10, 20)])

    assert spans(pieces_of(seconds(b, 15, 60), b)) == about((0, 45, 15, 60))


@pytest.mark.parametrize("a", [babble(7, 20), np.zeros(9 * RATE_HZ), np.ones(3)], ids=["other", "silent", "tiny"])
def test_recordings_that_share_nothing_have_no_pieces(a):
    assert pieces_of(a, seconds(TALK, 0, 20)) == []
    assert pieces_of(seconds(TALK, 0, 20), a) == []


def test_a_file_that_cannot_be_read_is_named(tmp_path):
    (tmp_path / "b.mp3").write_text("no audio")

    with pytest.raises(DecodeError, match=r"b\.mp3"):
        sync(Clip(TALK[:RATE_HZ], RATE_HZ), tmp_path / "b.mp3")
    with pytest.raises(UsageError, match="folder"):
        sync(tmp_path, tmp_path / "b.mp3")
