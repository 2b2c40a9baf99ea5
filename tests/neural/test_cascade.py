"""What the search leaves out to save time, and that it still finds the copies."""

import io
from collections import Counter
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from acd_core import Clip, Effort, Raw
from acd_core.audio import listen, split
from acd_core.cli.demo_music import RATE_HZ, compose, sped_up
from acd_core.neural import judge
from acd_core.neural.frontend import N_BINS, spectrogram
from acd_core.neural.history import HISTORY_FRAMES, TEMPLATE, AudioHistory
from acd_core.neural.matcher import BRIEF_FRAMES
from acd_core.neural.model import OnnxDescriptor
from tests.helpers.sounds import seconds


@pytest.fixture
def frames_through(monkeypatch):
    """Counts the frames that go through the descriptor and the restorer."""
    counts = Counter()

    def count(owner, name, place):
        function = getattr(owner, name)

        def counted(*arguments):
            counts[name] += len(arguments[place])
            return function(*arguments)

        monkeypatch.setattr(owner, name, counted)

    count(OnnxDescriptor, "describe", place=1)
    count(judge, "restore", place=0)
    return counts


@pytest.mark.slow
def test_most_of_a_long_query_that_copies_nothing_is_never_restored(library, frames_through):
    noise = np.random.default_rng(0).normal(0, 0.1, 120 * RATE_HZ)

    assert library.match(noise, sample_rate_hz=RATE_HZ) == []
    assert frames_through["restore"] < 0.5 * 120 / 0.032


@pytest.mark.slow
def test_a_plain_copy_is_followed_to_its_end_without_the_restorer(empty, tunes, frames_through):
    empty.add(Clip(seconds(tunes[0], 0, 39), RATE_HZ))
    query = np.concatenate([seconds(tunes[0], 2, 39), compose(55, 3)])

    (found,) = empty.match(query, sample_rate_hz=RATE_HZ)

    assert (found.query_start, found.query_end) == pytest.approx((0, 37), abs=0.15)
    # The start is restored to verify the copy, and the last 12 s to score it, each with context. The middle is not.
    assert frames_through["restore"] < 40 / 0.032


@pytest.mark.slow
def test_all_of_a_plain_copy_weighs_alike_whatever_comes_before_it(library, tunes):
    tone = np.rint(8000 * np.sin(2 * np.pi * 1000 * np.arange(20 * RATE_HZ) / RATE_HZ)) / 32768
    query = np.concatenate([tone, seconds(tunes[0], 10, 40)]).astype(np.float32)
    power = np.concatenate(list(spectrogram(listen(split(query[None], RATE_HZ)))))

    runs = library._reader.engine.matcher(None, Effort.NORMAL).runs(power)

    first, *_, last = np.array_split(max(runs, key=lambda run: len(run.frames)).max_products, 8)
    assert last.mean() == pytest.approx(first.mean(), rel=0.3)


@pytest.mark.slow
def test_a_live_stream_announces_a_copy_early_that_follows_straight_on_another(library, tunes):
    programme = np.concatenate([seconds(tunes[0], 0, 22.1), seconds(tunes[1], 5, 15)]).astype(np.float32)

    events = list(library.watch(io.BytesIO(programme.tobytes()), raw=Raw("f32le", RATE_HZ, 1)))

    starts = {Path(each.reference).name: each.stream_time for each in events if each.event == "start"}
    # The chunk that holds the change is complete at 26 s.
    assert 22.1 < starts["tune1.flac"] < 25


@pytest.mark.slow
def test_only_a_live_stream_pays_for_glances(library, frames_through):
    noise = np.random.default_rng(0).normal(0, 0.1, 60 * RATE_HZ).astype(np.float32)

    library.match(noise, sample_rate_hz=RATE_HZ)
    as_a_file = frames_through.pop("describe")
    list(library.watch(io.BytesIO(noise.tobytes()), raw=Raw("f32le", RATE_HZ, 1)))

    # Each of the 13 chunks after the first gets a glance.
    assert frames_through["describe"] >= as_a_file + 13 * BRIEF_FRAMES


@pytest.mark.slow
@pytest.mark.parametrize("speed", [0.78, 1.3])
@pytest.mark.parametrize("start_s", [20, 24, 28, 32, 36, 40])
def test_a_shifted_copy_under_other_music_is_found_at_any_turn_of_the_rotation(library, tunes, start_s, speed):
    copy = sped_up(seconds(tunes[1], 8, 8 + 14 * speed), speed)
    query = compose(55, 60)
    query[start_s * RATE_HZ :][: len(copy)] += copy * query.std() / copy.std()

    (found,) = library.match(0.4 * query, sample_rate_hz=RATE_HZ)

    assert Path(found.reference).name == "tune1.flac"
    assert (found.query_start, found.query_end) == pytest.approx((start_s, start_s + 14), abs=2)


def unchanged(power):
    """Stand in for the restorer, and give back the power, so that each frame can be recognised."""
    return np.stack([power, power])


@mock.patch.object(judge, "restore", unchanged)
@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(steps=st.lists(st.tuples(st.integers(1, 9000), st.integers(-50, 22_000), st.integers(1, 800)), max_size=5))
def test_the_history_gives_each_frame_that_it_holds_in_any_order_of_reading(steps):
    history = AudioHistory()
    for n_new, n_back, n_read in steps:
        history.extend(
            np.arange(history.stop + 1, history.stop + n_new + 1, dtype=np.float32)[:, None] * np.ones(N_BINS)
        )
        frames = history.stop - n_back + np.arange(n_read)
        is_held = (frames >= max(0, history.stop - HISTORY_FRAMES)) & (frames < history.stop)

        planes = history.planes(frames[0], frames[-1] + 1)

        assert np.array_equal(planes[TEMPLATE, :, 0], (frames + 1) * is_held)
