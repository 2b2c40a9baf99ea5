"""The kind and coverage that a search reports. People delete files by them, so these tests use real codecs."""

import numpy as np
import pytest
import soundfile

from acd_core import Kind, Library
from acd_core.cli.demo_music import sped_up
from tests.helpers.programs import ffmpeg
from tests.helpers.sounds import write


@pytest.fixture(scope="module")
def original(tmp_path_factory, tunes):
    folder = tmp_path_factory.mktemp("original")
    stereo = np.stack([tunes[0] + 0.3 * tunes[1], 0.6 * tunes[0] + 0.7 * tunes[1]], axis=1)
    return ffmpeg(write(folder / "source.wav", stereo), folder / "original.flac", "-ar", "44100")


@pytest.fixture(scope="module")
def versus(original):
    """Return a function that converts the original with FFmpeg, and matches the result against the original."""
    with Library.temporary() as library:
        library.add(original)
        yield lambda name, options: library.match(ffmpeg(original, original.with_name(name), *options.split()))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "options"), [("a.wav", ""), ("a.aiff", ""), ("a.m4a", "-c:a alac"), ("b.wav", "-c:a pcm_f32le")]
)
def test_the_same_samples_are_exact_in_any_container(versus, name, options):
    (found,) = versus(name, options)

    assert found.kind == Kind.EXACT
    assert found.score == 1
    assert found.whole_file


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp3", "-b:a 96k"),
        ("delayed.mp3", "-b:a 128k -write_xing 0"),
        ("a.aac", "-b:a 96k"),
        ("a.opus", "-b:a 96k"),
        ("a.ogg", "-b:a 96k"),
        ("quiet.flac", "-af volume=-20dB"),
        ("mono.flac", "-ac 1 -ar 16000"),
    ],
)
def test_a_re_encode_is_a_whole_file_near_exact_copy(versus, name, options):
    (found,) = versus(name, options)

    assert found.kind == Kind.NEAR_EXACT
    assert found.whole_file
    assert found.tempo == 1
    assert found.semitones == 0
    assert found.query_coverage == 1
    assert found.reference_coverage == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "filters",
    [
        "equalizer=f=1000:t=o:w=1:g=2",
        "bass=g=3:f=150",
        "treble=g=-3:f=5000",
        r"aeval='if(between(t\,20\,21)\,0.1*sin(2*PI*1000*t)\,val(ch))':c=same",
        r"aeval='val(ch)+between(t\,20\,21)*0.1*sin(2*PI*1000*t)':c=same",
        r"volume=0:enable='between(t\,20\,20.5)'",
        "aecho=1:0.9:40:0.1",
        "aecho=1:0.9:600:0.15",
        "afade=t=out:st=37:d=3",
        "asetrate=44100*1.02",
        "atempo=1.005",
        "extrastereo=m=2.5",
        r"aselect='not(between(t\,20\,25))',asetpts=N/SR/TB",
        r"aselect='not(between(t\,20\,20.2))',asetpts=N/SR/TB",
        "atrim=end=38",
    ],
)
def test_a_subtle_edit_is_an_edit(versus, filters):
    assert {found.kind for found in versus("edit.flac", f"-af {filters}")} == {Kind.EDITED_EASY}


@pytest.mark.slow
def test_an_untouched_excerpt_is_near_exact_but_not_whole(versus):
    (found,) = versus("excerpt.mp3", "-ss 10 -t 12 -b:a 192k")

    assert found.kind == Kind.NEAR_EXACT
    assert not found.whole_file
    assert found.query_coverage == pytest.approx(1, abs=0.02)
    assert found.reference_coverage == pytest.approx(0.3, abs=0.02)


@pytest.mark.slow
def test_added_silence_leaves_a_copy_whole(versus):
    (found,) = versus("padded.flac", "-af adelay=3000:all=1,apad=pad_dur=4")

    assert found.kind == Kind.NEAR_EXACT
    assert found.whole_file
    assert found.query_start - found.reference_start == pytest.approx(3, abs=0.01)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "options"), [("a.ogg", "-b:a 96k"), ("a.opus", "-b:a 96k")])
def test_merged_treble_and_removed_rumble_are_a_codecs_doing(empty, tmp_path, tunes, name, options):
    music = np.stack([sped_up(tunes[0], 0.5), sped_up(tunes[0] + 0.5 * tunes[1], 0.5)], axis=1)
    # The hiss is unrelated in the two channels, so that merging them makes the mono mix louder.
    hiss = np.diff(np.random.default_rng(0).normal(0, 0.03, (len(music) + 1, 2)), axis=0)
    rumble = 0.15 * np.sin(np.arange(len(music)) / 44_100 * 2 * np.pi * 0.3)[:, None]
    original = tmp_path / "original.flac"
    soundfile.write(original, music + hiss + rumble, 44_100)
    empty.add(original)

    (copy,) = empty.match(ffmpeg(original, tmp_path / name, *options.split()))
    (edit,) = empty.match(ffmpeg(original, tmp_path / "edit.flac", "-af", "treble=g=3:f=5000"))

    assert copy.kind == Kind.NEAR_EXACT
    assert edit.kind == Kind.EDITED_EASY
