from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.cluster.hierarchy import DisjointSet

from acd_core.storage.components import connected_components


def test_members_are_joined_through_others_and_a_member_without_pairs_stands_alone():
    components = connected_components("abcd", [("a", "b"), ("b", "d"), ("d", "a")])

    assert sorted(map(sorted, components)) == [["a", "b", "d"], ["c"]]


def test_an_outsider_joins_nothing():
    assert connected_components("ab", [("a", "x"), ("x", "b")]) == [["a"], ["b"]]


def test_the_order_of_the_pairs_does_not_change_the_order_of_the_members():
    assert connected_components("abcd", [("d", "c"), ("d", "a")]) == [["a", "c", "d"], ["b"]]


@settings(derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 19), st.integers(0, 19))))
def test_the_components_are_those_that_scipy_finds(pairs):
    sets = DisjointSet(range(20))
    for pair in pairs:
        sets.merge(*pair)

    assert connected_components(range(20), pairs) == sorted(map(sorted, sets.subsets()))
