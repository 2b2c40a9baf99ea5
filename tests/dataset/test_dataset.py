import csv
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

from acd_core import Tally
from acd_core.cli.demo_music import RATE_HZ, compose, sped_up
from acd_core.dataset.build import Recipe, build
from acd_core.scoring import score
from tests.helpers.programs import ROOT, acd, ffmpeg
from tests.helpers.sounds import seconds, write

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """Sixteen tunes, four of which are there again in another form, with a tune that repeats itself and a silence."""
    folder = tmp_path_factory.mktemp("sources").resolve()
    tunes = [compose(300 + number, 12.5) for number in range(16)]
    for number, tune in enumerate(tunes):
        write(folder / f"{number}.flac", np.concatenate([np.zeros(RATE_HZ), tune]))
    shutil.copy(folder / "0.flac", folder / "0-again.flac")
    ffmpeg(folder / "1.flac", folder / "1-again.mp3")
    write(folder / "2-again.wav", seconds(tunes[2], 2.2, 7))
    shutil.copy(folder / "2-again.wav", folder / "2-again.aiff")
    write(folder / "3-again.wav", sped_up(tunes[3], 1.06))
    write(folder / "loop.wav", np.tile(compose(1, 4.3), 3))
    write(folder / "silence.wav", np.zeros(RATE_HZ))
    return folder


@pytest.fixture(scope="module")
def dataset(tmp_path_factory, sources):
    folder = tmp_path_factory.mktemp("built") / "set"
    assert acd("dataset", "build", sources, "--out", folder, "--queries", 30).status == 0
    return folder


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_sets_have_the_papers_shape(dataset):
    for name in ("easy", "hard"):
        assert [sum(row["is_copy"] == flag for row in rows(dataset / f"{name}.csv")) for flag in "10"] == [6, 24]
    formats = {(info.frames, info.samplerate, info.channels) for info in map(soundfile.info, dataset.rglob("*.flac"))}
    assert formats == {(64_000, 16_000, 1)}
    # Only the files with a one-character stem are checked. Each of them begins with a second of silence.
    assert all(float(row["source_start"]) >= 1 for row in rows(dataset / "clips.csv") if row["source"][-6] == "/")


def test_no_recording_is_in_two_sets_or_twice_in_one(dataset):
    places = {(row["source"], row["clip"].split("/")[0]) for row in rows(dataset / "clips.csv")}
    for name in ("easy.csv", "hard.csv"):
        places |= {(row["source"], row["reference"].split("/")[0]) for row in rows(dataset / name)}

    recordings = [Path(source).stem.removesuffix("-again") for source, _ in places]
    assert len(recordings) == 17
    assert len(set(recordings)) == 17


def test_copies_and_repeats_are_left_out_and_listed(dataset):
    assert sorted(Path(row["source"]).name[0] for row in rows(dataset / "left-out.csv")) == list("01223")
    assert json.loads((dataset / "dataset.json").read_text())["repeats_left_out"] >= 2
    assert sum("loop" in row["source"] for row in rows(dataset / "clips.csv")) <= 1


def test_a_dataset_is_searched_and_scored(dataset, tmp_path):
    acd("index", dataset / "references", "--db", tmp_path / "db")
    found = acd("match", dataset / "queries/easy", "--db", tmp_path / "db", "--threshold", 0, "--format", "jsonl")
    (tmp_path / "easy.jsonl").write_text(found.stdout)

    report = json.loads(acd("score", dataset / "easy.csv", tmp_path / "easy.jsonl", "--format", "json").stdout)

    assert report["micro_ap"] > 0.9
    assert report["segment_ap"] > 0.8
    assert report["min_ndcr"] < 0.2
    assert report["n_queries"] == 30
    assert len(report["by_edit"]) > 2
    both = score(dataset, tmp_path / "easy.jsonl").record()
    assert both["unanswered_sets"] == ["hard"]
    assert both["micro_ap"] == pytest.approx(report["micro_ap"] / 2)


class Interrupter(Tally):
    """Presses Ctrl-C at the third step of one stage, and notes how many steps each stage had left to take."""

    def __init__(self, stage):
        super().__init__()
        self.stage = stage
        self.totals = {}

    def track(self, steps, stage, total):
        self.totals[stage] = total
        for number, step in enumerate(steps):
            if (stage, number) == (self.stage, 2):
                raise KeyboardInterrupt
            yield step


def test_an_interrupted_build_in_one_process_resumes_to_the_same_bytes(dataset, sources, tmp_path):
    for stage in ("Cutting", "Indexing sources", "Searching clips", "Editing"):
        with pytest.raises(KeyboardInterrupt):
            build([sources], tmp_path / "set", Recipe(n_queries=30), jobs=1, tally=Interrupter(stage))
        with (tmp_path / "set/acd-unfinished/Cutting.jsonl").open("a") as journal:
            journal.write("[[0.5, ")
    assert "unfinished" in acd("score", tmp_path / "set", __file__).stderr

    last = Interrupter(None)
    build([sources], tmp_path / "set", Recipe(n_queries=30), jobs=1, tally=last)

    assert last.totals["Cutting"] == 0
    assert last.totals["Searching clips"] == 0
    assert last.totals["Editing"] == 58
    assert contents(tmp_path / "set") == contents(dataset)


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [("--seed 1", 2, "other files or options"), ("--queries 30", 0, "holds"), ("--transform x", 2, "no transform")],
)
def test_a_finished_dataset_is_never_overwritten(dataset, sources, options, status, cause):
    before = contents(dataset)

    result = acd("dataset", "build", sources, "--out", dataset, *options.split())

    assert result.status == status
    assert cause in result.stderr
    assert contents(dataset) == before


def test_an_unfinished_build_begins_again_if_a_source_has_changed(sources, tmp_path):
    copies = [Path(shutil.copy(path, tmp_path)) for path in sorted(sources.glob("[4-8].flac"))]
    with pytest.raises(KeyboardInterrupt):
        build(copies, tmp_path / "set", Recipe(n_queries=5), jobs=1, tally=Interrupter("Editing"))
    shutil.copy(copies[0], copies[1])

    assert build(copies, tmp_path / "set", Recipe(n_queries=5), jobs=1)["sources_left_out"] == 1


def test_another_folder_is_never_built_in(sources):
    assert "not empty" in acd("dataset", "build", sources, "--out", sources.parent).stderr


def test_the_trecvid_preset_gives_each_query_seven_ways(sources, music, tmp_path):
    recipe = Recipe(length_s=6, rate_hz=8000, n_queries=5, preset="trecvid", clips_per_source=1, seed=1)

    build(sorted(sources.glob("?.flac")), tmp_path / "set", recipe, speech=[music / "tune0.flac"], jobs=1)

    copies = [row for row in rows(tmp_path / "set/trecvid.csv") if row["is_copy"] == "1"]
    assert [row["edits"] for row in copies] == ["t1", "t2", "t3", "t4", "t5", "t6", "t7"]
    assert len({row["reference"] for row in copies}) == 1
    assert soundfile.info(tmp_path / "set" / copies[0]["query"]).frames == 48_000


def test_own_pairs_join_the_set_and_their_recordings_leave_the_rest(sources, tmp_path):
    ffmpeg(sources / "5.flac", tmp_path / "my edit.mp3", "-af", "atempo=1.1")
    (tmp_path / "pairs.csv").write_text(f"Query;Reference;Edits\nmy edit.mp3;{sources / '5.flac'};=tempo\n")
    (tmp_path / "broken.mp3").write_text("not audio")
    options = ("--out", tmp_path / "set", "--queries", 5, "--pairs", tmp_path / "pairs.csv", "--transform", "noise")

    result = acd(
        "dataset", "build", *sources.glob("?.flac"), tmp_path / "my edit.mp3", tmp_path / "broken.mp3", *options
    )

    (row,) = rows(tmp_path / "set/pairs.csv")
    assert result.status == 1
    assert "broken.mp3" in result.stderr
    assert row["edits"] == "'=tempo"
    assert row["difficulty"] == "own"
    assert soundfile.info(tmp_path / "set" / row["reference"]).duration == pytest.approx(13.5, abs=0.01)
    for name in ("clips.csv", "easy.csv"):
        assert "5.flac" not in (tmp_path / "set" / name).read_text().replace("005.", "")
    assert {row["edits"].split("=")[0] for row in rows(tmp_path / "set/hard.csv")} == {"noise"}


def test_a_plugins_transform_is_drawn(sources, tmp_path):
    (tmp_path / "flip-1.dist-info").mkdir()
    (tmp_path / "flip-1.dist-info/METADATA").write_text("Name: flip\nVersion: 1\n")
    (tmp_path / "flip-1.dist-info/entry_points.txt").write_text("[acd]\nflip = flip\n")
    page = (ROOT / "docs/reference/datasets.md").read_text()
    (tmp_path / "flip.py").write_text(page.split("```python")[1].split("```")[0])
    options = ("--out", tmp_path / "set", "--queries", 5, "--transform", "clip")

    acd("dataset", "build", *sources.glob("[4-8].flac"), *options, env=os.environ | {"PYTHONPATH": str(tmp_path)})

    assert all(12 <= float(row["edits"].removeprefix("clip=")) <= 30 for row in rows(tmp_path / "set/hard.csv"))
