"""Tests of the backend and of reading labels, neither of which needs Label Studio itself."""

import csv
import json
from functools import partial

import pytest
import soundfile
from fastapi.testclient import TestClient

from acd_core import Tally
from acd_core.cli.demo_music import sped_up
from acd_core.neural.model import shipped_model
from acd_label_studio import choosing, labels, tasks
from acd_label_studio.backend import make_app
from acd_label_studio.connecting import adopt_model
from acd_label_studio.workspace import Settings, Workspace, clip_url
from acd_learning.selection import Order
from tests.helpers.programs import acd
from tests.helpers.sounds import seconds, write


@pytest.fixture
def workspace(tmp_path, tunes):
    workspace = Workspace(tmp_path / "work")
    adopt_model(workspace, shipped_model())
    workspace.save_settings(Settings("http://127.0.0.1:1", 1, "work/audio", Order.UNCERTAINTY, "127.0.0.1", 1))
    write(workspace.audio / "my b.flac", seconds(tunes[0], 0, 12))
    write(workspace.audio / "a.flac", sped_up(seconds(tunes[0], 5, 10), 1.05))
    return workspace


def client(workspace, **options):
    return TestClient(make_app(workspace, **options), base_url="http://127.0.0.1")


def test_the_pairs_of_a_project_of_format_1_are_read_and_kept(workspace):
    spans = {"query_start": 0, "query_end": 4, "reference_start": 5, "reference_end": 9}
    measures = {"query_coverage": 1, "reference_coverage": 0.3, "tempo": 1, "semitones": 0, "whole_file": False}
    names = {"query": "/a.flac", "reference": "/b.flac"}
    match = names | spans | measures | {"score": 0.95, "kind": "edited-easy", "fidelity": 0.5, "evidence": [0.1]}
    (workspace.folder / "pairs.json").write_text(json.dumps([names | {"match": match, "is_cut": True}]))

    workspace.add([])

    (candidate,) = workspace.candidates().values()
    assert {name: getattr(candidate.match, name) for name in match} == match


def test_a_prediction_gives_the_verdict_and_both_spans(workspace):
    task = {"data": {"a": clip_url("work/audio", "a.flac"), "b": clip_url("work/audio", "my b.flac")}}

    (found,) = client(workspace).post("/predict", json={"tasks": [task]}).json()["results"]

    verdict, a, b = (entry["value"] for entry in found["result"])
    assert verdict["choices"] == ["easy"]
    assert found["score"] > 0.9
    assert (a["start"], a["end"]) == pytest.approx((0, 4.76), abs=0.2)
    assert (b["start"], b["end"]) == pytest.approx((5, 10), abs=0.2)


def test_only_files_below_the_audio_folder_are_read(workspace, music):
    (workspace.audio / "link.flac").symlink_to(music / "tune0.flac")
    write(workspace.folder / "beside.flac", soundfile.read(music / "tune0.flac")[0])
    (workspace.audio / "text.flac").write_text("not audio")
    urls = [clip_url("work/audio", name) for name in ("../beside.flac", "link.flac", "text.flac", "absent.flac", "\0")]
    urls += [str(music / "tune0.flac"), f"http://testserver{clip_url('work/audio', 'my b.flac')}", None, 3]
    tasks = [{"data": {"a": clip_url("work/audio", "a.flac"), "b": url}} for url in urls]

    results = client(workspace).post("/predict", json={"tasks": tasks}).json()["results"]

    assert [each["result"] for each in results] == [[]] * len(urls)


def test_a_request_past_the_limit_is_refused_unread(workspace):
    post = partial(client(workspace, password="s3cret").post, "/predict")

    assert post(headers={"Content-Length": str(1 << 30)}).status_code == 413
    assert post(content=iter([b"{}"])).status_code == 411


def test_without_a_password_the_backend_admits_only_programs_on_loopback(workspace):
    get = partial(client(workspace).get, "/health")

    assert get().status_code == 200
    assert get(headers={"Host": "x.test"}).status_code == 403
    assert get(headers={"Origin": "null"}).status_code == 403


def test_with_a_password_the_backend_admits_only_those_who_give_it(workspace):
    get = partial(client(workspace, password="s3cret").get, "/health")

    assert get().status_code == 401
    assert get(auth=("acd", "no")).status_code == 401
    assert get(auth=("acd", "s3cret")).status_code == 200


@pytest.mark.slow
def test_the_backend_does_not_leave_loopback_without_a_password(workspace):
    assert "needs ACD_LABEL_PASSWORD" in acd("label", "serve", "--work", workspace.folder, "--host", "0.0.0.0").stderr


def test_a_malformed_request_is_not_repeated_in_the_answer(workspace):
    assert "secret" not in client(workspace).post("/setup", json={"access_token": ["secret"]}).text


def annotation(person, verdict, start_s=2, *, skipped=False, at="1"):
    result = [{"from_name": "verdict", "value": {"choices": [verdict]}}, {"type": "relation"}]
    result += [{"from_name": name, "value": {"start": start_s, "end": 5}} for name in ("span_a", "span_b")]
    return {"completed_by": person, "result": result, "was_cancelled": skipped, "updated_at": at}


@pytest.mark.slow
def test_answers_become_one_label_in_the_files_own_times(workspace, library, tunes, tmp_path):
    queries = [write(tmp_path / f"{number}.wav", seconds(tunes[0], 20, 30)) for number in range(4)]
    found = [each for each in choosing.search(library, queries, Tally()) if each.match.score > 0.9]
    candidates = choosing.cut(found, workspace.audio, Tally())
    workspace.add(candidates)
    answers = [
        [annotation(1, "easy", 1), annotation(2, "hard", 2), annotation(3, "not_copy", 4)],
        [annotation(1, "easy"), annotation(2, "not_copy")],
        [annotation(1, "exact", skipped=True)],
        [annotation(1, "not_copy", at="2"), annotation(1, "exact"), annotation(2, "exact", skipped=True)],
    ]
    export = [{"data": {"acd_pair": c.key}, "annotations": a} for c, a in zip(candidates, answers, strict=True)]
    (tmp_path / "export.json").write_text(json.dumps(export))

    said = acd("label", "pull", "--work", workspace.folder, "--export", tmp_path / "export.json").stderr

    copy, other = csv.DictReader(workspace.labels.read_text().splitlines())
    assert "2 labelled, 1 only skipped, 1 left out as tied" in said
    assert copy["difficulty"] == "hard"
    assert copy["agreement"] == "0.333"
    assert other["is_copy"] == "0"
    assert other["query_start"] == ""
    assert float(copy["query_start"]) == pytest.approx(1.5, abs=0.1)
    assert float(copy["reference_start"]) == pytest.approx(19.5, abs=0.1)
    assert soundfile.info(workspace.audio / candidates[0].clip_names[1]).duration == pytest.approx(14, abs=0.1)


def test_agreement_is_krippendorffs_alpha():
    # Four of six answers are agreed with. By chance, 12 of the 30 ordered pairs would agree.
    share, alpha = labels.agreement([["a", "a"], ["b", "b"], ["a", "b"]])

    assert share == pytest.approx(2 / 3)
    assert alpha == pytest.approx((2 / 3 - 0.4) / 0.6)


def test_each_order_puts_its_own_kind_of_doubt_first():
    # The logits are for no copy, an easy copy and a hard copy.
    sure = [-5, 5, -5]
    unsure_of_copy = [0.2, -0.2, -9]
    unsure_of_kind = [-5, 4.3, 4.3]

    def ranked(order):
        return sorted([sure, unsure_of_copy, unsure_of_kind], key=lambda logits: order.score(logits, ""))

    assert ranked(Order.UNCERTAINTY) == [unsure_of_kind, unsure_of_copy, sure]
    assert ranked(Order.ENERGY)[0] == unsure_of_copy


@pytest.mark.slow
def test_a_long_match_is_played_in_part_but_labelled_whole_and_no_pull_loses_it(workspace, library, tunes, tmp_path):
    found = next(choosing.search(library, [write(tmp_path / "long.wav", seconds(tunes[0], 3, 38))], Tally()))
    cut = choosing.cut([found], workspace.audio, Tally())
    workspace.add(cut)
    accepted = annotation(1, "") | {"result": tasks.prediction(cut[0], workspace.tuning(), Order.RANDOM)["result"]}

    labels.read([{"data": {"acd_pair": found.key}, "annotations": [accepted]}], workspace).save(workspace)
    labels.read([], workspace).save(workspace)

    (row,) = csv.DictReader(next(workspace.folder.glob("labels-*.csv")).read_text().splitlines())
    assert float(row["query_end"]) == pytest.approx(35, abs=0.1)
    assert float(row["reference_end"]) == pytest.approx(38, abs=0.1)
    assert soundfile.info(workspace.audio / found.clip_names[0]).duration == pytest.approx(28, abs=0.1)
