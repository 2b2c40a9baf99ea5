import csv
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, precision_recall_curve

from acd_core import InputError
from acd_core.scoring import score
from tests.helpers.programs import acd

quick = settings(max_examples=25, deadline=None, derandomize=True, database=None)
TRUTH = "query,reference\nq1,a\nq2,b\nq3,c\nq4,\n"
MATCHES = "query,reference,score\nq1,a,0.9\nq4,a,0.8\nq2,b,0.7\nq3,z,0.6\n"
SPANS = "query_start,query_end,reference_start,reference_end"


def scored(folder, truth=TRUTH, matches=MATCHES, **options):
    for name, text in (("truth.csv", truth), ("matches.csv", matches)):
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return score(folder / "truth.csv", folder / "matches.csv", **options).record()


def test_a_case_that_can_be_checked_by_hand(tmp_path):
    found = scored(tmp_path, precisions=[0.6, 1], query_hours=10, reference_hours=100, threshold=0.75)

    assert found["micro_ap"] == pytest.approx((1 + 2 / 3) / 3)
    assert found["recall_at_p60"] == pytest.approx(2 / 3)
    assert found["recall_at_p100"] == pytest.approx(1 / 3)
    assert found["min_ndcr"] == pytest.approx(1 / 3 + 0.2)
    assert found["actual_ndcr"] == pytest.approx(2 / 3 + 0.2)
    assert found["segment_ap"] is None


@pytest.mark.parametrize(("matches", "expected"), [("", 0), ("query,reference,score\n", 0), (MATCHES[:31], 1 / 3)])
def test_copies_that_are_never_reported_count_as_missed(tmp_path, matches, expected):
    assert scored(tmp_path, matches=matches)["micro_ap"] == pytest.approx(expected)


@quick
@given(rows=st.lists(st.tuples(st.booleans(), st.integers(-5, 5)), min_size=1, max_size=40))
def test_it_agrees_with_scikit_learn_ties_and_all(tmp_path_factory, rows):
    labels, scores = zip((True, 0), *rows, strict=True)
    truth = "query,reference,is_copy\n" + "".join(f"q{n},r{n},{label}\n" for n, label in enumerate(labels))
    matches = "query,reference,score\n" + "".join(f"q{n},r{n},{s}\nq{n},r{n},{s - 1}\n" for n, s in enumerate(scores))

    found = scored(tmp_path_factory.mktemp("sk"), truth, matches, precisions=[0.7])

    precision, recall, _ = precision_recall_curve(labels, scores)
    assert found["micro_ap"] == pytest.approx(average_precision_score(labels, scores))
    assert found["recall_at_p70"] == pytest.approx(recall[precision >= 0.7].max())


# A box is a reference's number, and then a start and a length in whole seconds for the query and for the reference.
box = st.tuples(st.integers(0, 1), *[st.integers(0, 8), st.integers(1, 5)] * 2)


@quick
@given(true=st.lists(box, min_size=1, max_size=3), claimed=st.lists(box, min_size=1, max_size=6))
def test_segment_ap_agrees_with_counting_whole_seconds(tmp_path_factory, true, claimed):
    def cells(boxes, side):
        return {(each[0], each[1 + 2 * side] + n) for each in boxes for n in range(each[2 + 2 * side])}

    def text(boxes):
        return "".join(f"q,r{r},{-n},{a},{a + b},{c},{c + d}\n" for n, (r, a, b, c, d) in enumerate(boxes))

    expected = recall = 0
    for shown in (claimed[: n + 1] for n in range(len(claimed))):
        near = [x for x in shown if any(all(cells([x], side) & cells([t], side) for side in (0, 1)) for t in true)]
        right = np.prod([len(cells(near, side) & cells(true, side)) for side in (0, 1)]) ** 0.5
        step = right / (len(cells(true, 0)) * len(cells(true, 1))) ** 0.5 - recall
        precision = right / (len(cells(shown, 0)) * len(cells(shown, 1))) ** 0.5
        expected += step * precision
        recall += step

    truth = f"query,reference,is_copy,{SPANS}\nother,r0,0\nother,r1,0\n"
    truth += "".join(f"q,r{r},1,{a},{a + b},{c},{c + d}\n" for r, a, b, c, d in true)
    found = scored(tmp_path_factory.mktemp("boxes"), truth, f"query,reference,score,{SPANS}\n{text(claimed)}")
    assert found["segment_ap"] == pytest.approx(expected)


@pytest.mark.parametrize(("start_s", "ndcr"), [(12, 0), (20, pytest.approx(1.02))])
def test_an_ndcr_hit_needs_some_overlap(tmp_path, start_s, ndcr):
    truth = f"query,reference,{SPANS}\nq,a,0,4,10,14\n"
    matches = f"query,reference,score,{SPANS}\nq,a,1,0,4,{start_s},{start_s + 4}"

    found = scored(tmp_path, truth, matches, query_hours=100, reference_hours=100)

    assert found["micro_ap"] == 1
    assert found["actual_ndcr"] == ndcr


@pytest.mark.slow
def test_intervals_match_the_spread_between_samples(tmp_path):
    rng = np.random.default_rng(0)
    records = []
    for _ in range(30):
        copies = rng.random(1500) < 0.4
        truth = "query,reference\n" + "".join(f"q{n},{'r' if copy else ''}\n" for n, copy in enumerate(copies))
        matches = "query,reference,score\n" + "".join(f"q{n},r,{rng.normal(c)}\n" for n, c in enumerate(copies))
        records.append(scored(tmp_path, truth, matches))

    widths = [np.ptp(record["intervals"]["micro_ap"]) for record in records]
    assert np.mean(widths) == pytest.approx(3.92 * np.std([record["micro_ap"] for record in records]), rel=0.3)


def test_slices_hold_their_own_queries_and_the_distractors_that_say_nothing(tmp_path):
    truth = "query,reference,difficulty,edits\nq1,a,easy,speed=1 noise=3\nq2,b,Hard,noise=0\nq3,c,hard,echo\nq4,,,\n"

    found = scored(tmp_path, truth)

    assert {name: part["micro_ap"] for name, part in found["by_difficulty"].items()} == {"easy": 1, "hard": 0.25}
    assert {name: part["n_queries"] for name, part in found["by_edit"].items()} == {"echo": 2, "noise": 3, "speed": 2}


@pytest.mark.parametrize(
    "matches",
    [
        "\ufeff" + MATCHES.replace("\n", "\r\n"),
        "sep=;\n" + MATCHES.replace(",", ";").replace(".", ",") + ";;\n",
        "Run 3, final\n\n Score \tQuery\tReference\n90%\tq1\ta\n.8\tq4\ta\n7E-1\tq2\tb\n0.6\tq3\tz\n\tq4\t",
        MATCHES.replace("\nq", "\nC:\\set\\q").replace(",a,", ",/refs/a.mp3,"),
        "".join(json.dumps(row) + "\n" for row in csv.DictReader(MATCHES.splitlines())),
    ],
)
def test_a_file_as_people_save_it_scores_the_same(tmp_path, matches):
    assert scored(tmp_path, matches=matches) == scored(tmp_path)


@pytest.mark.parametrize(
    ("truth", "matches", "cause"),
    [
        (TRUTH, MATCHES + "q9,a,1", "line 6: q9 is no query"),
        (TRUTH, "query,reference,score\nq1,ref-a,1", "ref-a is no reference"),
        (TRUTH, MATCHES + "q1,b,nan", "line 6: score must be a number"),
        (TRUTH, MATCHES + "q1,b,", "line 6: the score is empty"),
        (TRUTH, MATCHES + "q1,b,0,5", "more cells than the header"),
        (TRUTH, MATCHES + "q2,x/c,1\nq2,y/c,1", "both be"),
        ("query,reference\nx/q1,a\ny/q1,b", MATCHES, "could be"),
        (TRUTH, MATCHES.encode("utf-16"), "save it as CSV UTF-8"),
        (TRUTH, "query,score\nq1,1", "no header row"),
        ("query,reference,is_copy\nq1,a,maybe", MATCHES, "is_copy is 1 or 0"),
        ("query,reference,is_copy\nq1,a,1\nq1,a,0", MATCHES, "the opposite"),
    ],
)
def test_what_cannot_be_scored_is_an_error_and_not_a_zero(tmp_path, truth, matches, cause):
    with pytest.raises(InputError, match=cause):
        scored(tmp_path, truth, matches)


def test_pairs_that_nobody_judged_or_that_are_related_can_be_left_out(tmp_path):
    truth = "query,reference,is_copy\nq1,a,1\nq2,b,1\nq4,amen1,0\n"
    matches = "query,reference,score\nq4,amen2,1\nq1,a,0.9\nq2,b,0.8\n"
    assert scored(tmp_path, truth, matches)["micro_ap"] < 1
    assert scored(tmp_path, truth, matches + "q9,a,1", judged_only=True)["micro_ap"] == 1

    (tmp_path / "related.json").write_text('["amen"]')
    assert scored(tmp_path, truth, matches)["micro_ap"] == 1


@pytest.mark.slow
def test_the_command_prints_each_format_and_draws(tmp_path):
    scored(tmp_path)
    files = (tmp_path / "truth.csv", tmp_path / "matches.csv")

    table = acd("score", *files, "--plot", tmp_path / "curve.svg").stdout

    assert "micro_ap" in table
    assert "0.556" in table
    assert "0.556" in (tmp_path / "curve.svg").read_text()
    assert json.loads(acd("score", *files, "--format", "json").stdout)["micro_ap"] == pytest.approx(5 / 9)
    (row,) = csv.DictReader(acd("score", *files, "--format", "csv").stdout.splitlines())
    assert float(row["micro_ap_low"]) <= float(row["micro_ap"]) <= float(row["micro_ap_high"])
    assert acd("score", files[1], files[0]).status == 1


def test_names_that_are_not_plain_text_survive_json(tmp_path):
    matches = json.dumps({"query": "caf\udce9", "reference": "\N{THUMBS UP SIGN}", "score": 1})

    assert scored(tmp_path, "query,reference\ncaf\\udce9,\N{THUMBS UP SIGN}", matches)["micro_ap"] == 1


def test_a_slice_leaves_out_a_querys_copies_of_another_sort(tmp_path):
    found = scored(tmp_path, "query,reference,difficulty\nq,a,exact\nq,b,hard", "query,reference,score\nq,a,1")

    assert {name: part["micro_ap"] for name, part in found["by_difficulty"].items()} == {"exact": 1, "hard": 0}
