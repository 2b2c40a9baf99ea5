import json

import pytest

from benchmarks.yardstick.scoring import figures, score


def answer(query, reference, *, is_copy=True, edits="codec=mp3", tempo=1.0, semitones=0.0):
    """Return a row of right answers as it is read from CSV. The query's 0 to 4 s start at 10 s in the reference."""
    row = {
        "query": query,
        "is_copy": int(is_copy),
        "reference": reference,
        "kind": "music",
        "query_start": 0,
        "query_end": 4,
        "reference_start": 10,
        "reference_end": 10 + 4 * tempo,
        "tempo": tempo,
        "semitones": semitones,
        "edits": edits,
    }
    return {column: str(value) for column, value in row.items()}


def match(query, reference, score, **fields):
    return {"query": f"/queries/{query}.wav", "reference": f"/references/{reference}.ogg", "score": score, **fields}


def spans(query_start, query_end, reference_start, reference_end):
    return {
        "query_start": query_start,
        "query_end": query_end,
        "reference_start": reference_start,
        "reference_end": reference_end,
    }


TRUTH = [
    answer("q0", "a", edits="codec=mp3 partial"),
    answer("q1", "b"),
    answer("q2", "outsider", is_copy=False),
]


@pytest.mark.parametrize(
    ("matches", "micro_ap"),
    [
        pytest.param([("q0", "a", 0.9), ("q1", "b", 0.8), ("q2", "a", 0.1)], 1.0, id="false pair last"),
        pytest.param([("q0", "a", 0.9), ("q2", "a", 0.8), ("q1", "b", 0.7)], (1 + 2 / 3) / 2, id="false pair between"),
        pytest.param([("q0", "a", 0.5), ("q1", "b", 0.5), ("q2", "a", 0.5)], 2 / 3, id="ties count together"),
        pytest.param([("q0", "a", 0.9)], 0.5, id="a missed copy counts"),
        pytest.param([("q0", "b", 0.9), ("q1", "b", 0.8)], 0.25, id="the wrong reference is false"),
        pytest.param([("q0", "a", 0.1), ("q2", "a", 0.5), ("q0", "a", 0.9)], 0.5, id="a pair counts once, at its best"),
        pytest.param([], 0.0, id="nothing reported"),
    ],
)
def test_micro_ap(matches, micro_ap):
    assert figures([match(*each) for each in matches], TRUTH, [])["micro_ap"] == pytest.approx(micro_ap, abs=1e-4)


def test_recall_at_high_precision_stops_at_the_first_false_pair():
    result = figures([match("q0", "a", 0.9), match("q2", "a", 0.8), match("q1", "b", 0.7)], TRUTH, [])

    assert result["recall_at_p99"] == 0.5
    assert result["recall_at_p99_by"] == {"codec": "1/2", "music": "1/2", "partial": "1/1"}
    assert result["reported_recall_by"] == {"codec": "2/2", "music": "2/2", "partial": "1/1"}


def test_a_match_between_related_recordings_is_neither_right_nor_wrong():
    truth = [answer("q0", "loop_amen"), answer("q1", "loop_amen_full", is_copy=False)]
    matches = [match("q1", "loop_amen", 0.9), match("q0", "loop_amen", 0.8)]

    assert figures(matches, truth, [])["micro_ap"] == 0.5
    assert figures(matches, truth, ["loop_amen"])["micro_ap"] == 1.0


def test_calibration_error_compares_each_querys_best_score_with_the_outcome():
    matches = [match("q0", "a", 1.0), match("q0", "b", 0.4), match("q1", "b", 0.25), match("q2", "a", 0.25)]

    # The top bin is exactly right. The two scores of 0.25 promise half a copy, and there is one.
    assert figures(matches, TRUTH, [])["calibration_error"] == pytest.approx(0.5 / 3, abs=1e-4)


def test_scores_that_are_not_probabilities_have_no_calibration_error():
    assert "calibration_error" not in figures([match("q0", "a", 17)], TRUTH, [])


@pytest.mark.parametrize(("reference_start_s", "share_placed"), [(14.0, 1), (14.2, 1), (14.3, 0), (12.0, 0)])
def test_placing_allows_for_the_tempo(reference_start_s, share_placed):
    # At twice the tempo, 2 s into the query is 14 s into the reference.
    second_half = match("q0", "a", 1, **spans(2, 4, reference_start_s, reference_start_s + 4))

    result = figures([second_half], [answer("q0", "a", tempo=2)], [])

    assert result["placed_within_250ms"] == share_placed
    assert result["span_median_overlap"] == 0.5


def test_errors_in_tempo_and_pitch_count_only_copies_that_changed_them():
    truth = [answer("q0", "a", tempo=1.2), answer("q1", "b")]
    matches = [match("q0", "a", 1, tempo=1.25, semitones=0), match("q1", "b", 1, tempo=1, semitones=0)]

    result = figures(matches, truth, [])

    assert result["tempo_median_error"] == 0.05
    assert "semitones_median_error" not in result


def test_matches_of_another_suite_are_refused():
    with pytest.raises(SystemExit, match=r"q9\.wav, which is not one of this suite's queries"):
        figures([match("q9", "a", 1)], TRUTH, [])


def test_a_threshold_leaves_out_lower_scores(tmp_path):
    truth, matches = tmp_path / "easy.csv", tmp_path / "easy.jsonl"
    truth.write_text("\n".join([",".join(TRUTH[0]), *(",".join(row.values()) for row in TRUTH)]))
    matches.write_text("\n".join(map(json.dumps, [match("q0", "a", 0.5), match("q2", "a", 0.4)])))
    (tmp_path / "related.json").write_text("[]")

    assert score(truth, matches)["reported_precision"] == 0.5
    assert score(truth, matches, threshold=0.5)["reported_precision"] == 1.0
