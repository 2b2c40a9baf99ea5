"""A slip on the command line destroys neither audio, a library nor a good report."""

import sys

import numpy as np
import pytest

from acd_core import Event, Library, UsageError
from acd_ffmpeg.output_file import check_replaceable
from tests.helpers.sounds import hiss, seconds, write


@pytest.fixture
def stdin(tmp_path, monkeypatch):
    (path := tmp_path / "input").write_text("Samples can look like text.")
    with path.open() as file:
        monkeypatch.setattr(sys, "stdin", file)
        yield path


@pytest.mark.parametrize(
    "content",
    [b"RIFF\x24\x08\0\0WAVEfmt ", b"\xff" * 999, np.random.default_rng(0).bytes(999).replace(b"\0", b"")],
    ids=["wav", "mu-law silence", "bare samples"],
)
def test_stream_does_not_write_over_audio_with_no_suffix(stdin, tmp_path, content):
    (tmp_path / "take").write_bytes(content)

    with pytest.raises(UsageError, match="holds something else"):
        check_replaceable(tmp_path / "take")


def test_stream_does_not_write_over_its_input_by_any_name(stdin, tmp_path):
    (tmp_path / "link").hardlink_to(stdin)

    with pytest.raises(UsageError, match="it is the input"):
        check_replaceable(tmp_path / "link")


@pytest.mark.parametrize("name", ["library.sqlite", "library.sqlite-wal"])
def test_stream_does_not_write_over_a_library(stdin, empty, inside, name):
    with pytest.raises(UsageError, match="database"):
        inside("stream", "--db", empty.directory, "-o", empty.directory / name)


@pytest.mark.parametrize(
    "earlier",
    [b"", b'{"event": "start"}\n', "WEBVTT\n\n歌".encode(), ",".join(Event.field_names()).encode() + b"\xe9" * 99],
)
def test_stream_may_replace_an_earlier_output(stdin, tmp_path, earlier):
    (tmp_path / "events").write_bytes(earlier)

    check_replaceable(tmp_path / "events")


@pytest.fixture(scope="module")
def show(tmp_path_factory, tunes):
    """A show with a jingle from 6 s to 12 s. Both are in the library beside them."""
    folder, jingle = tmp_path_factory.mktemp("show"), seconds(tunes[0], 5, 11)
    show = write(folder / "show.wav", np.concatenate([seconds(tunes[1], 5, 11), jingle, seconds(tunes[2], 5, 11)]))
    with Library(folder / "db", jobs=1) as library:
        library.add([show, write(folder / "jingle.wav", jingle)])
    return show


@pytest.mark.parametrize("name", ["show.wav", "moved.wav"])
def test_a_document_on_an_indexed_file_names_only_the_other_files(show, inside, name):
    query = show.rename(show.with_name(name))
    try:
        cues = inside("match", query, "--db", show.with_name("db"), "--format", "vtt").stdout.split("\n\n")[1:]
    finally:
        query.rename(show)

    assert [cue.split()[-1] for cue in cues] == ["jingle"]


@pytest.mark.parametrize("command", ["dupes", "match"])
@pytest.mark.parametrize(
    ("paths", "is_kept"),
    [(["musci"], True), (["unmounted"], True), (["music", "musci"], True), (["music", "music/broken.mp3"], False)],
)
def test_a_report_is_replaced_only_by_a_search_that_found_its_input(empty, tmp_path, inside, command, paths, is_kept):
    write(tmp_path / "music/a.wav", hiss(0)).with_name("broken.mp3").write_text("no")
    (tmp_path / "unmounted").mkdir()
    (page := tmp_path / "report.html").write_text("good")

    inside(command, *(tmp_path / path for path in paths), "--db", empty.directory, "--html", page)

    assert (page.read_text() == "good") == is_kept
