import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from acd_core import Audio, Block, Library, hookimpl
from acd_core.cli.demo_music import RATE_HZ
from acd_core.neural import segments
from acd_core.neural.model import OnnxDescriptor, shipped_model
from acd_core.neural.neighbours import Exact
from tests.helpers.programs import acd, ffmpeg
from tests.helpers.sounds import seconds, write


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """An environment in which pip has installed tests/outside_plugin."""
    site = tmp_path_factory.mktemp("site")
    install = [sys.executable, "-m", "pip", "install", "--no-index", "--no-build-isolation", "--target", site]
    subprocess.run([*install, Path(__file__).with_name("outside_plugin")], check=True, capture_output=True)
    return os.environ | {"PYTHONPATH": str(site)}


def test_an_installed_engine_fills_and_searches_its_own_storage(installed, tmp_path, music, tunes):
    db, query = tmp_path / "db", write(tmp_path / "query.wav", seconds(tunes[1], 8, 20))

    assert acd("index", music, "--db", db, "--engine", "peaks", env=installed).status == 0
    (record,) = acd("match", query, "--db", db, "--format", "jsonl", env=installed).records

    assert (record["reference"], record["kind"]) == (str(music / "tune1.flac"), "near-exact")
    assert (record["reference_start"], record["reference_end"]) == pytest.approx((8, 20), abs=0.1)
    acd("remove", music / "tune1.flac", "--db", db, env=installed)
    with closing(sqlite3.connect(db / "library.sqlite")) as database:
        assert database.execute("SELECT count(DISTINCT recording) FROM peaks").fetchone() == (2,)
        assert database.execute("SELECT name FROM sqlite_schema WHERE name LIKE 'neural%'").fetchall() == []
    assert "no installed plugin has an engine called 'peaks'" in acd("match", query, "--db", db).stderr


def test_dupes_works_on_an_installed_engine(installed, tmp_path, music):
    shutil.copytree(music, tmp_path, dirs_exist_ok=True)
    ffmpeg(music / "tune0.flac", tmp_path / "copy.mp3", "-b:a", "128k")

    (record,) = acd("dupes", tmp_path, "--engine", "peaks", "--format", "jsonl", env=installed).records

    assert (Path(record["query"]).name, record["kind"], record["group"]) == ("copy.mp3", "near-exact", 1)


def test_an_installed_plugin_adds_a_command(installed):
    assert acd("peaks-hop", env=installed).stdout == "0.032\n"


def test_the_python_api_does_not_import_the_command_line(tmp_path):
    script = f"import sys, acd_core; acd_core.Library({str(tmp_path)!r}); sys.exit('typer' in sys.modules)"

    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


class NpyDecoder:
    @hookimpl
    def acd_suffixes(self):
        return {".npy"}

    @hookimpl
    def acd_decode(self, path):
        return Audio(iter([Block(np.load(path)[None], RATE_HZ)])) if path.suffix == ".npy" else None


class BruteForce:
    @hookimpl
    def acd_index(self, name):
        return self if name == "brute" else None

    def build(self, vectors, path):
        vectors.tofile(path)

    def open(self, path, n_dimensions):
        return Exact(np.fromfile(path, np.float32).reshape(-1, n_dimensions))


class WrappedModel:
    @hookimpl
    def acd_descriptor(self, model):
        return OnnxDescriptor.load(model.removeprefix(b"wrapped")) if model.startswith(b"wrapped") else None


def test_the_decoder_descriptor_and_index_can_each_be_replaced(tmp_path, tunes, monkeypatch):
    monkeypatch.setattr(segments, "MIN_SEGMENT_VECTORS", 50)
    np.save(tmp_path / "tune.npy", tunes[0])
    (tmp_path / "model").write_bytes(b"wrapped" + shipped_model())

    with Library(
        tmp_path / "db", model=tmp_path / "model", plugins=[NpyDecoder(), BruteForce(), WrappedModel()]
    ) as library:
        library.use_index("brute")
        library.add(tmp_path)
        (found,) = library.match(seconds(tunes[0], 5, 10), sample_rate_hz=RATE_HZ)
        n_descriptors = library.info()["descriptors"]

    assert found.reference == str(tmp_path / "tune.npy")
    assert [path.stat().st_size for path in tmp_path.glob("db/*/segment-*")] == [n_descriptors * 64 * 4]
