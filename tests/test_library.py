"""Adding, removing and matching files through the Python API."""

import shutil
import sqlite3
from pathlib import Path

import numpy as np
import pytest
from mediafile import MediaFile
from pydub import AudioSegment

from acd_core import Clip, DecodeError, Kind, Library, LibraryError, Tally, UsageError
from acd_core.cli.demo_music import RATE_HZ
from tests.helpers.libraries import Spy, holders
from tests.helpers.programs import ROOT, ffmpeg
from tests.helpers.sounds import seconds, write


@pytest.fixture
def folder(tmp_path, music):
    return Path(shutil.copytree(music, tmp_path / "music"))


@pytest.mark.slow
def test_only_new_and_changed_files_are_analysed(tmp_path, folder, tunes):
    with Library(tmp_path / "db", jobs=1, plugins=[spy := Spy()]) as library:
        library.add(folder)
        (before,) = library.entries([folder / "tune1.flac"])
        spy.names.clear()
        write(folder / "tune0.flac", tunes[3])
        (folder / "tune1.flac").rename(folder / "moved.flac")

        tally = library.add(folder)

        # The moved file is opened only for its tags.
        assert spy.names == ["moved.flac", "tune0.flac"]
        assert library.entries([folder / "moved.flac"])[0].recording == before.recording
        assert tally.n_read == 2
        assert tally.n_skipped == 1
        assert tally.n_unchanged == 1
        assert [Path(entry.path).name for entry in library.entries()] == ["moved.flac", "tune0.flac", "tune2.flac"]
        assert [holders(library, tune) for tune in tunes] == [[], ["moved.flac"], ["tune2.flac"], ["tune0.flac"]]


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["mp3", "flac", "ogg", "opus", "m4a", "wma"])
def test_a_file_that_is_retagged_and_moved_keeps_its_analysis(empty, tmp_path, music, suffix):
    path = ffmpeg(music / "tune0.flac", tmp_path / f"a.{suffix}")
    empty.add(path)
    (before,) = empty.entries()
    tags = MediaFile(path)
    tags.title = "A long title " * 999
    tags.save()

    moved = path.rename(path.with_stem("b"))
    empty.add(moved)

    (after,) = empty.entries()
    assert after.path == str(moved)
    assert after.recording == before.recording


def test_a_copied_file_is_kept_beside_its_original(empty, folder, tunes):
    empty.add(folder)
    empty.add(shutil.copy(folder / "tune0.flac", folder / "copy.flac"))

    assert holders(empty, tunes[0]) == ["copy.flac", "tune0.flac"]


def test_a_library_answers_without_its_audio_and_forgets_files_that_are_gone(empty, folder, tunes):
    empty.add(folder)
    shutil.rmtree(folder)
    assert holders(empty, tunes[0]) == ["tune0.flac"]
    assert len(empty.missing()) == 3

    assert empty.remove(folder / "tune0.flac") == [str(folder / "tune0.flac")]
    assert holders(empty, tunes[0]) == []
    assert empty.remove(folder.with_name("mus")) == []
    assert len(empty.remove(folder)) == 2
    assert empty.info()["descriptors"] == 0


def test_a_file_replaced_by_rubbish_no_longer_matches(empty, folder, tunes):
    empty.add(folder)
    (folder / "tune0.flac").write_text("gone")

    assert list(empty.add(folder).failures) == [str(folder / "tune0.flac")]
    assert holders(empty, tunes[0]) == []


@pytest.mark.slow
def test_an_open_library_sees_what_another_adds(empty, folder, tunes):
    assert holders(empty, tunes[0]) == []
    with Library(empty.directory) as other:
        other.add(folder)

    assert holders(empty, tunes[0]) == ["tune0.flac"]


def test_a_library_carries_its_own_model(tmp_path, folder, tunes, other_model):
    with Library(tmp_path / "db", model=other_model) as library:
        library.add(folder)
    with pytest.raises(UsageError, match="acd upgrade"):
        Library(tmp_path / "db", model=ROOT / "acd_core/models/descriptor.onnx")
    other_model.unlink()

    with Library(tmp_path / "db") as library:
        assert holders(library, tunes[0]) == ["tune0.flac"]
        assert library.info()["model_is_shipped"] is False


def test_a_newer_format_is_refused(empty):
    database = sqlite3.connect(empty.directory / "library.sqlite")
    database.execute("PRAGMA user_version = 99")
    database.close()

    with pytest.raises(LibraryError, match="format 99"):
        Library(empty.directory)


def test_a_bad_model_leaves_no_library_behind(tmp_path, music):
    with pytest.raises(UsageError, match="model"):
        Library(tmp_path, model=music / "tune0.flac")
    with pytest.raises(LibraryError, match="no library"):
        Library(tmp_path, create=False)


@pytest.mark.slow
def test_paths_arrays_and_segments_are_the_same_audio(library, music):
    segment = AudioSegment.from_file(music / "tune0.flac")
    samples = np.array(segment.get_array_of_samples())
    forms = [music / "tune0.flac", segment, samples, samples[None], samples[:, None] / 32768, Clip(samples, RATE_HZ)]

    assert [found.kind for found in library.match(forms, sample_rate_hz=RATE_HZ)] == [Kind.EXACT] * len(forms)


@pytest.mark.parametrize(
    ("query", "options", "error"),
    [
        (np.zeros(9), {}, UsageError),
        (np.zeros((2, 2, 2)), {"sample_rate_hz": 8000}, UsageError),
        (np.zeros(0), {"sample_rate_hz": 8000}, UsageError),
        (np.zeros(9), {"sample_rate_hz": 44.1}, UsageError),
        (np.zeros(9), {"sample_rate_hz": 8000, "threshold": 80}, UsageError),
        ([0.1, 0.2], {"sample_rate_hz": 8000}, UsageError),
        ("nowhere.mp3", {}, DecodeError),
    ],
)
def test_bad_queries_raise(library, query, options, error):
    with pytest.raises(error):
        library.match(query, **options)


@pytest.mark.slow
def test_workers_give_the_same_records_as_one_process(tmp_path, music, tunes, monkeypatch):
    monkeypatch.setattr("acd_core.workers.parallel.WORTH_WORKERS_S", 0)
    queries = [Clip(seconds(tune, 3, 8), RATE_HZ) for tune in tunes]
    results = []
    for jobs in (1, 2):
        with Library(tmp_path / str(jobs), jobs=jobs) as library:
            library.add(music)
            results.append([*library.match_many(queries, tally=Tally()), *library.duplicates([music, *queries])])

    assert len(results[0]) == 6
    assert results[0] == results[1]


def test_an_empty_path_removes_nothing(empty, folder, monkeypatch):
    empty.add(folder)
    monkeypatch.chdir(folder)

    with pytest.raises(UsageError):
        empty.remove("")
    assert len(empty.entries()) == 3
