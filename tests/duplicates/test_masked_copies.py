"""A song is grouped with a copy whose intro is drowned by other sound, whichever of the two is searched first."""

from itertools import permutations

import pytest

from acd_core import compare
from acd_core.cli.demo_music import compose
from tests.helpers.sounds import write

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("masked").resolve()
    song, louder = compose(3, 16), compose(9, 4)
    drowned = song.copy()
    drowned[: len(louder)] += 8 * song.std() * louder / louder.std()
    drowned /= abs(drowned).max()
    return {name: write(folder / f"{name}.wav", audio) for name, audio in [("song", song), ("drowned", drowned)]}


def test_the_pair_is_whole_only_with_the_edit_as_the_query(files):
    assert [match.whole_file for match in compare(files["drowned"], files["song"])] == [True]
    assert [match.whole_file for match in compare(files["song"], files["drowned"])] == [False]


@pytest.mark.parametrize("names", list(permutations(["song", "drowned"])))
@pytest.mark.parametrize("oldest", ["song", "drowned"])
def test_the_edit_is_reported_against_the_song(empty, files, names, oldest):
    for name in names:
        empty.add(files[name])

    (record,) = empty.duplicates(seniority=lambda entry: entry.path != str(files[oldest]))

    assert (record.query, record.reference) == (str(files["drowned"]), str(files["song"]))
    assert record.group == 1
    assert not record.removable
