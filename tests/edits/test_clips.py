import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from acd_core.edits import Cutter


@pytest.mark.slow
@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(lengths=st.lists(st.integers(0, 900), min_size=1, max_size=8), n_parts=st.integers(1, 9))
def test_clips_begin_and_end_with_sound_however_it_arrives(lengths, n_parts):
    audio = np.concatenate([np.full(length, number % 2, np.float32) for number, length in enumerate(lengths)])
    cutter = Cutter(length_s=4, rate_hz=100, silence_db=-60)

    clips = [(start_s, clip.tolist()) for start_s, clip in cutter.cut(np.array_split(audio, n_parts))]

    assert clips == [(start_s, clip.tolist()) for start_s, clip in cutter.cut([audio])]
    for start_s, clip in clips:
        assert clip[0] == 1
        assert clip[-1] == 1
        assert clip == audio[round(start_s * 100) :][: len(clip)].tolist()
    if not clips:
        assert audio.sum() < 25 * len(lengths)
