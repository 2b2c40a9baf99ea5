"""Each document that the plugin writes is given to the real ffmpeg, and the result is checked."""

import csv
import json
import os
import re
import signal
import socket
import subprocess
import sys
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import numpy as np
import pytest
import soundfile

from acd_core import Kind, Match
from acd_core.cli.demo_music import RATE_HZ
from acd_ffmpeg import filters, markers
from tests.helpers.programs import ROOT, acd, ffmpeg, script_option
from tests.helpers.sounds import seconds, write

PAGE = (ROOT / "docs/reference/ffmpeg.md").read_text()
RECIPES = re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)
LENGTH_S = 260
CASES = {
    "none": [],
    "overlapping": [(2, 4), (3, 6), (3.5, 4.5), (10, LENGTH_S)],
    "many": [(n / 2 + 1, n / 2 + 1.25) for n in range(500)],
}
# File names that need escaping, and the titles that ffmpeg should read back for them.
NAMES = ["a=b;c#d\\e", 'it\'s "q" [x], 100%', "<b>R&B --> é 音", "two\nlines\n\n", "stray\udcff", "last\\"]
TITLES = ["a=b;c#d\\e", 'it\'s "q" [x], 100%', "<b>R&B --> é 音", "two\\x0alines\\x0a\\x0a", "stray\\xff", "last\\"]


def matches(spans, names=("song",)):
    """Return a match for each (start, end) of the query. The references take the names in turn."""
    return [
        Match(
            query="-",
            reference=f"/{name}.mp3",
            score=1,
            kind=Kind.NEAR_EXACT,
            query_start=start_s,
            query_end=end_s,
            reference_start=0,
            reference_end=1,
            query_coverage=1,
            reference_coverage=1,
            tempo=1,
            semitones=0,
            whole_file=False,
        )
        for (start_s, end_s), name in zip(spans, cycle(names))
    ]


def script(folder, document, found):
    (path := folder / f"{document.__name__}.txt").write_bytes(document(found, LENGTH_S).encode())
    return path


def probe(path, *options):
    return json.loads(subprocess.check_output(["ffprobe", "-v", "error", "-of", "json", *options, path]))


def inside(times_s, spans, margin_s=0.0):
    """Flag each time that lies in one of the spans, after widening them by `margin_s` at each end."""
    flags = np.zeros(len(times_s), bool)
    for start_s, end_s in spans:
        flags |= (times_s >= start_s - margin_s) & (times_s < end_s + margin_s)
    return flags


@pytest.fixture(scope="module")
def clock(tmp_path_factory):
    """A file whose samples tell their own time: each is (1 + seconds) / 512, so that only a muted one is 0."""
    path = tmp_path_factory.mktemp("clock") / "clock.wav"
    soundfile.write(path, (1 + np.arange(LENGTH_S * 8000) / 8000) / 512, 8000, "FLOAT")
    return path


def filtered(source, script):
    """Filter the clock, and return the original time of each sample that is left, or -1 if it is muted."""
    target = ffmpeg(source, script.with_suffix(".wav"), script_option(), script, "-c:a", "pcm_f32le")
    return soundfile.read(target)[0] * 512 - 1


@pytest.mark.slow
@pytest.mark.parametrize("spans", CASES.values(), ids=CASES)
@pytest.mark.parametrize("document", [filters.mute, filters.cut])
def test_filters_take_out_the_matches_and_nothing_else(clock, tmp_path, document, spans):
    left_s = filtered(clock, script(tmp_path, document, matches(spans, NAMES)))

    every_s = np.arange(LENGTH_S * 8000) / 8000
    assert not inside(left_s[left_s >= 0], spans, -0.02).any()
    assert np.count_nonzero(~inside(left_s[left_s >= 0], spans, 0.02)) == pytest.approx(
        np.count_nonzero(~inside(every_s, spans, 0.02)), abs=len(spans) * 2
    )
    assert (len(left_s) == len(every_s)) == (document is filters.mute or not spans)


@pytest.mark.parametrize("spans", CASES.values(), ids=CASES)
@pytest.mark.parametrize("document", [filters.cut_video, filters.keep_video])
def test_the_video_stays_with_the_audio(tmp_path, document, spans):
    spans = spans or [(7, 8)] * (document is filters.keep_video)
    source = f"-f lavfi -i color=s=16x16:r=25:d={LENGTH_S}".split()
    options = [script_option("v"), script(tmp_path, document, matches(spans)), "-fps_mode", "passthrough"]
    subprocess.run(["ffmpeg", "-v", "error", *source, *options, "-c:v", "ffv1", tmp_path / "cut.mkv"], check=True)

    is_matched = inside(np.arange(LENGTH_S * 1000) / 1000, spans)
    kept_s = np.count_nonzero(is_matched if document is filters.keep_video else ~is_matched) / 1000
    assert float(probe(tmp_path / "cut.mkv", "-show_format")["format"]["duration"]) == pytest.approx(kept_s, abs=0.1)


@pytest.mark.parametrize(
    ("document", "kept_s"),
    [
        (filters.mute, [(0, 10), (14, 20), (30, 260)]),
        (filters.cut, [(0, 10), (14, 20), (30, 260)]),
        (filters.keep, [(10, 14), (20, 30)]),
    ],
)
def test_a_gap_is_no_part_of_its_match(clock, tmp_path, document, kept_s):
    (found,) = matches([(10, 30)])

    left_s = filtered(clock, script(tmp_path, document, [replace(found, gaps=((14, 20),))]))

    assert inside(left_s[left_s >= 0], kept_s, 0.02).all()
    assert np.count_nonzero(left_s >= 0) / 8000 == pytest.approx(np.diff(kept_s).sum(), abs=0.05)


@pytest.mark.parametrize("suffix", ["mka", "m4a"])
@pytest.mark.parametrize("spans", CASES.values(), ids=CASES)
def test_chapters_keep_their_times_and_names(clock, tmp_path, spans, suffix):
    options = ["-i", script(tmp_path, markers.chapters, matches(spans, NAMES)), "-map_chapters", "1", "-c:a", "alac"]

    chapters = probe(ffmpeg(clock, tmp_path / f"out.{suffix}", *options), "-show_chapters")["chapters"]

    named = [(float(c["start_time"]), float(c["end_time"]), c["tags"]["title"].strip().split(" + ")) for c in chapters]
    assert bool(named) == bool(spans)
    for time_s in np.arange(0.125, LENGTH_S, 0.25) if spans else ():
        playing = [TITLES[n % len(TITLES)] for n, (a, b) in enumerate(spans) if a <= time_s < b]
        assert [titles for a, b, titles in named if a <= time_s < b] == [playing or [markers.NO_MATCH]]


@pytest.mark.slow
@pytest.mark.parametrize("spans", CASES.values(), ids=CASES)
def test_cues_keep_their_times_and_names(clock, tmp_path, spans):
    cues = script(tmp_path, markers.webvtt, matches(spans, NAMES))
    muxed = ffmpeg(clock, tmp_path / "out.mkv", "-i", cues, "-map", "0", "-map", "1", "-c", "copy")

    packets = probe(muxed, "-show_packets", "-select_streams", "s")["packets"]

    assert [(float(p["pts_time"]), float(p["pts_time"]) + float(p["duration_time"])) for p in packets] == spans
    if spans:
        text = ffmpeg(muxed, tmp_path / "out.srt").read_text()
        assert all(title in text for title in TITLES[1:3])


@pytest.fixture(scope="module")
def show(tmp_path_factory, tunes):
    folder = tmp_path_factory.mktemp("recipes")
    audio = np.concatenate([seconds(tunes[3], 0, 5), seconds(tunes[1], 12, 22), seconds(tunes[3], 5, 10)])
    options = "-f lavfi -i color=s=32x32:d=20 -c:a flac"
    return ffmpeg(write(folder / "audio.wav", audio), folder / "show.mkv", *options.split())


def with_library(library):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return os.environ | {"PATH": path, "ACD_DB": str(library.directory)}


@pytest.mark.slow
def test_the_recipes_in_the_docs_run(library, show):
    options = {"cwd": show.parent, "env": with_library(library), "text": True}

    shown = [subprocess.check_output(["bash", "-o", "pipefail", "-c", recipe], **options) for recipe in RECIPES]

    def made(name):
        return show.with_name(name)

    assert all("0:05-0:15 of the stream is 0:12-0:22 of" in text for text in shown[:2])
    assert len(made("events.jsonl").read_text().splitlines()) == 2
    assert len(made("events.csv").read_text().splitlines()) == 3
    assert made("totals.csv").read_text().splitlines()[1].split(",")[-2] == "1"
    assert 'TITLE "tune1"' in made("show.cue").read_text()
    assert soundfile.info(made("recording.flac")).duration == 20
    titles = [each["tags"]["title"] for each in probe(made("chapters.mkv"), "-show_chapters")["chapters"]]
    assert titles == [markers.NO_MATCH, "tune1", markers.NO_MATCH]
    assert len(probe(made("subtitled.mkv"), "-show_packets", "-select_streams", "s")["packets"]) == 1
    assert float(probe(made("cut.mkv"), "-show_format")["format"]["duration"]) == pytest.approx(10, abs=0.4)
    muted = soundfile.read(ffmpeg(made("muted.mkv"), made("muted.wav")))[0]
    assert seconds(muted, 5.3, 14.7).std() < 1e-4
    assert muted[: 4 * RATE_HZ].std() > 0.01
    assert library.match([made("muted.mkv"), made("cut.mkv")]) == []


@pytest.mark.slow
def test_the_script_for_running_unattended_goes_on_after_the_feed_breaks_off(library, show, tmp_path):
    (recipe,) = re.findall(r"```bash\n(.*?)```", PAGE, re.DOTALL)
    log, feed = tmp_path / "station.csv", ffmpeg(show, tmp_path / "feed.mp3").read_bytes()
    with socket.create_server(("127.0.0.1", 0)) as station:
        station.settimeout(60)
        environment = with_library(library) | {"URL": f"tcp://127.0.0.1:{station.getsockname()[1]}"}
        script = ["bash", "-c", recipe.replace("sleep 5", "sleep 0")]
        with subprocess.Popen(script, cwd=tmp_path, env=environment, process_group=0) as process:
            try:
                # The third connection shows that the second run has ended.
                for data in (feed, feed, b""):
                    with station.accept()[0] as connection:
                        connection.sendall(data)
            finally:
                os.killpg(process.pid, signal.SIGKILL)

    assert [row["occurrence"] for row in csv.DictReader(log.read_text().splitlines())] == ["1", "1", "2", "2"]


@pytest.mark.slow
@pytest.mark.parametrize("format_", ["chapters", "vtt", "mute", "cut", "cut-video", "keep"])
def test_stream_and_match_write_the_same(library, show, format_):
    options = ("--db", library.directory, "--format", format_)
    with show.open() as source:
        streamed = acd("stream", *options, stdin=source)

    assert streamed.status == 0
    assert streamed.stdout == acd("match", show, *options).stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        "-af asetpts=PTS+3/TB",
        "-af asetpts='PTS+gte(T,2)*3/TB'",
        "-filter_complex [0:a]adelay=3000[a];anoisesrc=d=9[n] -map 0:v -map [n] -map [a] -disposition:a:1 default",
    ],
    ids=["late", "dropout", "second track"],
)
def test_times_are_those_of_the_pictures_and_the_track_that_plays(library, show, tmp_path, options):
    video = ffmpeg(show, tmp_path / "video.mkv", *options.split(), "-c:a", "flac")

    with video.open("rb") as stream:
        _, end = library.watch(stream)
    (found,) = library.match(video)

    assert found.query_start == pytest.approx(8, abs=0.3)
    assert (end.query_start, end.query_end) == pytest.approx((8, 18), abs=0.3)
    for document in (filters.mute, filters.cut):
        result = ffmpeg(video, tmp_path / "out.wav", script_option(), script(tmp_path, document, [end]))
        assert library.match(result) == []


@pytest.mark.slow
def test_no_script_is_written_for_what_was_not_read(library, show, music):
    options = ("--db", library.directory, "--format", "mute")

    results = [acd("match", *paths, *options) for paths in ([__file__], ["absent.mp4"], [show, show], [music])]

    assert [result.status for result in results] == [1, 1, 2, 2]
    assert [result.stdout for result in results] == ["", "", "", ""]
