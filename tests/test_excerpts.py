import numpy as np
import pytest

from acd_core.excerpts import cut


@pytest.mark.parametrize(
    ("span_s", "plain", "padded"),
    [
        ((1, 4), [2, 3, 4], [2, 3, 4]),
        ((-2, 1), [1], [0, 0, 1]),
        ((3, 7), [4, 5], [4, 5, 0, 0]),
        ((-3, -1), [], [0, 0]),
        ((6, 8), [], [0, 0]),
    ],
)
def test_a_span_beyond_the_audio_is_shorter_unless_it_is_padded(span_s, plain, padded):
    parts = [np.float32([1, 2]), np.float32([3, 4, 5])]

    assert cut(iter(parts), [span_s], rate_hz=1)[0].tolist() == plain
    assert cut(iter(parts), [span_s], rate_hz=1, padded=True)[0].tolist() == padded
