import numpy as np
import pytest

from acd_core.scoring import equal_error_rate, retrieval


def test_retrieval_never_counts_the_querys_own_recording():
    places = np.array([0, 0.1, 5, 1, 1.5])

    figures = retrieval(np.abs(places[:, None] - places), list("aaabb"), ["take", "take", "x", "y", "z"])

    # The first two clips each rank the third clip third. That clip ranks them last. Each b ranks the other b first.
    assert figures["map"] == pytest.approx((1 / 3 + 1 / 3 + (1 / 3 + 2 / 4) / 2 + 1 + 1) / 5)
    assert figures["precision_at_1"] == pytest.approx(2 / 5)
    assert figures["precision_at_25"] == pytest.approx(6 / 25 / 5)


def test_retrieval_ranks_the_wrong_clips_first_in_a_tie():
    assert retrieval(np.zeros((4, 4)), list("aabb"), list("wxyz"))["precision_at_1"] == 0


@pytest.mark.parametrize(
    ("scores", "rate"),
    [(range(8), 0), (range(8, 0, -1), 1), ([1] * 8, 0.5), ([0, 1, 2, 5, 3, 6, 7, 8], 0.25)],
)
def test_the_equal_error_rate(scores, rate):
    assert equal_error_rate(np.array(scores), np.arange(8) >= 4) == pytest.approx(rate)
