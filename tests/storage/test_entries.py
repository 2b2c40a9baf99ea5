import os
import time

import pytest

from acd_core import Clip
from acd_core.cli.demo_music import RATE_HZ
from tests.helpers.sounds import hiss, write


@pytest.fixture
def path(empty, tmp_path):
    path = write(tmp_path / "a.wav", hiss(0))
    empty.add(path)
    return path


def test_a_file_that_is_left_alone_has_not_changed(empty, path):
    assert not empty.entries()[0].has_changed()


def test_a_file_rewritten_with_the_same_size_and_time_has_changed(empty, path):
    before = path.stat()
    # File systems take their times from a clock that ticks every few milliseconds.
    time.sleep(0.02)
    write(path, hiss(1))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    assert empty.entries()[0].has_changed()


def test_a_file_that_has_gone_has_changed(empty, path):
    path.unlink()

    assert empty.entries()[0].has_changed()


def test_a_clip_from_memory_has_not_changed(empty):
    empty.add(Clip(hiss(0), RATE_HZ))

    assert not empty.entries()[0].has_changed()
