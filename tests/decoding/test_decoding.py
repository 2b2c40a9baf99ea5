import os
import shutil

import numpy as np
import pytest
import soundfile
from mediafile import MediaFile

from acd_core import DecodeError, Tally
from acd_core.cli.demo_music import RATE_HZ
from acd_core.decoding import sndfile
from acd_core.decoding.ffmpeg import decode
from tests.helpers.programs import ffmpeg
from tests.helpers.sounds import seconds, write


def covered(library, path):
    return library.match(path)[0].reference_coverage


@pytest.mark.parametrize("name", ["live:1999.mp3", "-dash.MP3", "really_mp3.wav", os.fsdecode(b"caf\xe9.mp3")])
def test_odd_names_are_read(empty, music, tmp_path, name, monkeypatch):
    ffmpeg(music / "tune0.flac", tmp_path / "plain.mp3").rename(tmp_path / name)
    monkeypatch.chdir(tmp_path)
    empty.add(name)

    assert [found.reference for found in empty.match(music / "tune0.flac")] == [str(tmp_path / name)]


@pytest.mark.parametrize("suffix", [".mp3", ".ogg"])
def test_files_joined_at_two_rates_are_read_to_the_end(library, music, tmp_path, suffix):
    first = ffmpeg(music / "tune0.flac", tmp_path / f"a{suffix}", "-t", "20")
    second = ffmpeg(music / "tune0.flac", tmp_path / f"b{suffix}", "-ss", "20", "-ar", "44100")
    (joined := tmp_path / f"joined{suffix}").write_bytes(first.read_bytes() + second.read_bytes())

    (found,) = library.match_many(joined, tally=(tally := Tally()))

    assert (found.reference_coverage > 0.99, tally.damaged) == (True, [])
    with joined.open("rb") as stream:
        assert [event.reference_coverage > 0.99 for event in library.watch(stream) if event.event == "end"] == [True]


@pytest.mark.parametrize("suffix", ["mp3", "ogg", "opus", "flac", "wav", "aiff", "wv", "m4a", "mka"])
def test_a_cut_file_is_used_as_far_as_it_goes_and_is_called_damaged(empty, music, tmp_path, suffix):
    whole = ffmpeg(
        music / "tune0.flac",
        tmp_path / f"whole.{suffix}",
        "-t",
        "30" if suffix == "wv" else "12",
        "-movflags",
        "faststart",
    )
    (cut := whole.with_stem("cut")).write_bytes(whole.read_bytes()[: whole.stat().st_size // 2])

    assert empty.add([whole, cut]).damaged == [str(cut)]
    tally = Tally()
    found = {each.reference: each for each in empty.match_many(cut, tally=tally)}
    assert (found[str(whole)].reference_coverage, tally.damaged) == (pytest.approx(0.5, abs=0.1), [str(cut)])


def test_healthy_files_that_look_cut_are_not_called_damaged_and_a_hole_is(empty, music, tmp_path):
    source = music / "tune0.flac"
    ffmpeg(source, tmp_path / "part.flac", "-ss", "5", "-t", "5", "-c", "copy")
    ffmpeg(source, tmp_path / "joined-late.ogg", "-t", "4", "-output_ts_offset", "7")
    wv, mp3, ogg = (ffmpeg(source, tmp_path / f"a.{suffix}", "-t", "12") for suffix in ("wv", "mp3", "ogg"))
    wv.write_bytes(wv.read_bytes() + b"TAG" + bytes(125))
    tags = MediaFile(tagged := shutil.copy(mp3, tmp_path / "b.mp3"))
    tags.art = b"\x89PNG\r\n\x1a\n" + np.random.default_rng(0).bytes(9000)
    tags.save()
    mp3.write_bytes(mp3.read_bytes() + tagged.read_bytes())
    data = ogg.read_bytes()
    ogg.write_bytes(data[: data.rindex(b"OggS")])
    (hole := tmp_path / "hole.ogg").write_bytes(data[:20_000] + bytes(4096) + data[24_096:])

    data = source.read_bytes()
    hole.with_suffix(".flac").write_bytes(data[:200_000] + bytes(4096) + data[204_096:])

    assert empty.add(tmp_path).damaged == [str(hole.with_suffix(".flac")), str(hole)]
    lengths_s = [entry.duration_s for entry in empty.entries([hole, tmp_path / "joined-late.ogg"])]
    assert lengths_s == pytest.approx([12, 4], abs=0.15)


@pytest.mark.parametrize("format_", ["PAF", "IRCAM", "MAT5"])
def test_a_format_that_only_the_second_decoder_knows_is_read(library, tunes, tmp_path, format_):
    soundfile.write(tmp_path / "old.wav", tunes[0], RATE_HZ, "PCM_16", format=format_)

    assert covered(library, tmp_path / "old.wav") == 1


def test_a_folder_may_hold_anything(empty, music, tmp_path):
    folder = shutil.copytree(music, tmp_path / "album")
    for name in ("cover.jpg", "album.cue", "._tune0.flac"):
        (folder / name).write_text('FILE "tune0.flac" WAVE')
    for name, target in {"again": ".", "up": "../album", "self.mp3": "self.mp3", "broken.mp3": "none"}.items():
        (folder / name).symlink_to(target)
    os.link(folder / "tune0.flac", folder / "z.flac")
    os.mkfifo(folder / "pipe.wav")

    assert (empty.duplicates(folder, tally=(tally := Tally())), tally.n_read) == ([], 3)
    assert {os.path.basename(name): cause for name, cause in tally.failures.items()} == {
        "broken.mp3": "No such file or directory",
        "pipe.wav": "it is not a regular file",
        "self.mp3": "Too many levels of symbolic links",
    }


def test_a_damaged_stretch_costs_only_itself(library, music, tmp_path):
    data = bytearray((music / "tune0.flac").read_bytes())
    data[len(data) // 2 : len(data) // 2 + 4096] = bytes(4096)
    (tmp_path / "hole.flac").write_bytes(data)

    assert covered(library, tmp_path / "hole.flac") > 0.97


def test_opposite_polarity_and_nan_do_not_hide_the_audio(library, tunes, tmp_path):
    stereo = np.stack([tunes[0], -tunes[0]], axis=1)
    stereo[1000] = np.nan
    soundfile.write(tmp_path / "odd.wav", stereo, RATE_HZ, "FLOAT")

    assert covered(library, tmp_path / "odd.wav") == 1


def test_the_second_decoder_reads_all_of_an_ogg_file(tunes, tmp_path):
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


def test_a_named_pipe_is_refused_rather_than_waited_on(empty, tmp_path):
    os.mkfifo(tmp_path / "pipe.wav")

    assert empty.add(tmp_path / "pipe.wav").failures == {str(tmp_path / "pipe.wav"): "it is not a regular file"}


@pytest.mark.parametrize(
    ("rate_hz", "n_channels", "cause"), [(1_400_000_000, 1, "sample rate"), (8000, 65, "65 channels")]
)
def test_an_absurd_rate_or_width_is_refused(library, tmp_path, rate_hz, n_channels, cause):
    soundfile.write(tmp_path / "absurd.wav", np.zeros((100, n_channels)), rate_hz, "PCM_U8")

    with pytest.raises(DecodeError, match=cause):
        library.match(tmp_path / "absurd.wav")


def test_a_file_that_is_too_long_is_refused_by_its_header_or_else_as_it_passes(library, music, tmp_path, monkeypatch):
    data = bytearray((music / "tune0.flac").read_bytes())
    data[21] |= 0x0F
    (tmp_path / "long.flac").write_bytes(data)

    with pytest.raises(DecodeError, match="longer than the limit of 168 hours"):
        library.match(tmp_path / "long.flac")
    monkeypatch.setattr("acd_core.audio.MAX_HOURS", 0.001)
    with pytest.raises(DecodeError, match="longer than the limit"):
        library.match(np.ones(99_999), sample_rate_hz=8000)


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
    # ffmpeg cannot write this mode, so its flag is set here.
    data[24] |= 0x08
    path.write_bytes(data)

    assert not decode(path).lossless


def test_64_bit_integers_are_decoded(tunes, tmp_path):
    source = write(tmp_path / "source.wav", np.stack([tunes[0][:9999], tunes[1][:9999]], axis=1))

    (wide,) = decode(ffmpeg(source, tmp_path / "wide.wav", "-c:a", "pcm_s64le")).blocks

    np.testing.assert_array_equal(wide.samples, next(decode(source).blocks).samples)
