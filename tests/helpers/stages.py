"""Shows how much work a job did in each of its stages."""

from collections import Counter

from acd_core import Tally


class StageCounter(Tally):
    """Counts the steps of each stage, and calls `before_first_search` as the first "Searching" stage begins."""

    def __init__(self, before_first_search=lambda: None):
        super().__init__()
        self.counts = Counter()
        self._before_first_search = before_first_search

    def track(self, steps, stage, total):
        if stage == "Searching" and stage not in self.counts:
            self._before_first_search()
        self.counts[stage] += total
        return iter(steps)
