"""Reading and writing tables. tests/scoring has more on the kinds of CSV that people save."""

import csv
import io

from acd_core import Clip
from acd_core.cli.demo_music import RATE_HZ
from acd_core.tables import read_table


def test_a_table_of_one_column_keeps_its_cells_whole(tmp_path):
    (path := tmp_path / "a.csv").write_text("file\ndog.wav\n\ncat.wav\n")

    assert read_table(path, ["file"], optional=["label"]).texts("file") == ["dog.wav", "cat.wav"]


def test_names_stay_text_in_csv(inside, empty, tunes):
    names = ["=1+1", "@SUM(A1)", "a\rb", 'c\n"d"']
    empty.add([Clip(tunes[0][: RATE_HZ + number], RATE_HZ, name) for number, name in enumerate(names)])

    rows = csv.DictReader(io.StringIO(inside("list", "--db", empty.directory, "--format", "csv").stdout, newline=""))

    assert [row["path"] for row in rows] == ["'=1+1", "'@SUM(A1)", *names[2:]]
