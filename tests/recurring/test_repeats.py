"""`repeats` finds the segments that were planted in babble, and nothing else."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from acd_core import Clip, Tally, UsageError, repeats
from acd_core.cli.demo_music import RATE_HZ
from acd_core.recurring import seeds
from tests.helpers.sounds import babble, seconds, write

X, Y = babble(1001, 10), babble(1002, 8)


def episode(seed, *parts):
    """Join the parts. A number stands for that many seconds of talk that is heard nowhere else."""
    sounds = [part if np.ndim(part) else babble([seed, place], part) for place, part in enumerate(parts)]
    return Clip(np.concatenate(sounds), RATE_HZ, str(seed))


def segments_in(*episodes, **options):
    by_segment = defaultdict(list)
    for airing in repeats(episodes, **options).airings:
        by_segment[airing.segment].append((int(airing.file), airing.start, airing.end))
    return list(by_segment.values())


def about(*segments):
    return [[pytest.approx(airing, abs=0.25) for airing in airings] for airings in segments]


@settings(max_examples=6, deadline=None, derandomize=True, database=None)
@given(leads_s=st.lists(st.floats(0, 9), min_size=2, max_size=4), length_s=st.floats(5, 10))
def test_a_segment_is_found_once_with_all_its_airings_wherever_they_lie(leads_s, length_s):
    found = segments_in(*(episode(n, lead_s, seconds(X, 0, length_s), 6) for n, lead_s in enumerate(leads_s)))

    assert found == about([(n, lead_s, lead_s + length_s) for n, lead_s in enumerate(leads_s)])


@pytest.mark.parametrize(("between_s", "n_times"), [(12, 2), (0, 2), (0, 3), (9, 5)])
def test_a_segment_may_recur_within_one_file_and_even_at_once(between_s, n_times):
    found = segments_in(episode(0, 7, *[X, between_s] * n_times, 7))

    starts_s = [7 + n * (10 + between_s) for n in range(n_times)]
    assert found == about([(0, start_s, start_s + 10) for start_s in starts_s])


def test_two_adverts_that_often_follow_each_other_are_two_segments():
    found = segments_in(episode(0, 5, X, Y, 5), episode(1, 6, X, Y, 5), episode(2, 7, X, 5))

    assert found == about([(0, 5, 15), (1, 6, 16), (2, 7, 17)], [(0, 15, 23), (1, 16, 24)])


def test_one_airing_that_is_cut_short_does_not_shorten_the_others():
    found = segments_in(*(episode(n, 5, X, 5) for n in range(4)), episode(4, 5, seconds(X, 0, 7), 5))

    assert found == about([*((n, 5, 15) for n in range(4)), (4, 5, 12)])


def test_an_airing_under_talk_is_found_whole(tunes):
    jingle = seconds(tunes[0], 4, 14)
    talked_over = 0.7 * jingle + babble(7, 10)

    found = segments_in(episode(0, 5, jingle, 5), episode(1, 9, talked_over, 5), episode(2, 7, jingle, 5))

    assert found == about([(0, 5, 15), (1, 9, 19), (2, 7, 17)])


def test_the_loops_and_choruses_of_one_tune_are_no_segments(tunes):
    loop = np.tile(seconds(tunes[1], 4, 10), 6)

    assert segments_in(episode(0, 5, tunes[0], 5), episode(1, 5, loop, 5)) == []


def test_a_tune_that_is_played_twice_is_one_segment_whatever_it_repeats(tunes):
    loop = np.tile(seconds(tunes[1], 4, 10), 4)

    assert segments_in(episode(0, 5, loop, 5), episode(1, 8, loop, 5)) == about([(0, 5, 29), (1, 8, 32)])


def test_the_limits_leave_out_brief_and_rare_segments():
    episodes = episode(0, 5, X, 5, Y, 5), episode(1, 6, X, 5, Y, 5), episode(2, 7, Y, 5)

    assert [len(airings) for airings in segments_in(*episodes, min_s=9)] == [2]
    assert [len(airings) for airings in segments_in(*episodes, min_count=3)] == [3]


@pytest.mark.parametrize("options", [{"min_s": 1}, {"min_s": float("nan")}, {"min_count": 1}, {"track": "-1"}])
def test_limits_that_make_no_sense_are_refused(options):
    with pytest.raises(UsageError):
        repeats([], **options)


@pytest.mark.parametrize("samples", [np.zeros(20 * RATE_HZ), np.ones(3), np.sin(np.arange(20 * RATE_HZ) / 9)])
def test_silence_and_scraps_hold_nothing(samples):
    assert segments_in(Clip(samples, RATE_HZ, "0")) == []


def test_a_long_series_is_searched_through_an_index(monkeypatch):
    monkeypatch.setattr(seeds, "MIN_SEGMENT_VECTORS", 0)

    assert segments_in(episode(0, 50, X, 50), episode(1, 70, X, 50)) == about([(0, 50, 60), (1, 70, 80)])


def test_a_file_that_cannot_be_read_is_passed_over(tmp_path):
    write(tmp_path / "a.flac", episode(0, X, 6, X).samples)
    (tmp_path / "b.mp3").write_text("no audio")

    found = repeats(tmp_path, tally=(tally := Tally()))

    assert [Path(name).name for name in tally.failures] == ["b.mp3"]
    assert len(found.airings) == 2


def test_what_two_downloads_of_an_episode_share_is_not_to_be_cut():
    talk = babble(5, 40)
    found = repeats([episode(0, X, talk, 6), episode(1, X, talk, 9), episode(2, X, 30)])

    assert [(airing.start, airing.end) for airing in found.inserts("0")] == [pytest.approx((0, 10), abs=0.25)]


def test_adverts_that_keep_their_slots_do_not_make_a_segment_of_the_talk_between():
    one = episode(0, X, 30, Y, 30)
    found = repeats([one, Clip(one.samples, RATE_HZ, "copy"), episode(1, X, 30, Y, 30)])

    for file in ("0", "1"):
        assert [(each.start, each.end) for each in found.inserts(file)] == about([(0, 10), (40, 48)])[0]
    assert found.shared("0") == [pytest.approx((0, 78), abs=0.25)]
    assert found.shared("1") == []


def test_a_clip_is_the_segment_and_never_replaces_a_file(tmp_path):
    found = repeats([episode(0, 5, X, 5), episode(1, 8, X, 5)])

    (path,) = found.save_clips(tmp_path)

    clip, rate_hz = soundfile.read(path)
    assert rate_hz == RATE_HZ
    assert len(clip) / RATE_HZ == pytest.approx(10, abs=0.3)
    assert segments_in(Clip(clip, RATE_HZ, "0"), Clip(X, RATE_HZ, "1")) == about([(0, 0, 10), (1, 0, 10)])
    with pytest.raises(FileExistsError):
        found.save_clips(tmp_path)
