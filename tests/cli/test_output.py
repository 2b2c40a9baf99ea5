"""What people and programs are shown of matches that are made by hand."""

import csv
import io
import json

import pytest

from acd_core import Duplicate, Kind, Match
from acd_core.cli import output
from acd_core.cli.console import ShownTally
from acd_core.cli.options import Format


def match(query, start_s):
    return Match(
        query=query,
        reference="song.flac",
        score=0.99,
        kind=Kind.NEAR_EXACT,
        query_start=start_s,
        query_end=start_s + 5,
        reference_start=0,
        reference_end=5,
        query_coverage=0.359,
        reference_coverage=0.93,
        tempo=1,
        semitones=0,
        whole_file=False,
    )


# A search gives each query's best match first, wherever it lies.
FOUND = [match("b.wav", 30), match("b.wav", 10), match("a.wav", 20), match("a.wav", 0)]


def test_the_table_keeps_the_queries_in_order_and_sorts_each_by_time(capsys):
    output.show_matches(FOUND, Format.TABLE)

    places = [" ".join(line.split()[2:5]) for line in capsys.readouterr().out.splitlines()]
    assert places == ["0:10-0:15 of b.wav", "0:30-0:35 of b.wav", "0:00-0:05 of a.wav", "0:20-0:25 of a.wav"]


def test_records_are_in_the_same_order(capsys):
    output.show_matches(FOUND, Format.CSV)

    assert [float(row["query_start"]) for row in csv.DictReader(io.StringIO(capsys.readouterr().out))] == [
        10,
        30,
        0,
        20,
    ]


def test_a_querys_records_are_written_before_the_next_query_is_searched(capsys):
    tally = ShownTally()
    written_before_each_query = []

    def search():
        for matches in tally.track([FOUND[:2], [], FOUND[2:]], "Matching", 3):
            lines = capsys.readouterr().out.splitlines()
            written_before_each_query.append([json.loads(line)["query_start"] for line in lines])
            yield from matches

    output.write_matches_as_found(search(), Format.JSONL, tally)

    assert written_before_each_query == [[], [10, 30], []]
    assert [json.loads(line)["query_start"] for line in capsys.readouterr().out.splitlines()] == [0, 20]


@pytest.mark.parametrize("format_", Format)
def test_shared_passages_are_in_order_of_time(capsys, format_):
    passages = [
        Duplicate(**vars(match("mix.wav", start_s)) | {"reference": name}, group=None)
        for start_s, name in [(30, "late.flac"), (10, "early.flac")]
    ]

    output.show_duplicates(passages, [], format_)

    shown = capsys.readouterr().out
    assert shown.index("early.flac") < shown.index("late.flac")


def test_coverage_says_which_file_each_share_is_of(capsys):
    output.show_matches(FOUND[:1], Format.TABLE)

    assert capsys.readouterr().out.endswith("(covers 35% of the first file and 93% of the second)\n")
