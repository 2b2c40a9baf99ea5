"""Floors for the default engine's accuracy on hard copies, so that a change which harms matching fails a test.

The set is hard enough that some copies are missed. It measured a micro-AP of 0.797, and at the default threshold
104 of the 144 copies (0.722), all placed rightly, with no false match. Each floor lies a few queries lower, to leave
room for the rounding of other processors and codec versions. Raise the floors when matching improves.

For scale, low effort gives a micro-AP of 0.469 and a recall of 0.431. Without the restorer they are 0.679 and 0.458.
"""

from dataclasses import dataclass

import numpy as np
import pytest

from acd_core import DEFAULT_THRESHOLD, Library, Match
from acd_core.cli.demo_music import RATE_HZ
from tests.neural.synthetic_set import N_COPIES, Query, make_set

pytestmark = pytest.mark.slow


@dataclass(frozen=True)
class Answer:
    """The best match between one query and one reference."""

    query: Query
    match: Match

    @property
    def is_right(self):
        return self.match.reference == self.query.reference

    @property
    def placement_error_s(self):
        """How far from the truth the match places the middle of the copy in the reference."""
        start_s, end_s, original_start_s, original_end_s = self.query.take.spans
        found_s = self.match.reference_start + ((start_s + end_s) / 2 - self.match.query_start) * self.match.tempo
        return abs(found_s - (original_start_s + original_end_s) / 2)


def ranked_answers(library, queries):
    """Return the answers to all the queries in one list, with the highest score first."""
    answers = []
    for query in queries:
        matches = library.match(query.take.samples, sample_rate_hz=RATE_HZ, threshold=0)
        best_by_reference = {match.reference: match for match in sorted(matches, key=lambda match: match.score)}
        answers += [Answer(query, match) for match in best_by_reference.values()]
    return sorted(answers, key=lambda answer: -answer.match.score)


def micro_average_precision(answers):
    """Average the precision at the rank of each copy, where a copy that was never found counts as 0."""
    is_right = np.array([answer.is_right for answer in answers])
    precisions = is_right.cumsum() / np.arange(1, len(answers) + 1)
    return precisions[is_right].sum() / N_COPIES


@pytest.fixture(scope="module")
def answers():
    references, queries = make_set(seed=0)
    with Library.temporary(jobs=1) as library:
        library.add(references)
        return ranked_answers(library, queries)


@pytest.fixture
def reported(answers):
    return [answer for answer in answers if answer.match.score >= DEFAULT_THRESHOLD]


def test_copies_rank_above_other_sounds(answers):
    assert micro_average_precision(answers) >= 0.77


def test_most_copies_reach_the_default_threshold(reported):
    assert sum(answer.is_right for answer in reported) / N_COPIES >= 0.69


def test_nearly_every_match_at_the_default_threshold_is_right(reported):
    assert np.mean([answer.is_right for answer in reported]) >= 0.985


def test_reported_copies_are_placed_within_a_tenth_of_a_second(reported):
    assert np.mean([answer.placement_error_s < 0.1 for answer in reported if answer.is_right]) >= 0.97
