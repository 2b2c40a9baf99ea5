"""A slip on the command line neither replaces a good report nor gives a script that cuts a whole file."""

import numpy as np
import pytest

from acd_core import Library
from tests.helpers.sounds import hiss, seconds, write


@pytest.fixture(scope="module")
def show(tmp_path_factory, tunes):
    """A show with a jingle from 6 s to 12 s. Both files are in a library in the same folder."""
    folder = tmp_path_factory.mktemp("show")
    jingle = seconds(tunes[0], 5, 11)
    show = write(folder / "show.wav", np.concatenate([seconds(tunes[1], 5, 11), jingle, seconds(tunes[2], 5, 11)]))
    with Library(folder / "db", jobs=1) as library:
        library.add([show, write(folder / "jingle.wav", jingle)])
    return show


@pytest.mark.slow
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
