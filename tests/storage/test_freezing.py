"""While a cluster works, the library is frozen, so that workers on other machines can read it safely."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from acd_core import LibraryError
from acd_core.storage.catalogue import Catalogue, freezing


def test_a_frozen_library_stays_as_it_was_while_it_is_written_to(empty, music):
    def n_files_seen_from_another_machine():
        with closing(Catalogue(empty.directory, frozen=True).database) as database:
            return database.execute("SELECT count(*) FROM files").fetchone()[0]

    empty.add(music / "tune0.flac")
    with freezing(empty.directory), closing(sqlite3.connect(empty.directory / "library.sqlite")) as other:
        empty.add(music)
        other.execute("PRAGMA wal_checkpoint(PASSIVE)")
        assert n_files_seen_from_another_machine() == 1
    with freezing(empty.directory):
        assert n_files_seen_from_another_machine() == 3


def test_a_worker_that_cannot_see_the_library_asks_for_a_shared_disk(empty):
    with pytest.raises(LibraryError, match="a disk that all of them share"):
        Catalogue(empty.directory / "elsewhere", frozen=True)


def test_a_second_freeze_waits_for_the_first_without_holding_up_writers(empty, music):
    def freeze():
        with freezing(empty.directory):
            return len(Catalogue(empty.directory, frozen=True).entries())

    with ThreadPoolExecutor() as threads:
        with freezing(empty.directory):
            empty.add(music / "tune0.flac")
            second = threads.submit(freeze)
            empty.add(music)
            assert not second.done()

        assert second.result(timeout=30) == 3
