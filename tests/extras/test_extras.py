"""What a file holds beside its audio, read from files that real taggers and ffmpeg wrote."""

import pickle
import shutil
from collections import deque
from pathlib import Path

import numpy as np
import pytest
from mediafile import MediaFile
from mutagen import apev2, id3, mp4, wave
from mutagen.flac import FLAC

from acd_core.decoding import sndfile
from acd_core.decoding.ffmpeg import decode
from acd_core.decoding.hidden_tags import hidden_tags
from acd_core.decoding.sources import File
from acd_core.extras import Extras
from acd_core.plugins import load_plugins
from tests.helpers.programs import ffmpeg
from tests.helpers.sounds import hiss, write

SUFFIXES = ["mp3", "m4a", "opus", "ogg", "wv", "wma", "aiff", "wav"]
CHAPTER = "[CHAPTER]\nTIMEBASE=1/1000\nSTART={}\nEND={}\ntitle={}\n"


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    """Return the same second of noise in each format, without tags, by suffix."""
    source = write(tmp_path_factory.mktemp("plain") / "source.wav", hiss(0))
    outputs = [source.with_name(f"plain.{suffix}") for suffix in ("flac", "mka", *SUFFIXES)]
    ffmpeg(source, outputs[0], *outputs[1:])
    return {path.suffix[1:]: path for path in outputs}


@pytest.fixture(scope="module")
def picture(plain):
    return ffmpeg(plain["wav"], plain["wav"].with_suffix(".png"), "-lavfi", "showwavespic=s=16x16")


@pytest.fixture
def fresh(plain, tmp_path):
    """Return a function that gives a test its own copy of the plain file with some suffix."""
    return lambda suffix: Path(shutil.copy(plain[suffix], tmp_path))


def lost(copy, keeper):
    return decode(copy).extras().missing_from(decode(keeper).extras())


def tagged(path, **tags):
    file = MediaFile(path)
    file.update(tags)
    file.save()
    return path


def every_field():
    """Return a value for each field that beets writes."""
    from beets.library import Item

    values = {int: 3, float: 1.5, bool: True, list: ["words"]}
    return {name: values.get(type(Item._fields[name].null), "words") for name in Item._media_tag_fields} | {
        "initial_key": "Am",
        **dict.fromkeys(("year", "original_year"), 1999),
        **{name: 1.5 for name in Item._media_tag_fields if name.startswith(("rg_", "r128_"))},
    }


@pytest.mark.parametrize("suffix", ["flac", "mka", *SUFFIXES])
def test_what_an_encoder_writes_counts_for_nothing(plain, suffix):
    assert decode(plain[suffix]).extras() == Extras()


@pytest.mark.parametrize("suffix", ["flac", *SUFFIXES])
def test_the_empty_fields_that_beets_writes_count_for_nothing(fresh, suffix):
    from beets.library import Item

    path = fresh(suffix)
    Item(rg_track_gain=-3.0, rg_track_peak=0.9).write(bytes(path))

    assert decode(path).extras() == Extras()


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_files_that_beets_tagged_alike_lack_nothing_of_each_other(fresh, plain, picture, suffix):
    flac, other = (tagged(fresh(each), **every_field(), art=picture.read_bytes()) for each in ("flac", suffix))

    assert lost(other, flac) == []
    # beets has no place for a subtitle in MP4.
    assert lost(flac, other) == (["the tag subtitle"] if suffix == "m4a" else [])
    assert {"a cover", "the tag lyrics", "the tag title", "the tag bpm"} <= set(lost(other, plain["flac"]))


@pytest.mark.parametrize(("source", "target"), [("flac", "mp3"), ("flac", "m4a"), ("flac", "opus"), ("mp3", "flac")])
def test_a_conversion_by_ffmpeg_has_no_tag_that_its_source_lacks(fresh, tmp_path, source, target):
    original = tagged(fresh(source), **every_field())

    assert lost(ffmpeg(original, tmp_path / f"converted.{target}"), original) == []


def test_picards_names_for_one_tag_agree_across_formats(fresh):
    flac, mp3, m4a = FLAC(fresh("flac")), id3.ID3(fresh("mp3")), mp4.MP4(fresh("m4a"))
    for comment, frame, item in [
        ("ALBUMSORT", "TSOA", "soal"),
        ("TITLESORT", "TSOT", "sonm"),
        ("CONDUCTOR", "TPE3", "----:com.apple.iTunes:CONDUCTOR"),
        ("MOOD", "TMOO", "----:com.apple.iTunes:MOOD"),
        ("REMIXER", "TPE4", "----:com.apple.iTunes:REMIXER"),
        ("MOVEMENTNAME", "MVNM", "©mvn"),
        ("WORK", "TXXX", "©wrk"),
    ]:
        flac[comment] = "words"
        mp3.add(id3.Frames[frame](encoding=3, text="words", **{"desc": comment} if frame == "TXXX" else {}))
        m4a[item] = [b"words" if item.startswith("-") else "words"]
    for file in (flac, mp3, m4a):
        file.save()

    for other in (Path(mp3.filename), Path(m4a.filename)):
        assert lost(other, Path(flac.filename)) == []
        assert lost(Path(flac.filename), other) == []


def test_another_value_is_no_loss(fresh):
    copy = tagged(fresh("mp3"), title="One", lyrics="la")
    keeper = tagged(fresh("flac"), title="Two")

    assert lost(copy, keeper) == ["the tag lyrics"]


@pytest.mark.parametrize("version", [3, 4])
@pytest.mark.parametrize(
    ("frame", "name"),
    [
        (id3.SYLT(encoding=1, lang="eng", text=[("la", 100)]), "synced_lyrics"),
        (id3.POPM(email="someone", rating=200), "rating"),
        (id3.GEOB(encoding=0, mime="x/y", desc="Serato Markers2", data=b"\1\1"), "seratomarkers2"),
        (id3.PRIV(owner="TRAKTOR4", data=b"\xff\1"), "traktor4"),
        (id3.TIPL(encoding=1, people=[["arranger", ""], ["producer", "Someone"]]), "producer"),
        (id3.COMM(encoding=1, lang="eng", desc="note", text="é"), "comment"),
    ],
)
def test_id3_frames_that_ffmpeg_passes_over_count(fresh, plain, frame, name, version):
    path = fresh("mp3")
    tags = id3.ID3(path)
    tags.add(frame)
    tags.save(v2_version=version)

    assert lost(path, plain["flac"]) == [f"the tag {name}"]


def test_an_ape_tag_on_an_mp3_counts(fresh, plain):
    tags = apev2.APEv2()
    tags.update({"MP3GAIN_MINMAX": "1,2", "Lyrics": "la"})
    path = fresh("mp3")
    tags.save(path)

    assert lost(path, plain["flac"]) == ["the tag lyrics"]


def test_an_id3_chunk_and_a_samplers_loops_in_a_wav_count(fresh, plain):
    path = fresh("wav")
    file = wave.WAVE(path)
    file.add_tags()
    file.tags.add(id3.POPM(email="someone", rating=200))
    file.save()
    path.write_bytes(path.read_bytes() + b"smpl\4\0\0\0loop")

    assert lost(path, plain["flac"]) == ["the tag rating", "the tag smplchunk"]


def test_binary_items_in_an_mp4_count(fresh, plain):
    path = fresh("m4a")
    file = mp4.MP4(path)
    file["----:com.example:cues"] = [mp4.MP4FreeForm(b"\0\1", mp4.AtomDataType.IMPLICIT)]
    file.save()

    assert lost(path, plain["flac"]) == ["the tag cues"]


def test_a_cue_sheet_still_counts_when_labels_are_left_out(fresh, plain):
    path = fresh("flac")
    file = FLAC(path)
    file["cuesheet"] = "TRACK 01 AUDIO\n  INDEX 01 00:00:00"
    file.save()

    assert decode(path).extras().without_labels().missing_from(Extras()) == ["a cue sheet"]


def test_without_labels_leaves_out_tags_and_the_cover(fresh, picture):
    assert decode(tagged(fresh("mp3"), title="One", art=picture.read_bytes())).extras().without_labels() == Extras()


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["mp3", "m4a", "opus"])
def test_chapters_are_missing_unless_the_keeper_has_the_same(plain, tmp_path, suffix):
    def with_chapters(name, second_ms):
        text = tmp_path / "chapters.txt"
        text.write_text(";FFMETADATA1\n" + CHAPTER.format(0, second_ms, "One") + CHAPTER.format(second_ms, 1000, "Two"))
        return ffmpeg(plain["wav"], tmp_path / name, "-i", text, "-map_chapters", "1")

    copy = with_chapters(f"copy.{suffix}", 400)

    assert lost(copy, with_chapters("same.mka", 400)) == []
    assert lost(copy, with_chapters("other.mka", 700)) == ["chapters"]


def test_other_streams_are_missing_even_from_a_keeper_that_has_some(plain, tmp_path):
    subtitles = tmp_path / "a.srt"
    subtitles.write_text("1\n00:00:00,000 --> 00:00:01,000\nla\n")
    inputs = ("-f", "lavfi", "-i", "testsrc=s=32x32:r=1:d=1", "-i", subtitles, "-attach", subtitles)
    options = "-map 1 -map 0 -map 0 -map 2 -c:v mpeg4 -metadata:s:t mimetype=text/plain"
    film = ffmpeg(plain["wav"], tmp_path / "film.mkv", *inputs, *options.split())

    assert lost(film, film) == ["video", "another audio track", "subtitles", "an attachment"]


def test_the_libsndfile_decoder_reads_every_tag_of_an_ogg(fresh, picture):
    path = tagged(fresh("ogg"), title="One", lyrics="la " * 999, art=picture.read_bytes())

    assert sndfile.decode(path).extras().missing_from(Extras()) == ["a cover", "the tag lyrics", "the tag title"]


def test_extras_cross_from_the_decoder_process_at_any_point_in_the_audio(fresh):
    path = tagged(fresh("flac"), title="One")
    expected = decode(path).extras()
    audio = File.at(path).audio(load_plugins())

    assert audio.extras() == expected
    next(audio.blocks)
    assert audio.extras() == expected
    deque(audio.blocks)
    assert pickle.loads(pickle.dumps(audio.extras())) == expected


@pytest.mark.parametrize("suffix", ["flac", "mp3", "m4a", "ogg", "wv", "wav"])
def test_damaged_tags_raise_nothing(fresh, suffix):
    path = tagged(fresh(suffix), **every_field())
    data = np.frombuffer(path.read_bytes(), np.uint8)
    random = np.random.default_rng(0)

    for _ in range(50):
        damaged = data.copy()
        damaged[random.integers(-3000, 3000, 30)] = random.integers(0, 256, 30)
        path.write_bytes(damaged[: random.choice([len(data), random.integers(3000)])])
        assert isinstance(Extras.of(hidden_tags(path)), Extras)
