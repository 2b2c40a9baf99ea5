"""An upgrade gives recordings new numbers, and a change to the code outdates what was found."""

import sys
from importlib import import_module
from pathlib import Path

import pytest

from acd_core import Library, Tally
from acd_core.plugins import load_plugins
from acd_core.storage import code_version
from tests.helpers.sounds import seconds, write


@pytest.fixture
def held(empty, tmp_path, tunes):
    """Entries by name. They are indexed against the order of their names, which is the order that an upgrade takes."""
    one, other = (seconds(tune, 5, 11) for tune in tunes[:2])
    for name, audio in {"c": one, "b": one / 2, "a": other}.items():
        empty.add(write(tmp_path / f"{name}.wav", audio))
    return {Path(entry.path).stem: entry for entry in empty.entries()}


class Stages(Tally):
    """Notes the stages of a job, and runs `first` as the first search begins."""

    def __init__(self, first=lambda: None):
        super().__init__()
        self.seen, self.first = [], first

    def track(self, steps, stage, total):
        if stage == "Searching" and stage not in self.seen:
            self.first()
        self.seen.append(stage)
        return steps


def names(records):
    return [{Path(each.query).stem, Path(each.reference).stem} for each in records]


def test_entries_held_across_an_upgrade_still_stand_for_their_files(empty, held, other_model):
    empty.upgrade(other_model)

    assert names(empty.compare([(held["b"], held["a"]), (held["b"], held["c"])])) == [{"b", "c"}]


def test_an_entry_whose_audio_has_left_is_reported(empty, held):
    empty.remove(held["c"].path)

    empty.compare([(held["b"], held["c"])], tally=(tally := Tally()))

    assert list(tally.failures) == [held["c"].path]


def test_an_upgrade_during_a_search_pairs_no_wrong_files(empty, held, other_model):
    with Library(empty.directory, jobs=1) as other:
        records = empty.duplicates(tally=Stages(first=lambda: other.upgrade(other_model)))

    assert names(records) == [{"b", "c"}]


@pytest.mark.parametrize(("version", "searches_again"), [("old", False), ("new", True)])
def test_findings_last_as_long_as_the_code(empty, held, monkeypatch, version, searches_again):
    monkeypatch.setattr("acd_core.storage.reader.code_version", lambda plugins: "old")
    empty.duplicates()
    monkeypatch.setattr("acd_core.storage.reader.code_version", lambda plugins: version)

    with Library(empty.directory, jobs=1) as library:
        library.duplicates(tally=(stages := Stages()))

    assert ("Searching" in stages.seen) == searches_again


@pytest.mark.parametrize(
    ("changed", "matters"),
    [
        ("acd_core/judge.py", True),
        ("acd_core/neural/verify.py", True),
        ("acd_core/comparing/limits.json", True),
        ("acd_own_engine/__init__.py", True),
        ("acd_own_helpers/lines.py", True),
        ("acd_core/cli/output.py", False),
        ("acd_core/__pycache__/judge.pyc", False),
    ],
)
def test_the_code_version_follows_what_decides_results(tmp_path, monkeypatch, changed, matters):
    def put(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    def version():
        code_version._hash_packages.cache_clear()
        return code_version.code_version(plugins)

    put("acd_own_helpers/__init__.py", "")
    put("acd_own_engine/__init__.py", ENGINE)
    monkeypatch.syspath_prepend(tmp_path)
    plugins = load_plugins([import_module("acd_own_engine")])
    del sys.modules["acd_own_engine"]
    monkeypatch.setattr("acd_core.__path__", [str(tmp_path / "acd_core")])
    before = version()

    put(changed, ENGINE + "LIMIT = 2\n")

    after = version()
    code_version._hash_packages.cache_clear()
    assert (after != before) == matters


ENGINE = """
from acd_core import hookimpl

@hookimpl
def acd_engine():
    import acd_own_helpers
"""
