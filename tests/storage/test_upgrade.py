"""An upgrade analyses every file with another model, and changes nothing until it has finished."""

import shutil

import pytest

from acd_core import Library, LibraryError
from tests.helpers.libraries import Spy, holders
from tests.helpers.sounds import write


@pytest.fixture
def folder(tmp_path, music):
    return shutil.copytree(music, tmp_path / "music")


@pytest.mark.slow
def test_an_upgrade_resumes_switches_at_the_end_and_keeps_verdicts(tmp_path, folder, tunes, other_model):
    write(folder / "twin.wav", tunes[0] / 2)
    with Library(tmp_path / "db", model=other_model, jobs=1, plugins=[spy := Spy()]) as library:
        library.add(folder)
        library.mark_distinct(folder / "twin.wav", folder / "tune0.flac")
        spy.stop_at = "tune2.flac"
        with pytest.raises(KeyboardInterrupt):
            library.upgrade()
        assert holders(library, tunes[2]) == ["tune2.flac"]
        assert library.info()["model_is_shipped"] is False

        library.remove(folder / "tune1.flac")
        spy.names.clear()
        spy.stop_at = None
        assert library.upgrade()

        assert spy.names == ["tune2.flac", "twin.wav"]
        assert holders(library, tunes[2]) == ["tune2.flac"]
        assert library.info()["model_is_shipped"] is True
        assert len(library.entries()) == 3
        assert library.duplicates() == []
        assert library.upgrade() is False
    assert len([path for path in (tmp_path / "db").iterdir() if path.is_dir()]) == 1


def test_an_upgrade_names_missing_files_and_changes_nothing(empty, folder, tunes, other_model):
    empty.add(folder)
    (folder / "tune1.flac").unlink()

    with pytest.raises(LibraryError, match=r"tune1\.flac"):
        empty.upgrade(other_model)
    assert holders(empty, tunes[1]) == ["tune1.flac"]
    assert empty.info()["model_is_shipped"] is True


def test_an_upgrade_leaves_the_users_folders_alone(tmp_path, tunes, other_model):
    song = write(tmp_path / "upgrade" / "song.wav", tunes[0])
    with Library(tmp_path) as library:
        library.add(song)

        assert library.upgrade(other_model) is True
        assert song.exists()
