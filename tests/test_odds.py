import math

import pytest

from acd_core.odds import BASE_LIBRARY_S, BASE_QUERY_S, Chances, log_odds, probability


@pytest.mark.parametrize(("exponent", "chances"), [(1, 300), (0.5, 30)])
def test_the_exponent_applies_to_the_library_and_not_to_the_query(exponent, chances):
    assert Chances(exponent).log(3 * BASE_QUERY_S, 100 * BASE_LIBRARY_S) == pytest.approx(math.log(chances))


@pytest.mark.parametrize("value", [-20, 0, 2.2, 16])
def test_log_odds_undoes_probability(value):
    assert log_odds(probability(value)) == pytest.approx(value, abs=1e-6)
