import pytest

from acd_core import Tally


class SkipRecorder(Tally):
    """A subclass that knows only `skip`, and not the methods that give a reason."""

    def __init__(self):
        super().__init__()
        self.names = []

    def skip(self, name):
        super().skip(name)
        self.names.append(name)


@pytest.mark.parametrize(
    ("method", "counter"),
    [("skip_unchanged", "n_unchanged"), ("skip_not_audio", "n_not_audio"), ("skip_second_link", "n_second_links")],
)
def test_a_skip_with_a_reason_is_also_a_plain_skip(method, counter):
    tally = SkipRecorder()

    getattr(tally, method)("a.flac")

    assert getattr(tally, counter) == 1
    assert tally.n_skipped == 1
    assert tally.names == ["a.flac"]
