"""One library, used by its owner and by someone who may not write to it, or from two hosts."""

import os
import sqlite3
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing

import pytest

from acd_core import Clip, Library, LibraryError
from acd_core.cli.demo_music import RATE_HZ
from acd_core.storage.catalogue import Catalogue
from tests.helpers.libraries import holders
from tests.helpers.sounds import seconds


@pytest.fixture
def add(tmp_path, tunes):
    """A function that adds a tune as the owner and closes the library, leaving no log. The first tune is added."""

    def add(number):
        with Library(tmp_path, jobs=1) as library:
            library.add(Clip(seconds(tunes[number], 4, 11), RATE_HZ, name=f"tune{number}"))

    add(0)
    return add


@pytest.fixture
def read_only(tmp_path, monkeypatch):
    """A function that opens a Library or a Catalogue as a user who may not write to it."""

    def open_read_only(library_class):
        with monkeypatch.context() as patch:
            patch.setattr(os, "access", lambda *_: False)
            return library_class(tmp_path)

    return open_read_only


@pytest.fixture
def move_to(monkeypatch):
    """A function that makes this process seem to run on the named host."""
    return lambda host: monkeypatch.setattr("acd_core.storage.hosts.this_host", lambda: (host, host))


def test_a_read_only_user_sees_what_the_owner_has_changed(tmp_path, add, read_only, tunes):
    with read_only(Library) as reader:
        assert holders(reader, tunes[0]) == ["tune0"]

        add(1)
        with Library(tmp_path) as owner:
            owner.remove("tune0")

            assert holders(reader, tunes[0]) == []
        assert holders(reader, tunes[1]) == ["tune1"]


@pytest.mark.slow
def test_the_owner_waits_for_a_read_only_user_to_finish_a_query(add, read_only):
    reader = read_only(Catalogue)
    with ThreadPoolExecutor() as threads:
        with reader.transaction():
            adding = threads.submit(add, 1)
            wait([adding], timeout=0.7)

            assert not adding.done()
        adding.result()
    with reader.transaction():
        assert len(reader.entries()) == 2


def test_a_write_that_does_not_wait_is_not_called_damage(tmp_path, add, read_only):
    reader = read_only(Catalogue)
    with pytest.raises(LibraryError, match="try again"), reader.transaction():
        with closing(sqlite3.connect(tmp_path / "library.sqlite")) as other:
            other.executescript("DELETE FROM neural_model")
        reader.entries()


def test_a_second_host_may_read_but_not_write_until_the_first_has_finished(tmp_path, add, move_to):
    move_to("first")
    first = Library(tmp_path)
    move_to("second")
    with Library(tmp_path) as second:
        assert len(second.entries()) == 1
        with pytest.raises(LibraryError, match="in use on the host first"):
            second.remove("tune0")

        first.close()

        assert second.remove("tune0") == ["tune0"]


def test_a_second_host_is_refused_rather_than_given_stale_answers(tmp_path, add, move_to):
    move_to("first")
    with Library(tmp_path) as first:
        first.remove("tune0")
        move_to("second")

        with pytest.raises(LibraryError, match="in use on the host first"):
            Library(tmp_path)
