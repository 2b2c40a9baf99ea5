"""The classical engines through the commands and the API, which treat them just like the built-in engine."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import acd_core
from acd_core import Clip, Kind, Library, UsageError
from acd_core.cli.demo_music import RATE_HZ
from tests.helpers.programs import acd, ffmpeg
from tests.helpers.sounds import seconds, write

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=["mask", "mask18", "philips", "phones"])
def engine(request):
    return request.param


@pytest.fixture(scope="module")
def filled(engine, music, tmp_path_factory):
    with Library(tmp_path_factory.mktemp(engine), engine=engine, jobs=1) as library:
        library.add(music)
        yield library


@pytest.fixture
def changeable(filled, tmp_path):
    with Library(shutil.copytree(filled.directory, tmp_path / "db"), jobs=1) as library:
        yield library


def places(library, audio):
    """Return each match's reference, its start and end in the query, and its start in the reference, in seconds."""
    return [
        (Path(each.reference).stem, *map(round, (each.query_start, each.query_end, each.reference_start)))
        for each in library.match(audio, sample_rate_hz=RATE_HZ)
    ]


@pytest.mark.slow
def test_a_coded_excerpt_is_placed_and_scored(filled, tunes, tmp_path):
    ffmpeg(write(tmp_path / "excerpt.wav", seconds(tunes[1], 7.313, 13)), tmp_path / "copy.mp3", "-b:a", "32k")
    write(tmp_path / "stranger.wav", seconds(tunes[3], 0, 30))
    (tmp_path / "truth.csv").write_text("query,reference\ncopy,tune1\nstranger,\n")

    done = acd("match", tmp_path / "copy.mp3", tmp_path / "stranger.wav", "--db", filled.directory, "--format", "jsonl")
    (tmp_path / "found.jsonl").write_text(done.stdout)
    scored = acd("score", tmp_path / "truth.csv", tmp_path / "found.jsonl", "--format", "jsonl")

    (record,) = done.records
    assert Path(record["reference"]).name == "tune1.flac"
    assert record["tempo"] == 1
    assert record["reference_start"] - record["query_start"] == pytest.approx(7.313, abs=0.03)
    assert record["query_coverage"] > 0.9
    assert scored.records[0]["micro_ap"] == 1


def test_a_stretched_copy_is_one_record_with_its_tempo(filled, music, tmp_path):
    (found,) = filled.match(ffmpeg(music / "tune0.flac", tmp_path / "fast.wav", "-af", "atempo=1.06"))

    assert found.kind.is_edited
    assert found.whole_file
    assert found.tempo == pytest.approx(1.06, abs=0.003)


def test_each_part_of_a_medley_and_a_cut_is_a_record(filled, tunes):
    parts = [(3, 0, 6), (0, 20, 32), (2, 3, 15), (2, 25, 38), (3, 10, 14)]

    found = places(filled, np.concatenate([seconds(tunes[n], start_s, end_s) for n, start_s, end_s in parts]))

    assert sorted(found) == [("tune0", 6, 18, 20), ("tune2", 18, 30, 3), ("tune2", 30, 43, 25)]


@pytest.mark.parametrize("start_s", [2, 17.3, 31])
def test_a_brief_excerpt_ends_where_it_ends(filled, tunes, start_s):
    audio = np.concatenate(
        [seconds(tunes[3], 0, 8), seconds(tunes[0], start_s, start_s + 4), seconds(tunes[3], 20, 28)]
    )

    assert places(filled, audio) == [("tune0", 8, 12, round(start_s))]


@pytest.mark.slow
def test_a_copy_of_a_loop_is_whole(changeable, tunes, tmp_path):
    changeable.add(loop := write(tmp_path / "loop.wav", np.tile(seconds(tunes[3], 3, 4.5), 20)))

    (found,) = changeable.match(ffmpeg(loop, tmp_path / "loop.mp3", "-b:a", "128k"))

    assert found.whole_file
    assert found.reference_start == 0


def test_a_replaced_stretch_is_not_covered(filled, tunes):
    audio = np.concatenate([seconds(tunes[0], 0, 17), seconds(tunes[3], 0, 3), seconds(tunes[0], 20, 40)])

    (found,) = filled.match(audio, sample_rate_hz=RATE_HZ)

    assert not found.whole_file
    assert found.kind.is_edited
    assert found.query_coverage == pytest.approx(37 / 40, abs=0.03)


@pytest.mark.slow
def test_a_stream_announces_a_copy_before_it_ends(filled, tunes, tmp_path):
    show = write(tmp_path / "show.wav", np.concatenate([seconds(tunes[3], 0, 8), tunes[2], seconds(tunes[3], 8, 30)]))

    with show.open("rb") as stdin:
        start, end = acd("stream", "--db", filled.directory, "--format", "jsonl", stdin=stdin).records

    assert start["event"] == "start"
    assert end["event"] == "end"
    assert Path(end["reference"]).name == "tune2.flac"
    assert start["stream_time"] < 17
    assert end["stream_time"] < 65
    assert (end["query_start"], end["query_end"]) == pytest.approx((8, 48), abs=0.5)


@pytest.mark.slow
def test_dupes_tells_a_reencode_from_an_edit(changeable, music, tmp_path):
    ffmpeg(music / "tune0.flac", tmp_path / "coded.mp3", "-b:a", "128k")
    ffmpeg(music / "tune1.flac", tmp_path / "bassy.flac", "-af", "bass=g=6:f=300,volume=0.5")

    records = acd("dupes", music, *tmp_path.glob("*.*"), "--db", changeable.directory, "--format", "jsonl").records

    pairs = {frozenset(Path(each[side]).stem for side in ("query", "reference")): each["kind"] for each in records}
    assert pairs == {frozenset(["coded", "tune0"]): Kind.NEAR_EXACT, frozenset(["bassy", "tune1"]): Kind.EDITED_EASY}
    assert sorted(each["group"] for each in records) == [1, 2]


def test_additions_and_removals_show_at_once(changeable, music, tunes, tmp_path):
    model = changeable.model()
    assert places(changeable, seconds(tunes[3], 5, 13)) == []

    changeable.add([write(tmp_path / "late.wav", tunes[3]), Clip(np.zeros(RATE_HZ), RATE_HZ), Clip(np.ones(9), 8000)])
    changeable.remove(music / "tune0.flac")

    assert places(changeable, seconds(tunes[3], 5, 13)) == [("late", 0, 8, 5)]
    assert places(changeable, seconds(tunes[0], 5, 13)) == []
    assert changeable.model() == model


@pytest.mark.slow
def test_every_one_of_many_copies_is_found(changeable, tunes):
    changeable.add([Clip(seconds(tunes[0], n / 17, 12) / 2, RATE_HZ, f"copy{n}") for n in range(39)])

    assert len(places(changeable, seconds(tunes[0], 3, 10))) == 40


def test_steady_sounds_and_scraps_match_nothing(changeable):
    rng = np.random.default_rng(0)
    times_s = np.arange(20 * RATE_HZ) / RATE_HZ

    def steady():
        hum = sum(np.sin(2 * np.pi * 120 * n * times_s + rng.uniform(0, 6)) / n for n in range(1, 12)) / 5
        return [hum + rng.normal(0, 1e-3, len(hum)), rng.normal(0, 0.1, len(hum))]

    changeable.add([Clip(audio, RATE_HZ) for audio in steady()])

    hum, noise = steady()
    assert places(changeable, hum) == []
    assert places(changeable, noise) == []
    assert places(changeable, np.zeros(RATE_HZ)) == []
    assert places(changeable, rng.random(30)) == []


def test_a_model_for_another_engine_is_refused(engine, other_model, tmp_path):
    with pytest.raises(UsageError, match="model"):
        Library(tmp_path / "db", engine=engine, model=other_model)


def test_a_missing_extra_is_named(engine, tmp_path):
    program = "import sys; sys.modules['numba'] = None; from acd_core.cli import main; main()"
    command = [sys.executable, "-c", program, "index", tmp_path, "--engine", engine, "--db", tmp_path / "db"]

    done = subprocess.run(command, capture_output=True, text=True, check=False)

    assert done.returncode == 2
    assert "pip install 'audio-copy-detection[classical]'" in done.stderr


def test_clips_from_memory_cannot_be_searched_again_and_say_so(tunes):
    tally = acd_core.Tally()
    with Library.temporary(engine="mask") as library:
        library.duplicates([Clip(tune, RATE_HZ) for tune in tunes[:2]], tally=tally)

    (cause,) = tally.failures.values()
    assert "added from memory" in cause


def test_the_core_does_not_mention_the_classical_plugins():
    sources = Path(acd_core.__file__).parent.rglob("*.py")

    assert [path for path in sources if re.search(r"acd_(classical|mask|philips|phones)", path.read_text())] == []
