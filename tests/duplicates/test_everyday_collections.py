"""Each test covers a fault that users of other fingerprinters report. Other test files go into more depth."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from acd_core import Kind, Library, compare
from acd_core.cli.demo_music import RATE_HZ, compose
from tests.helpers.programs import ffmpeg
from tests.helpers.sounds import hiss, seconds, write


@pytest.fixture(scope="module")
def long_file(tmp_path_factory, tunes):
    """A library and its one file, which lasts eight minutes and ends with the 40 s of the first tune."""
    folder = tmp_path_factory.mktemp("long").resolve()
    audio = np.concatenate([np.tile(compose(7, 55), 8), tunes[0]])
    with Library(folder / "db", effort="low") as library:
        library.add(write(folder / "long.wav", audio))
        yield library, folder / "long.wav"


@pytest.mark.slow
def test_silence_and_a_shared_intro_group_nothing_and_a_pair_can_be_called_distinct(empty, tmp_path, tunes):
    intro = np.concatenate([np.zeros(20 * RATE_HZ), seconds(tunes[3], 0, 8)])
    files = [write(tmp_path / f"{number}.wav", np.concatenate([intro, tunes[number]])) for number in range(2)]

    assert [record.group for record in empty.duplicates(files)] == [None]
    empty.mark_distinct(*files)
    assert empty.duplicates(files) == []


@pytest.mark.parametrize("length_s", [0.3, 0.6, 1])
def test_samples_of_a_second_or_less_are_compared(empty, tmp_path, tunes, length_s):
    files = [write(tmp_path / f"{n}.wav", seconds(tune, 4, 4 + length_s)) for n, tune in enumerate(tunes)]
    copy = ffmpeg(files[0], tmp_path / "copy.mp3", "-b:a", "96k")

    assert [(each.query, each.reference) for each in empty.duplicates([*files, copy])] == [(str(copy), str(files[0]))]


@pytest.mark.slow
def test_an_excerpt_from_late_in_a_file_matches_and_its_times_do_not_wrap(long_file, tunes):
    library, _ = long_file

    (found,) = library.match(seconds(tunes[0], 20, 30), sample_rate_hz=RATE_HZ)

    assert (found.reference_start, found.reference_end) == pytest.approx((460, 470), abs=0.2)


@pytest.mark.slow
def test_a_whole_file_matches_itself_once_to_its_end_in_little_memory(long_file):
    library, path = long_file
    tracemalloc.start()
    try:
        (found,) = library.match(path)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    assert found.kind == Kind.EXACT
    assert found.query_end == 480
    assert found.reference_end == 480
    # The decoded file would take this much as 32-bit samples.
    assert peak_bytes < 480 * RATE_HZ * 4


@pytest.mark.slow
def test_unknown_audio_gets_no_answer_and_a_low_score(library, tunes):
    strangers = [tunes[3], hiss(0, 10)]

    assert all(each.score < 0.5 for each in library.match(strangers, sample_rate_hz=RATE_HZ, threshold=0))


@pytest.mark.slow
def test_swapping_the_files_keeps_the_answer(tunes):
    bar = seconds(tunes[0], 4, 8)

    (one,) = compare(bar, tunes[0], sample_rate_hz=RATE_HZ)
    (other,) = compare(tunes[0], bar, sample_rate_hz=RATE_HZ)

    assert (one.reference_start, one.reference_end) == pytest.approx((other.query_start, other.query_end), abs=0.1)


@pytest.mark.slow
def test_a_loop_has_a_record_for_each_time_round(tunes):
    loop = np.tile(seconds(tunes[0], 4, 8), 10)

    assert len(compare(loop, tunes[0], sample_rate_hz=RATE_HZ)) == 10


@pytest.mark.slow
def test_a_folder_gives_every_duplicate_its_kind_and_the_best_copy_and_gone_files_can_be_removed(
    empty, tmp_path, tunes
):
    best = write(tmp_path / "in/song.flac", seconds(tunes[0], 0, 15))
    ffmpeg(best, best.with_suffix(".mp3"), "-b:a", "160k")
    ffmpeg(best, best.with_suffix(".mkv"), "-f", "lavfi", "-i", "testsrc=s=32x32:r=1:d=15", "-c:a", "copy")

    records = empty.duplicates(best.parent)

    assert {Path(each.query).suffix: each.kind for each in records} == {".mkv": Kind.EXACT, ".mp3": Kind.NEAR_EXACT}
    assert {each.reference for each in records} == {str(best)}
    assert [Path(entry.path).suffix for entry in empty.entries()] == [".flac", ".mkv", ".mp3"]
    best.unlink()
    assert empty.remove(best) == [str(best)]


@pytest.mark.slow
def test_a_long_query_gives_every_source_with_its_times(library, tunes):
    found = library.match(np.concatenate([seconds(tune, 10, 20) for tune in tunes]), sample_rate_hz=RATE_HZ)

    places = sorted((Path(each.reference).stem, round(each.query_start), round(each.query_end)) for each in found)
    assert places == [("tune0", 0, 10), ("tune1", 10, 20), ("tune2", 20, 30)]
