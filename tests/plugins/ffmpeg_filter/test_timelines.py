"""The commands `repeats`, `sync` and `log`, and a stream's log. Each script is given to the real ffmpeg."""

import csv
import io
import json
import re
from datetime import UTC, datetime

import numpy as np
import pytest
import soundfile
import soxr
from scipy.signal import correlate

from acd_core import Event, Kind, Piece, Play, TimeMap
from acd_core.cli.demo_music import RATE_HZ
from acd_core.cli.options import Format
from acd_core.cli.output import show_events
from acd_core.clocks import FixedClock
from acd_ffmpeg.laying import laying_filter
from acd_ffmpeg.play_logs import cue_sheet
from tests.helpers.programs import acd, ffmpeg, script_option
from tests.helpers.sounds import babble, hiss, seconds, write
from tests.plugins.ffmpeg_filter.test_ffmpeg import probe
from tests.plugins.ffmpeg_filter.test_stream import piped, started, streamed

pytestmark = pytest.mark.slow


def applied(source, script):
    return soundfile.read(ffmpeg(source, script.with_suffix(".wav"), script_option(), script))[0]


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_the_scripts_of_repeats_act_on_each_file(tmp_path, inside):
    intro, advert = babble(100, 8), babble(101, 10)
    one = write(tmp_path / "in/2026/1.flac", np.concatenate([intro, babble(0, 15), advert, advert, babble(1, 15)]))
    write(tmp_path / "in/2027/1.flac", np.concatenate([babble(2, 15), intro, babble(3, 15)]))
    out = tmp_path / "out/2026"

    result = inside(
        "repeats", tmp_path / "in", "--format", "csv", "--scripts", out.parent, "--clips", tmp_path / "clips"
    )

    assert list(rows(result.stdout)[0]) == ["segment", "file", "start", "end"]
    assert [row["segment"] for row in rows(result.stdout)] == ["1", "1", "2", "2"]
    assert len(applied(one, out / "1.flac.cut.txt")) / RATE_HZ == pytest.approx(30, abs=0.4)
    assert not (out / "1.flac.keep.txt").exists()
    assert not seconds(applied(one, out / "1.flac.mute.txt"), 23.2, 42.8).any()
    marked = ffmpeg(
        one,
        tmp_path / "a.mka",
        "-i",
        out / "1.flac.chapters.txt",
        "-i",
        out / "1.flac.vtt",
        *["-map", "0", "-map", "2", "-map_chapters", "1", "-c", "copy"],
    )
    titles = [each["tags"]["title"] for each in probe(marked, "-show_chapters")["chapters"]]
    assert titles == ["Segment 1", "(no match)", "Segment 2", "Segment 2", "(no match)"]
    assert len(probe(marked, "-show_packets", "-select_streams", "s")["packets"]) == 3
    assert (tmp_path / "out/2027/1.flac.cut.txt").exists()
    assert sorted(path.name for path in (tmp_path / "clips").iterdir()) == ["segment-001.flac", "segment-002.flac"]
    assert acd("repeats", one, "--clips", tmp_path / "clips").status == 2


def test_keep_leaves_what_two_downloads_share(tmp_path, inside):
    talk = [babble(number, 15) for number in range(3)]
    a = write(tmp_path / "a.flac", np.concatenate([talk[0], babble(10, 9), talk[1], babble(11, 6), talk[2]]))
    b = write(tmp_path / "b.flac", np.concatenate([talk[0], babble(12, 12), talk[1], babble(13, 6), talk[2]]))

    inside("repeats", a, b, write(tmp_path / "c.flac", babble(14, 20)), "--scripts", tmp_path, "--min-count", 3)

    for path in (a, b):
        assert len(applied(path, tmp_path / f"{path.name}.keep.txt")) / RATE_HZ == pytest.approx(45, abs=0.7)


def lags_ms(laid, wanted, starts_s):
    stretches = [[seconds(audio, start_s, start_s + 1) for audio in (laid, wanted)] for start_s in starts_s]
    return [(correlate(*pair, "same").argmax() - RATE_HZ // 2) * 1000 / RATE_HZ for pair in stretches]


@pytest.mark.parametrize("tempo", [1 + 50e-6, 25 / 23.976])
def test_the_filter_of_sync_lays_a_onto_b(tmp_path, inside, tempo):
    b = babble(0, 80) + 0.1 * hiss(0, 80)
    cut = np.concatenate([seconds(b, 3.21, 30), seconds(b, 30.08, 55), babble(1, 0.5), seconds(b, 55, 75)])
    a_path = write(tmp_path / "a.flac", soxr.resample(cut, RATE_HZ * tempo, RATE_HZ))
    script = tmp_path / "filter.txt"

    script.write_text(inside("sync", a_path, write(tmp_path / "b.flac", b), "--format", "filter").stdout)

    laid = applied(a_path, script)
    assert len(laid) == pytest.approx(len(b), abs=5)
    assert lags_ms(laid, b, [4, 15, 28.5, 31, 53, 56, 73]) == pytest.approx([0] * 7, abs=0.5)
    assert not seconds(laid, 0, 3.2).any()


def test_the_filter_puts_scenes_in_bs_order_and_keeps_a_pitch_that_was_kept(tmp_path):
    a = write(
        tmp_path / "a.wav",
        0.5 * np.sin(2 * np.pi * np.repeat([500, 900], 10 * RATE_HZ) * np.arange(20 * RATE_HZ) / RATE_HZ),
    )
    pieces = [Piece("a", "b", 0, 10, 11, 22, 11, 1e5, 0), Piece("a", "b", 10, 20, 0, 11, -10, 1e5, 0)]
    (script := tmp_path / "filter.txt").write_text(laying_filter(TimeMap(pieces, 20, 22, RATE_HZ)))

    laid = applied(a, script)

    pitches_hz = [np.abs(np.fft.rfft(seconds(laid, at_s, at_s + 1))).argmax() for at_s in (0.5, 9.5, 11.5, 20.5)]
    assert pitches_hz == pytest.approx([900, 900, 500, 500], abs=2)


@pytest.mark.parametrize(("suffix", "late_s"), [("ts", 2), ("mkv", 0.04)])
def test_the_filter_allows_for_audio_that_starts_after_its_video(tmp_path, inside, suffix, late_s):
    b = babble(0, 20) + 0.1 * hiss(0, 20)
    options = f"-f lavfi -i color=s=16x16:d=15 -af atrim=5,asetpts=N/SR/TB+{late_s}/TB -c:a mp2 -c:v mpeg2video"
    a = ffmpeg(write(tmp_path / "b.wav", b), tmp_path / f"a.{suffix}", *options.split())
    script = tmp_path / "filter.txt"

    script.write_text(inside("sync", a, tmp_path / "b.wav", "--format", "filter").stdout)

    assert lags_ms(applied(a, script), b, [6, 17]) == pytest.approx([0, 0], abs=0.5)


def test_no_filter_is_written_for_recordings_that_share_nothing(tmp_path):
    result = acd("sync", *(write(tmp_path / f"{n}.wav", babble(n, 9)) for n in range(2)), "--format", "filter")

    assert (result.status, result.stdout) == (1, "")


def test_a_cue_sheet_starts_each_track_where_it_is_played():
    def play(start_s, end_s, name, **tags):
        spans_s = start_s, end_s, 0, end_s - start_s
        return Play("/in/mix.mp3", name, 1, Kind.EDITED_EASY, *spans_s, 1, 1, 1, 0, whole_file=False, **tags)

    sheet = cue_sheet([play(2, 70, "/a.flac", artist="Zoë", title='12" mix\nTRACK'), play(61.2, 3700, "/b.flac")], 3800)

    assert sheet.splitlines() == [
        'FILE "mix.mp3" MP3',
        "  TRACK 01 AUDIO",
        '    TITLE "12\' mix\\x0aTRACK"',
        '    PERFORMER "Zoë"',
        "    INDEX 01 00:00:00",
        "  TRACK 02 AUDIO",
        '    TITLE "b"',
        "    INDEX 01 01:01:15",
        "  TRACK 03 AUDIO",
        '    TITLE "(no match)"',
        "    INDEX 01 61:40:00",
    ]


@pytest.fixture(scope="module")
def feed(tmp_path_factory, tunes):
    audio = np.concatenate([babble(0, 2), seconds(tunes[1], 12, 18), seconds(tunes[1], 12, 18)])
    return piped(write(tmp_path_factory.mktemp("feed") / "feed.wav", audio))


@pytest.mark.parametrize("format_", ["csv", "jsonl"])
def test_a_restarted_stream_goes_on_with_its_log(library, feed, tmp_path, inside, format_):
    log = tmp_path / "log"
    options = ("--format", format_, "--start-time", "2027-01-31T18:00Z")
    streamed(library, feed, *options, "--output", log, "--append")
    with log.open("a") as file, started(library, *options, stdout=file) as process:
        process.communicate(feed)

    text = log.read_text()
    records = rows(text) if format_ == "csv" else list(map(json.loads, text.splitlines()))
    assert sorted(int(each["occurrence"]) for each in records) == [1, 1, 2, 2, 3, 3, 4, 4]
    plays = inside("log", log, "--format", "jsonl").records
    assert [play["clock_start"][11:19] for play in plays[:2]] in (
        [f"18:00:0{a}", f"18:00:0{b}"] for a in (1, 2) for b in (7, 8)
    )
    (total,) = inside("log", log, "--totals", "--format", "jsonl").records
    assert total["plays"] == 4
    assert total["seconds"] == pytest.approx(24, abs=1)
    assert re.search(r"4 +0:2\d +tune1\n", inside("log", log).stdout)


def test_a_log_from_an_older_acd_that_was_cut_short_keeps_its_columns(library, feed, tmp_path):
    (log := tmp_path / "log.csv").write_text("query,reference,score,event,occurrence\n-,a,1,start,7\n-,a")

    for format_ in ("jsonl", "table"):
        assert streamed(library, feed, "--format", format_, "--output", log, "--append").status == 2
    streamed(library, feed, "--format", "csv", "--output", log, "--append")

    assert sorted(row["occurrence"] for row in rows(log.read_text())[2:]) == ["8", "8", "9", "9"]
    assert all(None not in row for row in rows(log.read_text()))


@pytest.mark.parametrize("format_", ["csv", "jsonl"])
def test_a_log_is_read_through_messages_kills_and_restarts(tmp_path, inside, format_):
    def event(name, number, start_s, end_s, day):
        spans_s = start_s, end_s, start_s, end_s
        found = Event("-", "song", 1, Kind.NEAR_EXACT, *spans_s, 1, 1, 1, 0, name, number, end_s, whole_file=False)
        return found.timed(FixedClock(datetime(2027, 1, day, tzinfo=UTC)).at)

    with (log := tmp_path / "log").open("w") as file:
        show_events([event("end", 1, 0, 30, 1), event("end", 2, 35, 60, 2)], Format(format_), file)
        file.write('Heard 1:00 of audio\n{"query": "-\n' if format_ == "jsonl" else "Heard 1:00 of audio\n-,song\n")
        show_events([event("start", 3, 0, 4, 3)], Format(format_), file, columns=Event.field_names())

    result = inside("log", log, "--format", "jsonl")

    assert [(play["start"], play["end"]) for play in result.records] == [(0, 30), (35, 60), (0, 4)]
    assert "(2 in all)" in result.stderr
    assert "1 play without an end" in result.stderr


def test_a_spreadsheets_row_of_totals_is_not_taken_for_a_play(tmp_path):
    header = "query,reference,query_start,query_end,reference_start,reference_end"
    (log := tmp_path / "log.csv").write_text(f"{header}\n-,song,5,20,0,15\nTotal,,5,20,0,15\n")

    result = acd("log", log)

    assert result.status == 1
    assert "line 3" in result.stderr


def test_a_feed_that_stalls_is_reported_and_so_is_its_return(library, feed):
    with started(library, "--stall-seconds", "0.2") as process:
        process.stdin.write(feed[: len(feed) // 2])
        process.stdin.flush()
        assert b"the feed has stalled" in process.stderr.readline()

        process.stdin.write(feed[len(feed) // 2 :])
        process.stdin.flush()
        assert b"the feed goes on" in process.stderr.readline()
        stdout, _ = process.communicate()

    assert stdout.count(b'"event": "end"') == 2


@pytest.mark.parametrize("time", ["18:00", "31/01/2027", "0001-01-01T00:00+14:00"])
def test_a_start_time_that_is_not_clear_is_refused(library, music, time):
    result = acd("match", music / "tune0.flac", "--db", library.directory, "--start-time", time)

    assert result.status == 2
    assert "--start-time" in result.stderr
