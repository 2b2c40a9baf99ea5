"""A damaged file is used as far as it goes and is called damaged, and a healthy one never is."""

import shutil

import numpy as np
import pytest
from mediafile import MediaFile

from acd_core import Tally
from tests.helpers.programs import ffmpeg


def with_hole(path, start_byte):
    """Overwrite 4 KiB of a file with zeros, as a bad sector of a disk would."""
    with path.open("r+b") as file:
        file.seek(start_byte)
        file.write(bytes(4096))
    return path


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["mp3", "ogg", "opus", "flac", "wav", "aiff", "wv", "m4a", "mka"])
def test_a_cut_file_is_used_as_far_as_it_goes_and_is_called_damaged(empty, music, tmp_path, suffix):
    # WavPack's blocks are long, so it needs a longer file for a cut to lose close to half.
    length_s = "30" if suffix == "wv" else "12"
    whole = ffmpeg(music / "tune0.flac", tmp_path / f"whole.{suffix}", "-t", length_s, "-movflags", "faststart")
    (cut := whole.with_stem("cut")).write_bytes(whole.read_bytes()[: whole.stat().st_size // 2])

    assert empty.add([whole, cut]).damaged == [str(cut)]
    tally = Tally()
    found = {each.reference: each for each in empty.match_many(cut, tally=tally)}
    assert found[str(whole)].reference_coverage == pytest.approx(0.5, abs=0.1)
    assert tally.damaged == [str(cut)]


@pytest.mark.slow
def test_a_damaged_stretch_costs_only_itself(library, music, tmp_path):
    path = shutil.copy(music / "tune0.flac", tmp_path / "hole.flac")
    with_hole(path, path.stat().st_size // 2)

    assert library.match(path)[0].reference_coverage > 0.97


@pytest.mark.slow
def test_healthy_files_that_look_cut_are_not_called_damaged(empty, music, tmp_path):
    source = music / "tune0.flac"
    # A part that is copied out of a FLAC file still states the length of the whole.
    ffmpeg(source, tmp_path / "part.flac", "-ss", "5", "-t", "5", "-c", "copy")
    # The timestamps of a broadcast that was joined late do not start at 0.
    joined_late = ffmpeg(source, tmp_path / "joined-late.ogg", "-t", "4", "-output_ts_offset", "7")
    wv, mp3, ogg = (ffmpeg(source, tmp_path / f"a.{suffix}", "-t", "12") for suffix in ("wv", "mp3", "ogg"))
    # An ID3v1 tag at the end does not decode.
    wv.write_bytes(wv.read_bytes() + b"TAG" + bytes(125))
    # Nor does the cover in the middle of two MP3 files that were joined.
    tagged = shutil.copy(mp3, tmp_path / "b.mp3")
    tags = MediaFile(tagged)
    tags.art = b"\x89PNG\r\n\x1a\n" + np.random.default_rng(0).bytes(9000)
    tags.save()
    mp3.write_bytes(mp3.read_bytes() + tagged.read_bytes())
    # Some encoders write no page that is marked as the last.
    ogg.write_bytes(ogg.read_bytes().rpartition(b"OggS")[0])

    assert empty.add(tmp_path).damaged == []
    assert empty.entries([joined_late])[0].duration_s == pytest.approx(4, abs=0.15)


def test_a_hole_in_a_flac_file_is_damage(empty, music, tmp_path):
    path = with_hole(shutil.copy(music / "tune0.flac", tmp_path / "hole.flac"), 200_000)

    assert empty.add(path).damaged == [str(path)]


def test_a_hole_in_an_ogg_file_is_damage_and_is_filled_with_silence(empty, music, tmp_path):
    path = with_hole(ffmpeg(music / "tune0.flac", tmp_path / "hole.ogg", "-t", "12"), 20_000)

    assert empty.add(path).damaged == [str(path)]
    assert empty.entries()[0].duration_s == pytest.approx(12, abs=0.15)
