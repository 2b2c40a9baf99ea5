"""A copy is removable only if its keeper holds everything that it holds, at least as well."""

import csv
import os
import shutil
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from acd_core import Clip, Kind, Library, compare
from tests.helpers.pairs_of_copies import DAMAGE, ENCODINGS, LENGTH_S, RATE_HZ, encoded, music, save
from tests.helpers.programs import acd, ffmpeg


@pytest.fixture(scope="module")
def master(tmp_path_factory):
    return save(tmp_path_factory.mktemp("master") / "master.wav", music(1))


def removable(records):
    """Map the stem of each removable file to the stem of its keeper."""
    return {Path(each.query).stem: Path(each.reference).stem for each in records if each.removable}


def write_pair(master, folder, good, other, older):
    """Write the files "good" and "other", each through its own chain of encodings, and backdate the `older` one."""
    paths = {"good": encoded(master, folder / "good", *good), "other": encoded(master, folder / "other", *other)}
    os.utime(paths[older], (1, 1))


@pytest.mark.slow
@pytest.mark.parametrize("older", ["good", "other"])
@pytest.mark.parametrize(
    ("good", "other"),
    [
        (["flac"], ["mp3-128", "flac"]),
        (["flac"], ["flac -ar 96000 -sample_fmt s32"]),
        (["flac"], ["m4a -ac 6 -b:a 384k"]),
        (["flac"], ["wav"]),
        (["mp3-320"], ["mp3-128"]),
        (["mp3-128"], ["mp3-128", "mp3-320"]),
        (["mp3-128"], ["mp3-128", "flac"]),
        (["flac -ac 1"], ["flac -ac 1", "mp3 -ac 2 -b:a 128k"]),
    ],
    ids=str,
)
def test_a_copy_that_adds_nothing_is_removable_whichever_is_older(empty, master, folder, good, other, older):
    write_pair(master, folder, good, other, older)

    assert removable(empty.duplicates(folder)) == {"other": "good"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("good", "other"),
    [
        (["flac"], ["opus", "flac"]),
        (["flac"], ["mp3-320", "flac"]),
        (["mp3-320"], ["mp3-128", "flac"]),
        (["mp3-320"], ["opus -b:a 96k", "flac"]),
        (["mp3-320"], ["flac -ac 1"]),
        (["mp3-128"], ["wav -c:a pcm_u8"]),
        (["mp3-128"], ["wav -c:a adpcm_ima_wav"]),
        (["mp3 -b:a 192k"], ["mp3-128", "mp3-320"]),
        (["mp3 -b:a 128k -metadata lyrics=words"], ["flac"]),
        (["mp4 -f lavfi -i testsrc=s=32x32:r=1:d=12 -b:a 192k"], ["flac"]),
        (["mka -map 0 -map 0 -c:a flac"], ["flac"]),
    ],
    ids=str,
)
def test_a_file_that_holds_something_of_its_own_stays(empty, master, folder, good, other):
    write_pair(master, folder, good, other, older="other")

    records = empty.duplicates(folder)

    assert len(records) == 1
    assert "good" not in removable(records)


@pytest.mark.slow
@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(
    seed=st.integers(0, 3),
    damage=st.sampled_from(sorted(DAMAGE)),
    at_s=st.integers(10, 10 * LENGTH_S - 10).map(lambda tenths: tenths / 10),
    encodings=st.tuples(*[st.sampled_from(sorted(ENCODINGS))] * 2),
    older=st.sampled_from(["sound", "damaged"]),
)
def test_a_good_copy_is_never_removed_for_a_damaged_one(tmp_path_factory, seed, damage, at_s, encodings, older):
    folder = tmp_path_factory.mktemp("pair") / "music"
    folder.mkdir()
    master = save(folder.with_name("master.wav"), music(seed))
    encoded(master, folder / "sound", encodings[0])
    encoded(master, folder / "damaged", encodings[1], filters=DAMAGE[damage](at_s))
    os.utime(next(folder.glob(f"{older}.*")), (1, 1))

    with Library.temporary(jobs=1) as library:
        records = library.duplicates(folder)

    assert records
    assert "sound" not in removable(records)


@pytest.mark.slow
def test_the_reason_says_what_was_measured(empty, master, folder):
    write_pair(master, folder, ["flac"], ["mp3-128", "flac"], older="other")

    (record,) = empty.duplicates(folder)

    assert record.reason in ("nothing above 16 kHz: made from an MP3", "nothing above 17 kHz: made from an MP3")


@pytest.mark.slow
def test_of_equals_the_one_with_tags_is_kept_then_a_real_file_then_the_smaller(empty, master, folder):
    encoded(master, folder / "large", "wav")
    small = encoded(master, folder.with_name("elsewhere"), "flac")
    (folder / "link.flac").symlink_to(small)
    assert removable(empty.duplicates(folder)) == {"link": "large"}

    shutil.copy(small, folder / "small.flac")
    assert set(removable(empty.duplicates(folder)).values()) == {"small"}

    encoded(master, folder / "tagged", "aiff -write_id3v2 1 -metadata title=Song")
    assert set(removable(empty.duplicates(folder)).values()) == {"tagged"}


@pytest.mark.slow
def test_of_identical_files_with_tags_that_the_keeper_lacks_only_one_stays(empty, master, folder):
    encoded(master, folder / "a", "flac -metadata title=Song -metadata artist=Someone")
    shutil.copy(encoded(master, folder / "b", "flac -metadata lyrics=words"), folder / "c.flac")

    assert removable(empty.duplicates(folder)) == {"c": "b"}


@pytest.mark.slow
def test_a_video_is_removable_only_for_a_file_with_the_same_bytes(empty, master, folder):
    for name, picture in (("one", "testsrc"), ("other", "smptebars")):
        encoded(master, folder / name, f"mkv -f lavfi -i {picture}=s=32x32:r=1:d=12 -c:a flac")
    (record,) = empty.duplicates(folder)
    assert record.reason == "its keeper lacks video"

    shutil.copy(folder / "one.mkv", folder / "other.mkv")
    assert empty.duplicates(folder)[0].removable


@pytest.mark.slow
def test_copies_of_an_edit_are_removable_for_that_edit_and_do_not_make_it_the_original(empty, master, folder):
    encoded(master, folder / "original", "flac")
    nightcore = encoded(master, folder / "nightcore", "mp3-320", filters="asetrate=44100*1.25,aresample=44100")
    os.utime(nightcore, (1, 1))
    shutil.copy(nightcore, folder / "nightcore-again.mp3")

    records = empty.duplicates(folder)

    assert removable(records) == {"nightcore-again": "nightcore"}
    assert {each.group for each in records} == {1}
    assert [Path(each.reference).stem for each in records if each.kind.is_edited] == ["original"]


@pytest.mark.slow
def test_where_no_file_is_best_each_copy_gets_a_keeper_that_holds_all_of_it(empty, master, folder):
    encoded(master, folder / "mono", "flac -ac 1")
    encoded(master, folder / "stereo", "mp3-320")
    encoded(master, folder / "small", "mp3-128")

    assert removable(empty.duplicates(folder)) == {"small": "stereo"}


@pytest.mark.slow
def test_a_preferred_copy_is_the_reference_but_makes_no_better_one_removable(empty, master, folder):
    write_pair(master, folder, ["flac"], ["mp3-128"], older="good")

    (record,) = empty.duplicates(folder, prefer=lambda entry: not entry.lossless)

    assert Path(record.reference).stem == "other"
    assert not record.removable


@pytest.mark.slow
def test_a_pair_is_decoded_once_with_a_library_and_never_for_the_same_samples(master, folder, tmp_path):
    write_pair(master, folder, ["flac"], ["mp3-128"], older="good")
    encoded(master, folder / "same", "wav")
    with Library(tmp_path / "db", jobs=1) as library, pytest.MonkeyPatch.context() as patch:
        spy = Mock(wraps=library._reader.compare_closely)
        patch.setattr(library._reader, "compare_closely", spy)
        first = library.duplicates(folder)

        assert library.duplicates(folder) == first
        assert [Path(call.args[0].name).stem for call in spy.call_args_list] == ["other"]


@pytest.mark.slow
def test_a_clip_whose_audio_has_gone_is_not_removable(empty):
    empty.add([Clip(music(1) * gain, RATE_HZ, name) for name, gain in (("loud", 1), ("quiet", 0.5))])

    (record,) = empty.duplicates()

    assert not record.removable
    assert record.reason == "the two could not be compared closely"


@pytest.mark.slow
def test_compare_and_match_call_a_file_with_a_difference_an_edit(empty, master, tmp_path):
    swapped = encoded(master, tmp_path / "swapped", "mp3-320", filters=DAMAGE["swap"](0))
    empty.add(master)

    (compared,) = compare(swapped, master)

    assert compared.differences == ("channels swapped",)
    assert compared.kind == Kind.EDITED_EASY
    assert [match.as_match() for match in empty.match(swapped)] == [compared.as_match()]


@pytest.mark.slow
def test_a_changed_moment_in_an_excerpt_is_a_difference(tmp_path):
    song = np.concatenate([music(1), music(2)])
    excerpt = song[3 * RATE_HZ : 14 * RATE_HZ].copy()
    assert [each.differences for each in compare(excerpt, song, sample_rate_hz=RATE_HZ)] == [()]

    excerpt[4 * RATE_HZ : round(4.02 * RATE_HZ)] = 0
    assert [each.differences for each in compare(excerpt, song, sample_rate_hz=RATE_HZ)] == [("0:04.0-0:04.1 silent",)]


@pytest.mark.slow
def test_a_cut_is_named_in_the_references_time():
    song = np.concatenate([music(1), music(2), music(3)])

    records = compare(np.delete(song, slice(15 * RATE_HZ, 21 * RATE_HZ), axis=0), song, sample_rate_hz=RATE_HZ)

    (difference,) = records[0].differences
    assert difference.startswith(("0:14.", "0:15."))
    assert difference.endswith("of the reference cut")


@pytest.mark.slow
def test_the_fields_about_removal_and_differences_follow_the_matchs_own_in_json_and_csv(master, folder):
    encoded(master, folder / "good", "flac")
    ffmpeg(master, folder / "other.flac", "-af", f"{DAMAGE['swap'](0)},{DAMAGE['dropout'](5)}")

    (record,) = acd("dupes", folder, "--format", "jsonl").records
    (row,) = csv.DictReader(acd("compare", folder / "other.flac", master, "--format", "csv").stdout.splitlines())

    assert list(record)[12:16] == ["group", "removable", "reason", "differences"]
    assert record["differences"] == ["channels swapped", "0:05.0-0:05.1 silent"]
    assert list(row.items())[12] == ("differences", "channels swapped; 0:05.0-0:05.1 silent")
