"""The choice of a keeper, given made-up results of the close comparison."""

from types import SimpleNamespace

from acd_core.comparing.observations import Observations
from acd_core.duplicates.best_copies import find_keepers


def test_a_series_of_ties_moves_the_keeper_only_one_step():
    # Every pair compares as equal, and each copy would rather be kept than the one before it.
    entries = {number: SimpleNamespace(recording=number, damaged=False) for number in range(4)}
    search = SimpleNamespace(
        pairs_where=lambda condition: [(1, 0), (2, 1), (3, 2)], unedited_labels=lambda: dict.fromkeys(entries, 0)
    )
    close = SimpleNamespace(compare=list, whole=lambda copy, candidate: Observations())
    policy = SimpleNamespace(likeliest_best=lambda copies: entries[0], prefer=lambda entry: 0)
    rules = SimpleNamespace(is_better=lambda one, other: one.recording == other.recording + 1, best_first=list)

    assert find_keepers(search, close, entries, policy, rules) == {1: [0, 2, 3]}
