"""Finding the audio in folders that also hold links, pipes and other files."""

import os
import shutil

import pytest

from acd_core import Tally
from acd_core.decoding.sources import gather
from acd_core.plugins import installed_plugins


@pytest.mark.slow
def test_a_folder_may_hold_anything(empty, music, tmp_path):
    folder = shutil.copytree(music, tmp_path / "album")
    for name in ("cover.jpg", "album.cue", "._tune0.flac"):
        (folder / name).write_text('FILE "tune0.flac" WAVE')
    for name, target in {"again": ".", "up": "../album", "self.mp3": "self.mp3", "broken.mp3": "none"}.items():
        (folder / name).symlink_to(target)
    os.link(folder / "tune0.flac", folder / "z.flac")
    os.mkfifo(folder / "pipe.wav")
    tally = Tally()

    assert empty.duplicates(folder, tally=tally) == []
    assert tally.n_read == 3
    assert {os.path.basename(name): cause for name, cause in tally.failures.items()} == {
        "broken.mp3": "No such file or directory",
        "pipe.wav": "it is not a regular file",
        "self.mp3": "Too many levels of symbolic links",
    }


def test_a_named_pipe_is_refused_rather_than_waited_on(empty, tmp_path):
    os.mkfifo(tmp_path / "pipe.wav")

    assert empty.add(tmp_path / "pipe.wav").failures == {str(tmp_path / "pipe.wav"): "it is not a regular file"}


def test_each_skipped_file_is_counted_under_its_reason(tmp_path):
    for name in ("song.flac", "cover.jpg", "._song.flac"):
        (tmp_path / name).touch()
    (tmp_path / "a-link.flac").symlink_to("song.flac")
    tally = Tally()

    sources = gather(tmp_path, installed_plugins(), tally)

    assert [source.path.name for source in sources] == ["song.flac"]
    assert tally.n_not_audio == 2
    assert tally.n_second_links == 1
