"""The built-in decoders read what they should, and refuse the rest with its cause."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import soundfile

from acd_core import DecodeError, Tally
from acd_core.cli.demo_music import RATE_HZ
from acd_core.decoding import sndfile
from acd_core.decoding.ffmpeg import decode
from tests.helpers.programs import ffmpeg
from tests.helpers.sounds import seconds, write


def coverage(library, path):
    """Return how much of the library's best match the file covers."""
    return library.match(path)[0].reference_coverage


@pytest.mark.slow
@pytest.mark.parametrize("name", ["live:1999.mp3", "-dash.MP3", "really_mp3.wav", os.fsdecode(b"caf\xe9.mp3")])
def test_odd_names_are_read(empty, music, tmp_path, name, monkeypatch):
    ffmpeg(music / "tune0.flac", tmp_path / "plain.mp3").rename(tmp_path / name)
    monkeypatch.chdir(tmp_path)
    empty.add(name)

    assert [found.reference for found in empty.match(music / "tune0.flac")] == [str(tmp_path / name)]


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".mp3", ".ogg"])
def test_files_joined_at_two_rates_are_read_to_the_end(library, music, tmp_path, suffix):
    first = ffmpeg(music / "tune0.flac", tmp_path / f"a{suffix}", "-t", "20")
    second = ffmpeg(music / "tune0.flac", tmp_path / f"b{suffix}", "-ss", "20", "-ar", "44100")
    (joined := tmp_path / f"joined{suffix}").write_bytes(first.read_bytes() + second.read_bytes())
    tally = Tally()

    (found,) = library.match_many(joined, tally=tally)
    with joined.open("rb") as stream:
        (streamed,) = [event for event in library.watch(stream) if event.event == "end"]

    assert found.reference_coverage > 0.99
    assert tally.damaged == []
    assert streamed.reference_coverage > 0.99


@pytest.mark.slow
@pytest.mark.parametrize("format_", ["PAF", "IRCAM", "MAT5"])
def test_a_format_that_only_libsndfile_knows_is_read(library, tunes, tmp_path, format_):
    soundfile.write(tmp_path / "old.wav", tunes[0], RATE_HZ, "PCM_16", format=format_)

    assert coverage(library, tmp_path / "old.wav") == 1


@pytest.mark.slow
def test_opposite_polarity_and_nan_do_not_hide_the_audio(library, tunes, tmp_path):
    stereo = np.stack([tunes[0], -tunes[0]], axis=1)
    stereo[1000] = np.nan
    soundfile.write(tmp_path / "odd.wav", stereo, RATE_HZ, "FLOAT")

    assert coverage(library, tmp_path / "odd.wav") == 1


def test_libsndfile_reads_all_of_an_ogg_file(tunes, tmp_path):
    audio = sndfile.decode(write(tmp_path / "a.ogg", seconds(tunes[0], 0, 10)))

    assert sum(block.duration_s for block in audio.blocks) == pytest.approx(10)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"<html>404</html>", "not in a known audio format"),
        (b"OggS and no more", "not in a known audio format"),
        (b"ffconcat version 1.0\nfile tune0.flac\n", "it is a playlist"),
    ],
)
def test_a_file_without_audio_of_its_own_is_refused_with_the_cause(library, music, tmp_path, content, cause):
    shutil.copy(music / "tune0.flac", tmp_path)
    (tmp_path / "bad.mp3").write_bytes(content)

    with pytest.raises(DecodeError, match=cause):
        library.match(tmp_path / "bad.mp3")


@pytest.mark.parametrize(
    ("rate_hz", "n_channels", "cause"), [(1_400_000_000, 1, "sample rate"), (8000, 65, "65 channels")]
)
def test_an_absurd_rate_or_number_of_channels_is_refused(library, tmp_path, rate_hz, n_channels, cause):
    soundfile.write(tmp_path / "absurd.wav", np.zeros((100, n_channels)), rate_hz, "PCM_U8")

    with pytest.raises(DecodeError, match=cause):
        library.match(tmp_path / "absurd.wav")


def test_a_file_whose_stated_length_is_over_the_limit_is_refused(library, music, tmp_path):
    data = bytearray((music / "tune0.flac").read_bytes())
    # These are the top four bits of the number of samples in a FLAC header.
    data[21] |= 0x0F
    (tmp_path / "long.flac").write_bytes(data)

    with pytest.raises(DecodeError, match="longer than the limit of 168 hours"):
        library.match(tmp_path / "long.flac")


def test_audio_with_no_stated_length_is_refused_when_it_reaches_the_limit(library, monkeypatch):
    monkeypatch.setattr("acd_core.audio.MAX_HOURS", 0.001)

    with pytest.raises(DecodeError, match="longer than the limit"):
        library.match(np.ones(99_999), sample_rate_hz=8000)


@pytest.mark.slow
def test_a_video_is_read_and_marked_as_more_than_audio(empty, music, tmp_path):
    pictures = ("-f", "lavfi", "-i", "testsrc=s=32x32:r=1:d=40", "-c:v", "mpeg4", "-c:a", "copy")
    empty.add(ffmpeg(music / "tune0.flac", tmp_path / "film.mkv", *pictures))

    assert [entry.codec for entry in empty.entries()] == ["flac+video"]
    assert [found.kind for found in empty.match(music / "tune0.flac")] == ["exact"]


def test_audio_that_ends_on_the_edge_of_a_frame_is_read(empty):
    noise = np.random.default_rng(0).normal(0, 0.1, 2 * 262_144 + 6 * 3584)

    assert empty.add(noise, sample_rate_hz=16_000).n_read == 1


@pytest.mark.parametrize(
    ("codec", "suffix", "lossless"),
    [
        *[(codec, "nut", True) for codec in ("pcm_u8", "pcm_u16le", "pcm_s64le", "pcm_s64be")],
        ("pcm_dvd", "vob", True),
        ("wavpack", "wv", True),
        ("wavpack", "mka", True),
        ("pcm_mulaw", "wav", False),
        ("dca", "dts", False),
    ],
)
def test_a_codec_is_lossless_by_its_own_flags(music, tmp_path, codec, suffix, lossless):
    options = ("-t", "1", "-ar", "48000", "-strict", "-2", "-c:a", codec)

    assert decode(ffmpeg(music / "tune0.flac", tmp_path / f"a.{suffix}", *options)).lossless == lossless


def test_hybrid_wavpack_is_lossy(music, tmp_path):
    data = bytearray((path := ffmpeg(music / "tune0.flac", tmp_path / "a.wv", "-t", "1")).read_bytes())
    # ffmpeg cannot write the hybrid mode, so the test sets its flag in the first block.
    data[24] |= 0x08
    path.write_bytes(data)

    assert not decode(path).lossless


def test_64_bit_integers_are_decoded(tunes, tmp_path):
    source = write(tmp_path / "source.wav", np.stack([tunes[0][:9999], tunes[1][:9999]], axis=1))

    (wide,) = decode(ffmpeg(source, tmp_path / "wide.wav", "-c:a", "pcm_s64le")).blocks

    np.testing.assert_array_equal(wide.samples, next(decode(source).blocks).samples)


def test_options_that_a_format_does_not_use_cause_no_warning(music, tmp_path):
    # This needs a new process, because pytest resets the filters of warnings.
    script = (
        "import pathlib, sys; from acd_core.decoding import ffmpeg, stream; path = pathlib.Path(sys.argv[1]); "
        "ffmpeg.decode(path); next(stream.decode_stream(path.open('rb'), None))"
    )
    misnamed = shutil.copy(music / "tune0.flac", tmp_path / "really_flac.wav")

    done = subprocess.run([sys.executable, "-c", script, misnamed], capture_output=True, text=True, check=True)

    assert done.stderr == ""
