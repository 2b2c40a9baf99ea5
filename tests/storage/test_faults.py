"""Kills, full disks, other processes, bad decoders and absent drives."""

import os
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from acd_core import DecodeError, InputError, Library, LibraryError, check
from acd_core.cli.demo_music import RATE_HZ, compose
from acd_core.decoding import decoder_process
from acd_core.excerpts import excerpts
from acd_core.neural import segments
from tests.helpers.libraries import holders
from tests.helpers.programs import ROOT, acd
from tests.helpers.sounds import seconds, write

BAD_DECODER = """
import ctypes, time
import numpy as np
from acd_core import Audio, Block, hookimpl

def blocks(stem):
    yield Block(np.ones((1, 8000), np.float32), 8000)
    {"crash": lambda: ctypes.string_at(0), "hang": lambda: time.sleep(999), "bug": lambda: 1 / 0}[stem]()

@hookimpl
def acd_decode(path):
    return Audio(blocks(path.stem)) if path.stem in ("crash", "hang", "bug") else None
"""


@pytest.fixture
def bad_decoder(tmp_path, monkeypatch):
    """Installs it for this process's decoders, and gives an environment that does so for others."""
    (site := tmp_path / "site").mkdir()
    (site / "bad_decoder.py").write_text(BAD_DECODER)
    (metadata := site / "bad_decoder-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: bad-decoder\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[acd]\nbad = bad_decoder\n")
    monkeypatch.syspath_prepend(site)
    decoder_process._stop_all()
    yield os.environ | {"PYTHONPATH": str(site)}
    decoder_process._stop_all()


def test_kills_and_full_disks_lose_nothing_that_was_acknowledged():
    command = [sys.executable, ROOT / "benchmarks/faults.py", "--kills", "8", "--full-disks", "4"]

    done = subprocess.run(command, capture_output=True, text=True, check=False)

    assert (done.returncode, "All 12 libraries" in done.stdout) == (0, True), done.stderr


def test_a_decoder_that_crashes_hangs_or_raises_costs_one_file(bad_decoder, tmp_path, music, monkeypatch):
    monkeypatch.setattr(decoder_process, "PATIENCE_S", 3)
    folder = shutil.copytree(music, tmp_path / "music")
    for stem in ("bug", "crash", "hang"):
        (folder / f"{stem}.wav").write_text(stem)

    with Library(tmp_path / "db", jobs=1) as library:
        tally = library.add(folder)

    assert (tally.n_read, list(tally.failures.values())) == (
        3,
        [
            "its decoder failed: ZeroDivisionError('division by zero')",
            "its decoder crashed (Segmentation fault)",
            "its decoder hung, and was stopped after 3 s",
        ],
    )
    # A crash in the part of a file that nobody waited for is not put down to the next.
    assert len(excerpts(folder / "crash.wav", [(0, 0.5)], 8000)[0]) == 4000
    assert len(excerpts(folder / "tune0.flac", [(0, 0.5)], 8000)[0]) == 4000
    result = acd("match", folder / "crash.wav", music, "--db", tmp_path / "db", "--format", "jsonl", env=bad_decoder)
    assert (result.status, len(result.records), "crash.wav: its decoder crashed" in result.stderr) == (1, 3, True)


def test_the_programs_own_socket_timeout_does_not_reach_the_decoders(music):
    decoder_process._stop_all()
    socket.setdefaulttimeout(5)
    try:
        assert len(excerpts(music / "tune0.flac", [(0, 1)], 8000)[0]) == 8000
    finally:
        socket.setdefaulttimeout(None)


def test_a_reader_who_may_not_write_sees_what_is_still_in_the_log(empty, music, monkeypatch):
    empty.add(music)
    monkeypatch.setattr(os, "access", lambda *_: False)

    with Library(empty.directory) as reader:
        assert len(reader.entries()) == 3
        with pytest.raises(LibraryError, match="read-only"):
            reader.remove(music)


def test_threads_decode_side_by_side_and_an_error_leaves_the_decoders_fit(music, tmp_path):
    (tmp_path / "bad.mp3").write_text("no")
    paths = [*sorted(music.iterdir()), tmp_path / "bad.mp3"] * 3

    def read(path):
        try:
            return excerpts(path, [(30, 31)], 8000)[0].tobytes()
        except DecodeError as error:
            return str(error)

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(read, paths)) == list(map(read, paths))


def test_two_writers_and_several_readers_share_a_new_library(tmp_path, tunes):
    folders, db = [tmp_path / name for name in "ab"], tmp_path / "db"
    for number in range(12):
        write(folders[number % 2] / f"{number}.wav", compose(number, 6))
    script = f"""
import sys, acd_core, acd_core.neural.segments as segments
segments.MIN_SEGMENT_VECTORS = 20
with acd_core.Library({str(db)!r}) as library:
    for path in sys.argv[1:]:
        library.add(path), library.remove(path), library.add(path)
"""
    writers = [subprocess.Popen([sys.executable, "-c", script, *folder.iterdir()]) for folder in folders]

    def read(number):
        answers = set()
        while any(writer.poll() is None for writer in writers):
            with Library(db, effort="low") as library:
                found = library.match(compose(number, 6)[RATE_HZ:], sample_rate_hz=RATE_HZ)
            answers |= {Path(match.reference).name for match in found}
        return answers

    with ThreadPoolExecutor(3) as pool:
        assert all(answers <= {f"{number}.wav"} for number, answers in enumerate(pool.map(read, range(3))))
    checkup = check(db)
    assert ([writer.returncode for writer in writers], checkup.faults + checkup.repairs) == ([0, 0], [])
    with Library(db) as library:
        assert len(library.entries()) == 12


def test_an_unmounted_drive_is_not_a_deletion(empty, tmp_path, music, tunes, monkeypatch, inside):
    drive, is_mount = shutil.copytree(music, tmp_path / "drive"), os.path.ismount
    with monkeypatch.context() as mounted:
        mounted.setattr(os.path, "ismount", lambda path: path == str(drive) or is_mount(path))
        empty.add(drive)
        (drive / "tune2.flac").unlink()
        assert [Path(entry.path).name for entry in empty.missing()] == ["tune2.flac"]
    shutil.rmtree(drive)

    empty.add(shutil.copy(music / "tune0.flac", tmp_path / "backup.flac"))
    removal = inside("remove", "--missing", "--db", empty.directory)

    assert (f"at {drive} is not mounted" in removal.stderr, len(empty.entries())) == (True, 4)
    assert holders(empty, tunes[0]) == ["backup.flac", "tune0.flac"]
    assert check(empty.directory).notes == [f"The drive at {drive} is not mounted; files kept from it: 3"]
    drive.mkdir()
    monkeypatch.setattr(os.path, "ismount", lambda path: path == str(drive) or is_mount(path))
    assert len(empty.missing()) == 3
    # Another drive in its place.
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

    assert [holders(empty, tune) for tune in tunes[:2]] == [["0.wav"], ["1.wav"]]
    assert len(check(empty.directory).repairs) == 2
    assert (one.exists(), other.exists(), empty.info()["index_segments"]) == (False, False, 1)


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

    assert (result.status, f"miscompiled for this machine ({cause}): run `ANNOY_" in result.stderr) == (1, True)


def test_a_checkpoint_or_corpus_that_is_a_pickle_is_not_run(tmp_path):
    import torch

    from acd_core.training.corpus import Corpus
    from acd_core.training.trainer import Trainer

    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"step": Trap()}, tmp_path / "a.pt")
    np.savez(tmp_path / "a.npz", levels=np.array([Trap()]))

    with pytest.raises(InputError, match="damaged"):
        Trainer(torch.nn.Linear(1, 1), 1, 1, 0, torch.device("cpu")).resume(tmp_path / "a.pt")
    with pytest.raises(ValueError, match="allow_pickle"):
        Corpus.load(tmp_path / "a.npz")
    assert not (tmp_path / "ran").exists()
