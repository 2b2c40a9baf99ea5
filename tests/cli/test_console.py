"""The closing count of files."""

import os

import pytest

from acd_core.cli.console import ShownTally
from tests.helpers.sounds import hiss, write


def test_a_reason_that_does_not_apply_is_left_out():
    assert ShownTally().summary() == "0 files read, 0 failed"


def test_a_file_that_is_skipped_for_no_given_reason_is_still_counted():
    tally = ShownTally()
    tally.read("cut short.mp3", damaged=True)
    tally.skip_unchanged("old.flac")
    tally.skip("too short.wav")

    assert tally.summary() == "1 file read (1 damaged), 1 unchanged, 1 skipped, 0 failed"


@pytest.mark.slow
def test_unchanged_files_covers_and_second_links_are_counted_apart(inside, empty, tmp_path):
    empty.add(old := write(tmp_path / "music/a.wav", hiss(0)))
    write(tmp_path / "music/b.wav", hiss(1))
    os.symlink(old, tmp_path / "music/link.wav")
    (tmp_path / "music/cover.jpg").touch()

    result = inside("index", tmp_path / "music", "--db", empty.directory)

    assert result.stderr == "1 file read, 1 unchanged, 1 not audio, 1 second link, 0 failed\n"
