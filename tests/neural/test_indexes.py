"""Index files: building, merging, damage, and changing from one kind to another."""

import math
import os
import resource
import shutil
import sqlite3
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from acd_core import Clip, Library, UsageError
from acd_core.cli.demo_music import RATE_HZ, compose
from acd_core.neural import segments
from acd_core.neural.features import Features
from acd_core.neural.sketch import Sketch, window
from acd_core.neural.store import SCHEMA, Store
from tests.helpers.libraries import Spy, holders
from tests.helpers.programs import acd
from tests.helpers.sounds import seconds

pytestmark = pytest.mark.slow

both_kinds = pytest.mark.parametrize("index", ["annoy", "faiss"])


@pytest.fixture(autouse=True)
def small_segments(monkeypatch):
    monkeypatch.setattr(segments, "MIN_SEGMENT_VECTORS", 50)


def files(library):
    return list(library.directory.glob("*/segment-*"))


@both_kinds
def test_index_segments_are_built_merged_and_rebuilt(empty, index, monkeypatch):
    monkeypatch.setattr("acd_core.segments.MERGE_RATIO", 4)
    empty.use_index(index)
    clips = [Clip(compose(number, 15), RATE_HZ, str(number)) for number in range(13)]
    counts = []
    for clip in clips:
        empty.add(clip)
        counts.append(empty.info()["index_segments"])
    assert counts[:2] == [0, 1]
    assert max(counts) == 2
    empty.remove([clip.name for clip in clips[:6]])

    for removed in clips[:6]:
        assert holders(empty, removed.samples) == []
    for kept in clips[6:]:
        assert holders(empty, kept.samples) == [kept.name]
    assert len(files(empty)) == empty.info()["index_segments"]


@both_kinds
@pytest.mark.parametrize("damage", [lambda data: data[: 268 * 10], lambda data: data[::-1]], ids=["cut", "same size"])
def test_a_damaged_index_file_is_never_opened(tmp_path, music, tunes, index, damage):
    with Library(tmp_path) as library:
        library.use_index(index)
        library.add(music)
        (segment,) = files(library)
    before = segment.stat()
    segment.write_bytes(damage(segment.read_bytes()))
    os.utime(segment, ns=(before.st_atime_ns, before.st_mtime_ns))

    with Library(tmp_path) as library:
        assert holders(library, tunes[2]) == ["tune2.flac"]
        library.add(music)
        assert not segment.exists()
        assert library.info()["index_segments"] == 1


def test_a_copied_library_keeps_its_index_and_checks_it_only_until_the_next_write(
    empty, tmp_path, music, tunes, monkeypatch
):
    empty.add(music)
    empty.close()
    with Library(shutil.copytree(empty.directory, tmp_path / "copy")) as copy:
        copy.add(music)
    monkeypatch.delattr("acd_core.segments._checksum")

    with Library(tmp_path / "copy") as copy:
        assert holders(copy, tunes[1]) == ["tune1.flac"]
        assert files(copy)[0].name == files(empty)[0].name


def test_the_index_changes_without_decoding_even_under_a_reader(tmp_path, music, tunes):
    spy = Spy()
    with Library(tmp_path, jobs=1, plugins=[spy]) as library, Library(tmp_path) as reader:
        library.add(music)
        sizes = []
        for index in ("annoy", "faiss", "annoy"):
            library.use_index(index)
            sizes += [file.stat().st_size for file in files(library)]
            assert reader.info()["index"] == index
            assert holders(reader, tunes[0]) == ["tune0.flac"]
        with pytest.raises(UsageError, match="no installed plugin has an index called 'hnsw'"):
            library.use_index("hnsw")

        assert len(spy.names) == 3
        assert library.info()["index"] == "annoy"
        assert len(files(library)) == 1
        assert sizes[1] != sizes[0]
        assert sizes[2] == sizes[0]


def test_the_index_is_chosen_on_the_command_line_and_outlives_an_upgrade(tmp_path, music, other_model):
    db = ("--db", tmp_path / "db")
    assert acd("index", *db).status == 2
    assert acd("index", "--index", "faiss", *db).status == 1

    assert acd("index", music, "--index", "faiss", *db).status == 0
    assert acd("upgrade", "--model", other_model, *db).status == 0
    assert acd("info", "--format", "jsonl", *db).records[0]["index"] == "faiss"
    assert acd("index", "--index", "annoy", *db).status == 0
    assert acd("info", "--format", "jsonl", *db).records[0]["index"] == "annoy"


@pytest.mark.parametrize(("limit", "least"), [("MAX_SEGMENT_VECTORS", 50), ("_EXACT_VECTORS", 10**6)])
def test_places_are_right_after_silence_and_across_parts(empty, tunes, monkeypatch, limit, least):
    monkeypatch.setattr(segments, limit, 100)
    monkeypatch.setattr(segments, "MIN_SEGMENT_VECTORS", least)
    silence = np.zeros(7 * RATE_HZ)
    empty.add(
        [Clip(np.concatenate([silence, seconds(tune, 0, 9), silence, seconds(tune, 9, 40)]), RATE_HZ) for tune in tunes]
    )
    empty.add(Clip(silence, RATE_HZ))

    starts_s = [empty.match(seconds(tune, 20, 25), sample_rate_hz=RATE_HZ)[0].reference_start for tune in tunes]

    assert starts_s == pytest.approx([34] * 4, abs=0.1)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(1, 100), st.integers(-20, 20), st.integers(1, 12))
def test_an_excerpt_is_that_part_of_what_was_stored(n_rows, first, n_windows):
    rng = np.random.default_rng(n_rows)
    descriptors = rng.integers(-127, 128, (math.ceil(n_rows / 8), 64), np.int8)
    packed = rng.integers(0, 256, (n_rows, 16), np.uint8)
    database = sqlite3.connect(":memory:")
    database.executescript(";".join(SCHEMA))
    store = Store(database, n_dimensions=64, window_frames=16)
    store.put(5, Features(descriptors, Sketch(packed)))

    (some_descriptors,), (some_rows,) = store.excerpts([5], [first], n_windows)

    assert np.array_equal(some_descriptors, window(descriptors, first, first + n_windows))
    assert np.array_equal(some_rows, window(packed, 8 * first, 8 * (first + n_windows)))
    assert np.array_equal(store.features(5).sketch.packed, packed)


def test_a_lack_of_room_for_an_index_is_an_error_and_not_a_crash(tmp_path):
    script = "import numpy, pathlib; from acd_core.neural.annoy_index import Annoy"
    script += "; Annoy().build(numpy.random.rand(5000, 64).astype('f'), pathlib.Path('segment'))"
    limited = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (1_500_000, 1_500_000))

    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, preexec_fn=limited, capture_output=True)

    assert done.returncode == 1
    assert b"File too large" in done.stderr


def test_a_folder_that_no_index_could_be_opened_in_is_refused_at_once(tmp_path):
    with pytest.raises(UsageError, match="UTF-8"):
        Library(tmp_path / os.fsdecode(b"caf\xe9"))
