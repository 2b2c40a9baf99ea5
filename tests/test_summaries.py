"""`acd match --summary` gives each query one verdict, and says "held" only with proof."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from acd_core import DecodeError, Holding, Library, Tally
from acd_core.cli.demo_music import compose, sped_up
from acd_core.storage.reader import Reader
from tests.helpers.programs import ffmpeg
from tests.helpers.sounds import hum, seconds, write

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """A library in `db` of the folder `music`, and one query of each kind in the folder `new`."""
    root = tmp_path_factory.mktemp("summaries").resolve()
    song, other, stranger = (compose(500 + number, 12) for number in range(3))
    write(root / "music/song.flac", song)
    ffmpeg(write(root / "new/better.flac", other), root / "music/other.mp3", "-b:a", "128k")
    ffmpeg(root / "music/song.flac", root / "music/song.mp3", "-b:a", "96k")
    ffmpeg(root / "music/song.flac", root / "new/held.mp3", "-b:a", "160k")
    write(root / "new/held exactly.wav", song)
    write(root / "new/edit faster.flac", sped_up(song, 1.1))
    write(root / "new/edit bleeped.flac", np.concatenate([seconds(song, 0, 5), hum(0, 0.4), seconds(song, 5.4, 12)]))
    write(root / "new/part.flac", np.concatenate([stranger, seconds(song, 2, 6)]))
    write(root / "new/new.flac", stranger)
    with Library(root / "db", jobs=1) as library:
        library.add(root / "music")
    return root


def test_each_query_gets_its_verdict_and_its_best_reference(root, inside):
    records = inside("match", root / "new", "--summary", "--db", root / "db", "--format", "jsonl", "-j", 1).records

    assert [record["verdict"] for record in records] == [Path(record["query"]).stem.split()[0] for record in records]
    reference_of = {Path(each["query"]).name: each["reference"] and Path(each["reference"]).name for each in records}
    assert len(reference_of) == 7
    assert reference_of["held.mp3"] == "song.flac"
    assert reference_of["better.flac"] == "other.mp3"
    assert reference_of["new.flac"] is None


def test_brief_passages_can_be_left_out_but_brief_files_cannot(root, inside):
    queries = root / "new/part.flac", root / "new/held exactly.wav"
    options = "--db", root / "db", "--min-seconds", 20

    assert inside("match", *queries, "--summary", *options).stderr.startswith("1 new, 1 held\n")
    assert {each["query"] for each in inside("match", *queries, *options, "--format", "jsonl").records} == {
        str(queries[1])
    }
    listing = inside("dupes", *queries, root / "music/song.flac", "--min-seconds", 20)
    assert "1 group of whole-file copies, 0 shared passages" in listing.stderr


def test_queries_that_the_library_has_indexed_do_not_hold_each_other(root, empty, tmp_path):
    twins = [shutil.copy(root / "new/new.flac", tmp_path / name) for name in ("a.flac", "b.flac")]
    empty.add(twins)

    assert [summary.verdict for summary in empty.summarise(twins)] == [Holding.NEW] * 2
    assert [summary.verdict for summary in empty.summarise(twins[0])] == [Holding.HELD]


def test_a_file_that_has_been_moved_out_of_the_library_is_not_held(root, empty, tmp_path):
    empty.add(path := shutil.copy(root / "new/new.flac", tmp_path / "a.flac"))

    (summary,) = empty.summarise(path.rename(tmp_path / "b.flac"))

    assert summary.verdict == Holding.BETTER
    assert "changed or gone" in summary.reason


def test_an_image_of_held_tracks_is_a_part_that_they_hold_together(root, tmp_path):
    image = write(tmp_path / "image.flac", np.concatenate([compose(500 + number, 12) for number in range(2)]))

    with Library(root / "db") as library:
        (summary,) = library.summarise(image)

    assert summary.verdict == Holding.PART
    assert summary.reason.endswith("hold 100% of it between them")


def test_a_query_gets_no_verdict_if_its_close_comparison_fails(root, monkeypatch):
    monkeypatch.setattr(Reader, "compare_closely", lambda *_: DecodeError("its decoder crashed"))
    tally = Tally()

    with Library(root / "db", jobs=1) as library:
        assert list(library.summarise(root / "new/held.mp3", tally=tally)) == []

    assert "could not be compared" in tally.failures[str(root / "new/held.mp3")]
