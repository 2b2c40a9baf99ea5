"""`acd stream --output` replaces an earlier output, but never audio, its own input or a library."""

import sys

import numpy as np
import pytest

from acd_core import Event, UsageError
from acd_ffmpeg.output_file import check_replaceable


@pytest.fixture
def stdin(tmp_path, monkeypatch):
    (path := tmp_path / "input").write_text("Samples can look like text.")
    with path.open() as file:
        monkeypatch.setattr(sys, "stdin", file)
        yield path


@pytest.mark.parametrize(
    "content",
    [b"RIFF\x24\x08\0\0WAVEfmt ", b"\xff" * 999, np.random.default_rng(0).bytes(999).replace(b"\0", b"")],
    ids=["wav", "mu-law silence", "bare samples"],
)
def test_stream_does_not_write_over_audio_with_no_suffix(stdin, tmp_path, content):
    (tmp_path / "take").write_bytes(content)

    with pytest.raises(UsageError, match="holds something else"):
        check_replaceable(tmp_path / "take")


def test_stream_does_not_write_over_its_input_by_any_name(stdin, tmp_path):
    (tmp_path / "link").hardlink_to(stdin)

    with pytest.raises(UsageError, match="it is the input"):
        check_replaceable(tmp_path / "link")


@pytest.mark.parametrize("name", ["library.sqlite", "library.sqlite-wal"])
def test_stream_does_not_write_over_a_library(stdin, empty, inside, name):
    with pytest.raises(UsageError, match="database"):
        inside("stream", "--db", empty.directory, "-o", empty.directory / name)


@pytest.mark.parametrize(
    "earlier",
    [b"", b'{"event": "start"}\n', "WEBVTT\n\n歌".encode(), ",".join(Event.field_names()).encode() + b"\xe9" * 99],
)
def test_stream_may_replace_an_earlier_output(stdin, tmp_path, earlier):
    (tmp_path / "events").write_bytes(earlier)

    check_replaceable(tmp_path / "events")
