"""Tests of what the learning plugins share: windows, lists of classes, and the cache of vectors."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from acd_core import Block, DecodeError, InputError, Sound, Tally
from acd_core.windows import Windows
from acd_learning.classes import merged, read_examples
from acd_learning.vectors import VectorCache
from tests.helpers.sounds import hiss, write


@pytest.mark.slow
@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(1, 20_000), st.lists(st.integers(0, 20_000), max_size=4))
def test_windows_cover_the_audio_however_it_arrives(n_samples, cuts):
    samples = np.linspace(0.1, 1, n_samples, dtype=np.float32)
    sounds = [Sound(Block(samples[None, a:b], 1000), samples[:0]) for a, b in pairwise([0, *sorted(cuts), None])]

    windows = list(Windows(1000, 4, 2).cut(sounds))

    assert windows[0].start_s == 0
    assert windows[-1].end_s > n_samples / 1000 - 0.102
    for start_s, end_s, window in windows:
        assert window == pytest.approx(samples[round(start_s * 1000) : round(end_s * 1000)], abs=1e-4)
        assert len(window) == min(4000, n_samples)


def test_windows_follow_a_change_of_rate_and_leave_out_silence():
    parts = ((np.ones(3000), 1000), (np.zeros(12_000), 2000), (np.ones(9000), 3000))
    sounds = [Sound(Block(samples[None].astype(np.float32), rate_hz), samples[:0]) for samples, rate_hz in parts]

    assert [window[:2] for window in Windows(1000, 4, 4).cut(sounds)] == [(0, 4), (8, 12)]


@pytest.mark.parametrize(
    "text",
    [
        "file,label\nDogs/a.wav,dogs\nrain/deep/b.wav,rain\n",
        '\ufeffFile ; Category ;notes\r\n"Dogs/a.wav"; Dogs ;\r\n\r\nrain/deep/b.wav;RAIN;x\r\n',
        "My sounds\nclass\tfile\ndogs\tDogs/a.wav\nrain\t./rain/deep/b.wav",
    ],
)
def test_a_list_as_people_save_it_says_what_the_folders_do(tmp_path, text):
    for name in ("Dogs/a.wav", "rain/deep/b.wav"):
        write(tmp_path / name, hiss(0))
    (tmp_path / "list.csv").write_text(text)

    assert read_examples(tmp_path / "list.csv", Tally()) == read_examples(tmp_path, Tally())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,label\na,b", "no header row with the columns file"),
        ("file,label\n", "lists no files"),
        ("file,label\n,dog", "line 2: the file has no usable name"),
        ("file,label,class\na,b,c", "both label and class"),
        ("file,label\na,dog\na,cat", "labelled both 'dog' and 'cat'"),
    ],
)
def test_a_bad_list_is_refused_with_the_cause(tmp_path, text, cause):
    (tmp_path / "list.csv").write_text(text)

    with pytest.raises(InputError, match=cause):
        merged(read_examples(tmp_path / "list.csv", Tally()))


def test_vectors_resume_and_a_bad_file_costs_only_itself(tmp_path):
    asked = []
    keys = {name: name.encode() for name in ("a", "bad", "c", "d")}

    def describe(name):
        asked.append(name)
        if name == "bad":
            raise DecodeError("no")
        if asked == ["a", "bad", "c"]:
            raise KeyboardInterrupt
        return np.full(2, ord(name))

    with pytest.raises(KeyboardInterrupt):
        VectorCache(tmp_path / "v", "one", describe).of(keys, Tally())
    tally = Tally()
    found = VectorCache(tmp_path / "v", "one", describe).of(keys, tally)
    VectorCache(tmp_path / "v", "another", describe).of({"a": b"a"}, Tally())

    assert {name: vector.tolist() for name, vector in found.items()} == {"a": [97, 97], "c": [99, 99], "d": [100, 100]}
    assert asked[3:] == ["bad", "c", "d", "a"]
    assert tally.failures == {"bad": "no"}
    assert tally.n_unchanged == 1
