"""Cached results last only as long as the code that produced them."""

import sys
from importlib import import_module

import pytest

from acd_core import Library
from acd_core.plugins import load_plugins
from acd_core.storage import code_version
from tests.helpers.sounds import seconds, write
from tests.helpers.stages import StageCounter

# A plugin that takes part in matching, and imports a package that registers nothing.
ENGINE_SOURCE = """
from acd_core import hookimpl

@hookimpl
def acd_engine():
    import acd_own_helpers
"""


@pytest.mark.slow
@pytest.mark.parametrize(("version", "searches_again"), [("old", False), ("new", True)])
def test_only_a_change_of_code_makes_dupes_search_again(empty, tmp_path, tunes, monkeypatch, version, searches_again):
    clip = seconds(tunes[0], 5, 11)
    empty.add([write(tmp_path / "loud.wav", clip), write(tmp_path / "quiet.wav", clip / 2)])
    monkeypatch.setattr("acd_core.storage.reader.code_version", lambda plugins: "old")
    empty.duplicates()
    monkeypatch.setattr("acd_core.storage.reader.code_version", lambda plugins: version)

    stages = StageCounter()
    with Library(empty.directory, jobs=1) as library:
        library.duplicates(tally=stages)

    assert ("Searching" in stages.counts) == searches_again


@pytest.mark.parametrize(
    ("changed", "matters"),
    [
        ("acd_core/library.py", True),
        ("acd_core/neural/verify.py", True),
        ("acd_core/comparing/limits.json", True),
        ("acd_own_engine/__init__.py", True),
        ("acd_own_helpers/lines.py", True),
        ("acd_core/cli/output.py", False),
        ("acd_core/__pycache__/library.pyc", False),
    ],
)
def test_the_code_version_follows_what_decides_results(tmp_path, monkeypatch, changed, matters):
    def write_module(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    def version():
        code_version._hash_packages.cache_clear()
        return code_version.code_version(plugins)

    write_module("acd_own_helpers/__init__.py", "")
    write_module("acd_own_engine/__init__.py", ENGINE_SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    plugins = load_plugins([import_module("acd_own_engine")])
    del sys.modules["acd_own_engine"]
    monkeypatch.setattr("acd_core.__path__", [str(tmp_path / "acd_core")])
    before = version()

    write_module(changed, ENGINE_SOURCE + "LIMIT = 2\n")

    after = version()
    code_version._hash_packages.cache_clear()
    assert (after != before) == matters
