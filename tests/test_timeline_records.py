"""Records tell what happened: each airing, each gap, which mix was played, and in which track."""

import io
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from acd_core import Clip, DecodeError, Kind, Library, Raw, UsageError, check, compare, repeats, sync
from acd_core.cli.demo_music import RATE_HZ, sped_up
from tests.helpers.programs import ffmpeg
from tests.helpers.sounds import babble, seconds, write

pytestmark = pytest.mark.slow


def events_of(library, audio):
    return list(library.watch(io.BytesIO(audio.astype("<f4").tobytes()), raw=Raw("f32le", RATE_HZ, 1)))


def in_order(library, audio):
    return sorted(library.match(audio, sample_rate_hz=RATE_HZ), key=lambda match: match.query_start)


def test_each_airing_has_its_own_record_and_its_own_events(empty, tunes):
    advert = seconds(tunes[0], 5, 20)
    empty.add(Clip(advert, RATE_HZ, "advert"))
    radio = np.concatenate([babble(0, 10), advert, advert, babble(1, 20), advert, babble(2, 5)])

    records, events = in_order(empty, radio), events_of(empty, radio)

    expected = [pytest.approx((start_s, start_s + 15), abs=0.2) for start_s in (10, 25, 60)]
    assert [(each.query_start, each.query_end) for each in records] == expected
    assert {each.kind for each in records} == {Kind.NEAR_EXACT}
    assert [(each.query_start, each.query_end) for each in events if each.event == "end"] == expected
    assert sorted((each.occurrence, each.event) for each in events) == [
        (number, event) for number in (1, 2, 3) for event in ("end", "start")
    ]


def test_a_loop_in_a_stream_of_that_loop_is_one_occurrence(empty, tunes):
    loop = np.tile(seconds(tunes[0], 3, 7.13), 8)
    empty.add(Clip(loop, RATE_HZ, "loop"))

    events = events_of(empty, np.concatenate([babble(0, 6), loop / 2, babble(1, 6)]))

    (end,) = (each for each in events if each.event == "end" and each.score >= 0.9)
    assert (end.query_start, end.query_end, end.reference_start) == pytest.approx((6, 39, 0), abs=0.3)


@settings(max_examples=6, deadline=None, derandomize=True, database=None)
@given(starts_s=st.lists(st.sampled_from([2, 8, 8.1, 14, 25]), min_size=2, max_size=4), speed=st.floats(0.9, 1.1))
def test_spans_agree_with_the_tempo_however_a_tune_is_cut_up(library, tunes, starts_s, speed):
    audio = sped_up(np.concatenate([seconds(tunes[0], start_s, start_s + 6) for start_s in starts_s]), speed)

    found = [*in_order(library, audio), *events_of(library, audio)]

    assert found
    for each in found:
        length_s = (each.query_end - each.query_start) * each.tempo
        assert length_s == pytest.approx(each.reference_end - each.reference_start, abs=0.2)


def test_a_replaced_stretch_is_a_gap_and_a_shared_pause_is_not(empty):
    before, after = np.concatenate([babble(0, 10), np.zeros(3 * RATE_HZ), babble(1, 10)]), babble(2, 15)
    empty.add(Clip(np.concatenate([before, babble(3, 6), after]), RATE_HZ))

    (found,) = in_order(empty, np.concatenate([before, babble(4, 6), after]))

    assert found.gaps == (pytest.approx((23, 29), abs=0.5),)
    assert found.turned().gaps == (pytest.approx((23, 29), abs=0.5),)
    assert str(found).endswith("except 0:23-0:29")


@pytest.mark.parametrize("aired", ["bare", "sung"])
def test_the_mix_that_was_played_is_the_closest_and_comes_first(empty, tmp_path, tunes, aired):
    mixes = {"bare": tunes[0], "sung": tunes[0] + babble(0, 40) / 2}
    empty.add([Clip(samples, RATE_HZ, name) for name, samples in mixes.items()])
    radio = ffmpeg(write(tmp_path / "a.wav", mixes[aired] / 2), tmp_path / "a.mp3", "-af", "acompressor,bass=g=3")

    first, second = empty.match(radio)

    assert first.reference == aired
    assert first.closeness > second.closeness + 0.1


def test_a_library_gives_artist_and_title_without_its_audio_and_times_by_the_clock(empty, tmp_path, music, tunes):
    song = ffmpeg(music / "tune0.flac", tmp_path / "a.mp3", "-metadata", "artist=Zoë", "-metadata", "title=One")
    empty.add(song)
    song.unlink()
    start = datetime(2027, 1, 31, 23, 59, 55, tzinfo=UTC)
    query = Clip(np.concatenate([babble(0, 10), seconds(tunes[0], 5, 15)]), RATE_HZ)

    (found,), (_, end) = empty.match(query, start_time=start), empty.watch(query, start_time=start)

    for play in (found, end):
        assert (play.artist, play.title) == ("Zoë", "One")
        assert play.clock_start == start + timedelta(seconds=play.query_start)
        assert play.record()["clock_end"].startswith("2027-02-01T00:00:1")


def test_a_file_whose_tags_an_older_format_did_not_store_is_asked_for_them(empty, tmp_path, music):
    song = ffmpeg(music / "tune0.flac", tmp_path / "a.flac", "-metadata", "title=One")
    empty.add(song)
    with closing(sqlite3.connect(empty.directory / "library.sqlite")) as database, database:
        database.execute("UPDATE files SET tags = NULL")

    assert empty.match(music / "tune0.flac")[0].title == "One"


@pytest.fixture(scope="module")
def film(tmp_path_factory, music):
    """Its tracks are tune0 in English, which is the default, and tune1 in French."""
    options = "-map 0 -map 1 -t 15 -c:a flac -metadata:s:a:0 language=eng -metadata:s:a:1 language=fre"
    return ffmpeg(
        music / "tune0.flac", tmp_path_factory.mktemp("film") / "film.mkv", "-i", music / "tune1.flac", *options.split()
    )


@pytest.mark.parametrize(
    ("track", "expected"), [(None, "tune0"), (0, "tune0"), (1, "tune1"), ("1", "tune1"), ("FRE", "tune1")]
)
def test_a_query_is_read_in_the_chosen_track(library, film, track, expected):
    with Library(library.directory, track=track) as chosen, film.open("rb") as stream:
        found = [*chosen.match(film), *chosen.watch(film), *chosen.watch(stream)]

    assert {Path(each.reference).stem for each in found} == {expected}


@pytest.mark.parametrize("track", [2, "ger"])
def test_a_track_that_is_not_there_is_refused_with_those_that_are(library, film, track):
    with (
        Library(library.directory, track=track) as chosen,
        pytest.raises(DecodeError, match=r"0 \(eng\) and 1 \(fre\)"),
    ):
        chosen.match(film)


def test_a_plain_file_is_read_in_any_language_but_has_no_second_track(music):
    assert compare(music / "tune0.flac", music / "tune0.flac", track="fre")
    with pytest.raises(DecodeError, match="no audio track '1'"):
        compare(music / "tune0.flac", music / "tune0.flac", track=1)
    with pytest.raises(UsageError):
        compare(music / "tune0.flac", music / "tune0.flac", track=-1)


def test_a_library_remembers_the_track_that_it_indexed(tmp_path, film, music, other_model):
    film = shutil.copy(film, tmp_path)
    with Library(tmp_path / "db") as library:
        library.add(film)
    with Library(tmp_path / "db", track="fre") as library:
        assert library.add(film).n_read == 1
        assert library.add(film).n_unchanged == 1

    with Library(tmp_path / "db") as library:
        library.duplicates()
        library.upgrade(other_model)
        assert library.match(music / "tune0.flac") == []
        assert len(library.match(music / "tune1.flac")) == 1
    assert check(tmp_path / "db").faults == []


def test_the_other_functions_take_a_track_too(film, music):
    assert compare(film, film, track=(0, 1)) == []
    assert len(sync(film, music / "tune1.flac", track=(1, None)).pieces) == 1
    assert len(repeats([film, music / "tune1.flac"], track="fre").airings) == 2
