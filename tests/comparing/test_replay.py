"""Reusing decoded samples, in place of decoding a file again."""

import errno
from unittest.mock import Mock

import numpy as np
import pytest

from acd_core import Kind, Library
from acd_core.audio import BLOCK_SAMPLES, Audio, split
from acd_core.comparing import replay
from acd_core.comparing.replay import read_ahead, replayable, stop_keeping
from acd_core.decoding.sources import File
from acd_core.plugins import load_plugins
from tests.comparing.arrays import RATE_HZ
from tests.helpers.libraries import Spy
from tests.helpers.pairs_of_copies import encoded, music, save
from tests.helpers.sounds import write


@pytest.fixture(scope="module")
def master(tmp_path_factory):
    path = tmp_path_factory.mktemp("replay") / "master.flac"
    save(path, music(1))
    return path


def read(source, spy):
    return np.hstack([block.samples for block in source.audio(load_plugins([spy])).blocks])


def assert_decodings(path, n_decodings):
    """Read a file three times, and check that it gives its own samples each time."""
    expected, spy = read(File.at(path), Spy()), Spy()
    with replayable(File.at(path)) as source:
        for _ in range(3):
            np.testing.assert_array_equal(read(source, spy), expected)
    assert len(spy.names) == n_decodings


def test_a_file_is_decoded_once(master):
    assert_decodings(master, 1)


def test_a_file_whose_samples_do_not_fit_is_decoded_again(master, monkeypatch):
    monkeypatch.setattr(replay, "MAX_KEPT_BYTES", read(File.at(master), Spy()).nbytes - 1)

    assert_decodings(master, 3)


def test_a_file_is_decoded_again_if_the_disk_is_full(master, monkeypatch):
    monkeypatch.setattr("tempfile.TemporaryFile", Mock(side_effect=OSError(errno.ENOSPC, "No space left on device")))

    assert_decodings(master, 3)


def test_a_reading_that_stopped_early_is_not_replayed(master):
    with replayable(File.at(master)) as source:
        next(source.audio(load_plugins([])).blocks)

        for _ in range(2):
            np.testing.assert_array_equal(read(source, Spy()), read(File.at(master), Spy()))


def test_a_file_that_changes_after_it_was_kept_is_still_seen_to_have_changed(master, tmp_path):
    path = master.copy(tmp_path / "copy.flac")
    with replayable(File.at(path)) as source:
        read(source, Spy())
        assert not source.has_changed()

        save(path, music(2))

        assert source.has_changed()


def test_match_decodes_a_whole_copy_and_its_reference_once_each(master, tmp_path):
    copy, spy = encoded(master, tmp_path / "copy", "mp3-128"), Spy()
    with Library(tmp_path / "db", jobs=1, plugins=[spy]) as library:
        library.add(master)
        spy.names.clear()

        (match,) = library.match(copy)

    assert match.kind == Kind.NEAR_EXACT
    assert spy.names == [copy.name, master.name]


def test_match_compares_with_another_file_of_the_recording_when_the_first_is_gone(master, tmp_path):
    first, second = (master.copy(tmp_path / name) for name in ("a.flac", "b.flac"))
    copy, spy = encoded(master, tmp_path / "copy", "mp3-128"), Spy()
    with Library(tmp_path / "db", jobs=1, plugins=[spy]) as library:
        library.add([first, second])
        first.unlink()
        spy.names.clear()

        library.match(copy)

    assert spy.names == [copy.name, second.name]


def test_a_file_is_decoded_again_after_its_samples_were_let_go(master):
    expected, spy = read(File.at(master), Spy()), Spy()
    with replayable(File.at(master)) as source:
        blocks = source.audio(load_plugins([spy])).blocks
        first = next(blocks)
        stop_keeping(source)

        np.testing.assert_array_equal(np.hstack([block.samples for block in (first, *blocks)]), expected)
        np.testing.assert_array_equal(read(source, spy), expected)
    assert len(spy.names) == 2


def test_match_lets_go_of_a_long_query_that_copies_nothing(tmp_path, tunes, empty, monkeypatch):
    stopped = []
    monkeypatch.setattr("acd_core.storage.reader.stop_keeping", lambda source: stopped.append(source.path.stem))
    empty.add(write(tmp_path / "original.wav", tunes[0]))

    empty.match([write(tmp_path / "copy.wav", tunes[0] / 2), write(tmp_path / "other.wav", tunes[1])])

    assert stopped == ["other"]


@pytest.mark.parametrize("n_blocks", [1, 10])
def test_reading_ahead_loses_no_samples(n_blocks):
    samples = np.arange(n_blocks * BLOCK_SAMPLES, dtype=np.float32)[None]

    audio = read_ahead(Audio(split(samples, RATE_HZ)))

    np.testing.assert_array_equal(np.hstack([block.samples for block in audio.blocks]), samples)


def test_reading_ahead_reaches_the_end_of_a_short_clip():
    blocks = split(np.zeros((2, 30 * 48_000), np.float32), 48_000)

    read_ahead(Audio(blocks))

    assert next(blocks, None) is None
