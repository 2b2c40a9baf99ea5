"""`acd stream` on real pipes from ffmpeg, and `Library.watch` under it."""

import csv
import hashlib
import io
import json
import shutil
import signal
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from acd_core import Clip, DecodeError, Event, Kind, Library, Raw, watch
from acd_core.cli.demo_music import RATE_HZ, sped_up
from tests.helpers.programs import Result
from tests.helpers.sounds import seconds, write

RAW = Raw("f32le", RATE_HZ, 1)


@pytest.fixture(scope="module")
def show(tmp_path_factory, tunes):
    """Five seconds of a tune that is not in the library, and then ten of tune1, which play to the very end."""
    audio = np.concatenate([seconds(tunes[3], 0, 5), seconds(tunes[1], 12, 22)])
    return write(tmp_path_factory.mktemp("show") / "show.wav", audio)


def piped(source, options="-f wav"):
    """Return the bytes that ffmpeg would write to a pipe."""
    return subprocess.check_output(["ffmpeg", "-nostdin", "-v", "error", "-i", source, *options.split(), "-"])


def started(library, *options, **pipes):
    command = [sys.executable, "-m", "acd_core", "stream", "--db", library.directory, "--format", "jsonl", *options]
    return subprocess.Popen(command, **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | pipes)


def streamed(library, data, *options):
    """Run `acd stream` on `data`. The result's stdout is bytes, since it may hold audio."""
    process = started(library, *options)
    stdout, stderr = process.communicate(data)
    assert b"Traceback" not in stderr, stderr
    return Result(process.returncode, stdout, stderr.decode())


def digest(data):
    """Stand in for megabytes in an assertion, whose failure pytest would be slow to explain."""
    return hashlib.sha256(data).hexdigest()


def events_of(library, audio):
    return list(library.watch(io.BytesIO(audio.astype("<f4").tobytes()), raw=RAW))


def outline(events):
    return [(event.event, event.occurrence, Path(event.reference).stem) for event in events]


def spans(found):
    return found.query_start, found.query_end, found.reference_start, found.reference_end


@pytest.mark.slow
def test_an_occurrence_is_a_start_and_an_end(library, show):
    result = streamed(library, piped(show))

    start, end = result.records
    assert result.status == 0
    assert result.stderr == "Heard 0:15 of audio\n"
    assert [start["event"], end["event"]] == ["start", "end"]
    assert list(end) == Event.field_names()
    assert list(end)[11:16] == ["semitones", "event", "occurrence", "stream_time", "gaps"]
    assert start["stream_time"] < 5 + 5
    assert [end["query_start"], end["query_end"], end["reference_start"]] == pytest.approx([5, 15, 12], abs=0.2)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        "-f wav -ar 8000 -c:a pcm_u8",
        "-f wav -ar 8000 -c:a pcm_mulaw",
        "-f wav -ar 96000 -ac 6 -c:a pcm_s24le",
        "-f wav -ar 192000 -c:a pcm_f64le",
        "-f wav -af pan=16c|c0=c0|c9=c0",
        "-f wav -rf64 always",
        "-f flac",
        "-f nut",
        "-f nut -c:a pcm_s16le",
        "-f matroska",
        "-f lavfi -i color=s=16x16:d=15 -f matroska -c:a flac",
        "-f lavfi -i color=s=16x16:d=15 -f mpegts",
        "-f mp3",
        "-f ogg",
    ],
)
def test_any_layout_and_container_is_read(library, show, options):
    _, end = library.watch(Trickle(piped(show, options), [4000]))

    assert spans(end) == pytest.approx((5, 15, 12, 22), abs=0.25)


def test_a_header_with_too_small_a_length_does_not_end_the_stream(library, show):
    data = piped(show).replace(b"data\xff\xff\xff\xff", b"data\0\0\1\0")

    assert [event.query_end for event in library.watch(io.BytesIO(data))][-1] == pytest.approx(15, abs=0.1)


def test_a_header_with_an_absurd_rate_is_refused_before_memory_is_set_aside(library):
    layout = struct.pack("<HHIIHH", 1, 8, 2_000_000_000, 0, 16, 16)
    data = b"RIFF\xff\xff\xff\xffWAVEfmt \x10\0\0\0" + layout + b"data\xff\xff\xff\xff" + bytes(1 << 16)

    with pytest.raises(DecodeError, match="rate"):
        list(library.watch(io.BytesIO(data)))


@pytest.mark.slow
def test_raw_samples_are_read_as_described(library, show):
    data = piped(show, "-f s16le -ar 16000 -ac 2")

    result = streamed(library, data, "--raw", "s16le", "--rate", "16000", "--channels", "2", "--format", "csv")

    _, end = csv.DictReader(io.StringIO(result.stdout.decode()))
    assert float(end["query_start"]) == pytest.approx(5, abs=0.2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("data", "options", "status", "cause"),
    [
        (b"", "", 1, "no bytes arrived"),
        (b"", "--raw s16le --rate 8000 --channels 1 --format mute", 1, "no bytes arrived"),
        (b"plain words " * 99, "", 1, "not in a known audio format"),
        ("-t 0 -f wav", "", 1, "holds no audio"),
        ("-f lavfi -i color=s=16x16:d=1 -an -f nut", "", 1, "no audio stream"),
        (b"", "--raw s16le", 2, "go together"),
        (b"", "--raw pcm --rate 8000 --channels 1", 2, "one of s16le"),
        (b"", "--format srt", 2, "chapters, vtt"),
    ],
)
def test_no_audio_is_an_error_and_not_an_absence_of_matches(library, show, data, options, status, cause):
    result = streamed(library, piped(show, data) if isinstance(data, str) else data, *options.split())

    assert result.status == status
    assert result.stdout == b""
    assert cause in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_closes_what_is_open_while_the_input_stalls(library, show, stop):
    with started(library) as process:
        process.stdin.write(piped(show))
        process.stdin.flush()
        start = json.loads(process.stdout.readline())
        process.send_signal(stop)
        end = json.loads(process.stdout.read())

        assert [start["event"], end["event"]] == ["start", "end"]
        assert process.wait() == 0


@pytest.mark.slow
def test_a_closed_output_ends_it_while_the_input_stalls(library, show):
    with started(library) as process:
        process.stdin.write(piped(show, "-t 12 -f wav"))
        process.stdin.flush()
        process.stdout.readline()
        process.stdout.close()

        assert process.wait(timeout=30) == 0
        assert process.stderr.read() == b""


@pytest.mark.slow
@pytest.mark.parametrize("options", ["-f wav", "-f flac", "-f lavfi -i color=s=64x64:d=15 -f nut"])
def test_passthrough_copies_every_byte(library, show, options):
    data = piped(show, options)

    result = streamed(library, data, "--passthrough")

    assert result.status == 0
    assert digest(result.stdout) == digest(data)
    assert [json.loads(line)["event"] for line in result.stderr.splitlines()] == ["start", "end"]


@pytest.mark.slow
def test_passthrough_copies_what_it_cannot_decode(library):
    data = b"plain words " * 200_000

    result = streamed(library, data, "--passthrough")

    assert result.status == 1
    assert digest(result.stdout) == digest(data)


@pytest.mark.slow
def test_matches_are_closed_when_the_next_command_leaves(library, show, tmp_path):
    with show.open("rb") as source, started(library, "--passthrough", "-o", tmp_path / "out", stdin=source) as process:
        process.stdout.read(12 * RATE_HZ * 2)
        process.stdout.close()

        assert process.wait() == 0
    assert [json.loads(line)["event"] for line in (tmp_path / "out").read_text().splitlines()] == ["start", "end"]


def test_the_input_is_never_overwritten(library, show, tmp_path):
    copy = Path(shutil.copy(show, tmp_path))

    assert streamed(library, b"", "-o", copy).status == 2
    assert digest(copy.read_bytes()) == digest(show.read_bytes())


@pytest.mark.slow
def test_passthrough_says_at_once_that_matching_has_stopped(library, show):
    with started(library, "--passthrough", "-o", "/dev/full", stdout=subprocess.DEVNULL) as process:
        process.stdin.write(piped(show))
        process.stdin.flush()

        assert b"matching has stopped" in process.stderr.readline()
    assert process.returncode == 1


class Trickle:
    """A stream that gives its bytes in reads of the given sizes, in turn, and calls `halfway` once in the middle."""

    def __init__(self, data, sizes, halfway=None):
        self.file = io.BytesIO(data)
        self.n_bytes = len(data)
        self.sizes = list(sizes)
        self.halfway = halfway

    def read(self, size):
        if self.halfway and self.file.tell() > self.n_bytes / 2:
            self.halfway()
            self.halfway = None
        self.sizes.append(self.sizes.pop(0))
        return self.file.read(min(size, self.sizes[0]))


@pytest.mark.slow
@settings(max_examples=8, deadline=None, derandomize=True, database=None)
@given(sizes=st.lists(st.integers(1, 40_000), min_size=1, max_size=9), seed=st.integers(0, 99))
def test_a_stream_gives_the_files_matches_however_its_bytes_arrive(library, tunes, tmp_path_factory, sizes, seed):
    lead_s, start_s, speed = np.random.default_rng(seed).uniform([0, 0, 0.9], [9, 25, 1.1])
    parts = [seconds(tunes[3], 0, lead_s), sped_up(seconds(tunes[0], start_s, start_s + 9), speed), tunes[2][:150_000]]
    path = write(tmp_path_factory.mktemp("bytes") / "query.wav", np.concatenate(parts))

    events = list(library.watch(Trickle(path.read_bytes(), [*sizes, 999])))

    assert events == list(library.watch(io.BytesIO(path.read_bytes())))
    ends = sorted((event for event in events if event.event == "end"), key=spans)
    matches = sorted(library.match(path), key=spans)
    assert [(end.reference, end.kind) for end in ends] == [(match.reference, match.kind) for match in matches]
    for end, match in zip(ends, matches, strict=True):
        assert spans(end) == pytest.approx(spans(match), abs=0.002)
        assert end.score == pytest.approx(match.score, abs=0.002)


@pytest.mark.slow
def test_a_whole_file_through_a_pipe_is_exact(library, music):
    _, end = library.watch(io.BytesIO(piped(music / "tune0.flac")))

    assert end.kind == Kind.EXACT
    assert end.whole_file


@pytest.mark.slow
def test_a_crossfade_is_one_pair_for_each_side(library, tunes):
    audio = np.zeros(34 * RATE_HZ)
    fade = np.clip(np.arange(20 * RATE_HZ) / (6 * RATE_HZ), 0, 1)
    audio[: len(fade)] += seconds(tunes[0], 5, 25) * fade[::-1]
    audio[-len(fade) :] += seconds(tunes[1], 10, 30) * fade

    events = events_of(library, audio)

    assert outline(events) == [("start", 1, "tune0"), ("start", 2, "tune1"), ("end", 1, "tune0"), ("end", 2, "tune1")]
    assert events[2].query_end > events[3].query_start


@pytest.mark.slow
@pytest.mark.parametrize("talk_s", [3, 8])
def test_an_occurrence_runs_through_talk_that_hides_it(library, tunes, talk_s):
    audio = tunes[0].copy()
    seconds(audio, 12, 12 + talk_s)[:] = seconds(tunes[3], 0, talk_s)

    _, end = events_of(library, audio)

    assert spans(end) == pytest.approx((0, 40, 0, 40), abs=0.2)
    assert end.gaps == (pytest.approx((12, 12 + talk_s), abs=0.5),)
    assert end.reference_coverage == pytest.approx(1 - talk_s / 40, abs=0.04)


@pytest.mark.slow
def test_each_part_of_a_radio_edit_is_an_occurrence_and_so_is_a_second_airing(library, tunes):
    edit = np.concatenate([seconds(tunes[0], 0, 10), seconds(tunes[0], 25, 35)])

    events = events_of(library, np.concatenate([edit, seconds(tunes[3], 0, 5), seconds(tunes[0], 0, 10)]))

    ends = [spans(event) for event in events if event.event == "end"]
    assert ends == [pytest.approx(each, abs=0.3) for each in [(0, 10, 0, 10), (10, 20, 25, 35), (25, 35, 0, 10)]]
    assert len(events) == 6


@pytest.mark.slow
def test_an_occurrence_is_judged_after_the_start_of_the_stream_is_forgotten(library, tunes, monkeypatch):
    monkeypatch.setattr(watch, "REMEMBERED_S", 20)

    _, end = events_of(library, np.concatenate([np.zeros(101 * RATE_HZ), seconds(tunes[0], 5, 35), tunes[3]]))

    assert end.kind == Kind.NEAR_EXACT
    assert spans(end) == pytest.approx((101, 131, 5, 35), abs=0.2)


@pytest.mark.slow
def test_references_come_and_go_while_it_runs(empty, tunes):
    empty.add(Clip(tunes[0], RATE_HZ, "old"))
    audio = np.concatenate([seconds(tunes[0], 0, 20), seconds(tunes[1], 0, 12)])

    def change():
        with Library(empty.directory) as writer:
            writer.add(Clip(tunes[1], RATE_HZ, "new"))
            writer.remove("old")

    events = list(empty.watch(Trickle(audio.astype("<f4").tobytes(), [9999], change), raw=RAW))

    assert sorted(outline(events)) == [("end", 1, "old"), ("end", 2, "new"), ("start", 1, "old"), ("start", 2, "new")]


@pytest.mark.slow
def test_an_upgrade_while_it_runs_keeps_the_times(empty, music, tunes, other_model):
    empty.add(music)

    def upgrade():
        with Library(empty.directory) as writer:
            writer.upgrade(other_model)

    *_, end = empty.watch(Trickle(tunes[2].astype("<f4").tobytes(), [9999], upgrade), raw=RAW)

    assert end.occurrence == 2
    assert Path(end.reference).stem == "tune2"
    assert spans(end) == pytest.approx((20, 40, 20, 40), abs=1)


def test_an_input_that_breaks_ends_what_was_playing(library, tunes):
    def fail():
        raise OSError("unplugged")

    events = []
    with pytest.raises((OSError, DecodeError)):
        events += library.watch(Trickle(tunes[0].astype("<f4").tobytes(), [9999], fail), raw=RAW)

    assert outline(events) == [("start", 1, "tune0"), ("end", 1, "tune0")]
