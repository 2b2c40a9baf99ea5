"""A library survives kills, full disks, other processes, absent drives and untrustworthy files."""

import os
import shutil
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from acd_core import InputError, Library, LibraryError, check
from acd_core.cli.demo_music import RATE_HZ, compose
from acd_core.neural import segments
from acd_core.storage import connection
from tests.helpers.libraries import holders
from tests.helpers.programs import ROOT, acd
from tests.helpers.sounds import seconds, write


@pytest.mark.slow
def test_kills_and_full_disks_lose_nothing_that_was_acknowledged():
    command = [sys.executable, ROOT / "benchmarks/faults.py", "--kills", "8", "--full-disks", "4"]

    done = subprocess.run(command, capture_output=True, text=True, check=False)

    assert done.returncode == 0, done.stderr
    assert "All 12 libraries" in done.stdout


def test_a_reader_who_may_not_write_sees_what_is_still_in_the_write_ahead_log(empty, music, monkeypatch):
    empty.add(music)
    monkeypatch.setattr(os, "access", lambda *_: False)

    with Library(empty.directory) as reader:
        assert len(reader.entries()) == 3
        with pytest.raises(LibraryError, match="read-only"):
            reader.remove(music)


@pytest.mark.slow
def test_two_writers_and_several_readers_share_a_new_library(tmp_path):
    folders = [tmp_path / "a", tmp_path / "b"]
    db = tmp_path / "db"
    for number in range(12):
        write(folders[number % 2] / f"{number}.wav", compose(number, 6))
    script = f"""
import sys, acd_core, acd_core.neural.segments as segments
segments.MIN_SEGMENT_VECTORS = 20
with acd_core.Library({str(db)!r}) as library:
    for path in sys.argv[1:]:
        library.add(path)
        library.remove(path)
        library.add(path)
"""
    writers = [subprocess.Popen([sys.executable, "-c", script, *folder.iterdir()]) for folder in folders]

    def files_matched_while_writing(number):
        names = set()
        while any(writer.poll() is None for writer in writers):
            with Library(db, effort="low") as library:
                found = library.match(compose(number, 6)[RATE_HZ:], sample_rate_hz=RATE_HZ)
            names |= {Path(match.reference).name for match in found}
        return names

    with ThreadPoolExecutor(3) as pool:
        for number, names in enumerate(pool.map(files_matched_while_writing, range(3))):
            assert names <= {f"{number}.wav"}
    assert [writer.returncode for writer in writers] == [0, 0]
    checkup = check(db)
    assert checkup.faults == []
    assert checkup.repairs == []
    with Library(db) as library:
        assert len(library.entries()) == 12


@pytest.mark.slow
def test_an_unmounted_drive_is_not_a_deletion(empty, tmp_path, music, tunes, monkeypatch, inside):
    drive = shutil.copytree(music, tmp_path / "drive")
    is_mount = os.path.ismount
    with monkeypatch.context() as mounted:
        mounted.setattr(os.path, "ismount", lambda path: path == str(drive) or is_mount(path))
        empty.add(drive)
        (drive / "tune2.flac").unlink()
        assert [Path(entry.path).name for entry in empty.missing()] == ["tune2.flac"]
    shutil.rmtree(drive)

    empty.add(shutil.copy(music / "tune0.flac", tmp_path / "backup.flac"))
    removal = inside("remove", "--missing", "--db", empty.directory)

    assert f"at {drive} is not mounted" in removal.stderr
    assert len(empty.entries()) == 4
    assert holders(empty, tunes[0]) == ["backup.flac", "tune0.flac"]
    assert check(empty.directory).notes == [f"The drive at {drive} is not mounted; files kept from it: 3"]

    # When the drive comes back empty, its files really are gone.
    drive.mkdir()
    monkeypatch.setattr(os.path, "ismount", lambda path: path == str(drive) or is_mount(path))
    assert len(empty.missing()) == 3

    # If another drive is mounted in its place, they are not.
    monkeypatch.setattr(os, "statvfs", lambda path: SimpleNamespace(f_fsid=7))
    assert empty.missing() == []


def test_an_index_file_that_is_swapped_or_cut_under_an_open_library_is_not_used(empty, tunes, monkeypatch):
    monkeypatch.setattr(segments, "MIN_SEGMENT_VECTORS", 20)
    monkeypatch.setattr("acd_core.segments.MERGE_RATIO", 0)
    for number in range(2):
        empty.add(write(empty.directory / f"{number}.wav", seconds(tunes[number], 0, 15)))
    one, other = empty.directory.glob("*/segment-*")
    assert holders(empty, tunes[0]) == ["0.wav"]

    one.write_bytes(other.read_bytes())
    os.truncate(other, 0)

    assert holders(empty, tunes[0]) == ["0.wav"]
    assert holders(empty, tunes[1]) == ["1.wav"]
    assert len(check(empty.directory).repairs) == 2
    assert not one.exists()
    assert not other.exists()
    assert empty.info()["index_segments"] == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("return [0], [0.0]", "it finds the wrong neighbours"),
        ("import os; os.kill(os.getpid(), 4)", "Illegal instruction"),
    ],
)
def test_a_miscompiled_annoy_is_caught(library, tmp_path, fault, cause):
    methods = "__init__ = add_item = build = lambda *_, **__: None"
    (tmp_path / "annoy.py").write_text(f"class AnnoyIndex:\n {methods}\n def get_nns_by_vector(*_, **__): {fault}")

    result = acd("check", "--db", library.directory, env=os.environ | {"PYTHONPATH": str(tmp_path)})

    assert result.status == 1
    assert f"miscompiled for this machine ({cause}): run `ANNOY_" in result.stderr


@pytest.mark.slow
def test_a_checkpoint_or_corpus_that_is_a_pickle_is_not_run(tmp_path):
    import torch

    from acd_core.training.corpus import Corpus
    from acd_core.training.trainer import Trainer

    class Trap:
        """Makes a folder if it is ever unpickled."""

        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"step": Trap()}, tmp_path / "a.pt")
    np.savez(tmp_path / "a.npz", levels=np.array([Trap()]))

    with pytest.raises(InputError, match="damaged"):
        Trainer(torch.nn.Linear(1, 1), 1, 1, 0, torch.device("cpu")).resume(tmp_path / "a.pt")
    with pytest.raises(ValueError, match="allow_pickle"):
        Corpus.load(tmp_path / "a.npz")
    assert not (tmp_path / "ran").exists()


def test_a_new_library_opens_while_another_process_is_setting_up_its_file(tmp_path):
    with closing(sqlite3.connect(tmp_path / "library.sqlite", isolation_level=None, check_same_thread=False)) as other:
        other.execute("BEGIN IMMEDIATE")
        threading.Timer(0.3, other.rollback).start()

        with closing(sqlite3.connect(tmp_path / "library.sqlite", isolation_level=None)) as database:
            connection.start_log(database)

            assert database.execute("PRAGMA journal_mode").fetchone() == ("wal",)
