"""Plugins are found by entry point, are asked in the promised order, and can replace each part of acd."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pluggy
import pytest

from acd_core import AcdError, Audio, Block, Library, hookimpl
from acd_core.cli.demo_music import RATE_HZ
from acd_core.decoding import decoder_client
from acd_core.neural import segments
from acd_core.neural.exact import Exact
from acd_core.neural.features import INT8_SCALE
from acd_core.neural.model import OnnxDescriptor, shipped_model
from acd_core.plugins import load_plugins
from tests.helpers.installed_plugins import install_plugin
from tests.helpers.programs import acd, ffmpeg
from tests.helpers.sounds import seconds, write


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """An environment in which pip has installed tests/outside_plugin."""
    site = tmp_path_factory.mktemp("site")
    install = [sys.executable, "-m", "pip", "install", "--no-index", "--no-build-isolation", "--target", site]
    subprocess.run([*install, Path(__file__).with_name("outside_plugin")], check=True, capture_output=True)
    return os.environ | {"PYTHONPATH": str(site)}


@pytest.mark.slow
@pytest.mark.installs
def test_an_installed_engine_fills_and_searches_its_own_storage(installed, tmp_path, music, tunes):
    db = tmp_path / "db"
    query = write(tmp_path / "query.wav", seconds(tunes[1], 8, 20))

    assert acd("index", music, "--db", db, "--engine", "peaks", env=installed).status == 0
    (record,) = acd("match", query, "--db", db, "--format", "jsonl", env=installed).records

    assert record["reference"] == str(music / "tune1.flac")
    assert record["kind"] == "near-exact"
    assert (record["reference_start"], record["reference_end"]) == pytest.approx((8, 20), abs=0.1)

    acd("remove", music / "tune1.flac", "--db", db, env=installed)
    with closing(sqlite3.connect(db / "library.sqlite")) as database:
        assert database.execute("SELECT count(DISTINCT recording) FROM peaks").fetchone() == (2,)
        assert database.execute("SELECT name FROM sqlite_schema WHERE name LIKE 'neural%'").fetchall() == []
    assert "no installed plugin has an engine called 'peaks'" in acd("match", query, "--db", db).stderr


@pytest.mark.slow
@pytest.mark.installs
def test_dupes_works_on_an_installed_engine(installed, tmp_path, music):
    shutil.copytree(music, tmp_path, dirs_exist_ok=True)
    ffmpeg(music / "tune0.flac", tmp_path / "copy.mp3", "-b:a", "128k")

    (record,) = acd("dupes", tmp_path, "--engine", "peaks", "--format", "jsonl", env=installed).records

    assert Path(record["query"]).name == "copy.mp3"
    assert record["kind"] == "near-exact"
    assert record["group"] == 1


@pytest.mark.installs
def test_an_installed_plugin_adds_a_command(installed):
    assert acd("peaks-hop", env=installed).stdout == "0.032\n"


@pytest.mark.slow
def test_the_python_api_does_not_import_the_command_line(tmp_path):
    script = f"import sys, acd_core; acd_core.Library({str(tmp_path)!r}); sys.exit('typer' in sys.modules)"

    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_loading_the_plugins_imports_no_large_library():
    script = "import sys, acd_core.plugins; acd_core.plugins.load_plugins(); print(*sys.modules)"

    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()

    assert "acd_core.decoding.decoder_process" in modules
    assert {"numpy", "av", "onnxruntime", "torch", "multiprocessing"} & set(modules) == set()


# This plugin claims what the built-ins would. Its codec tells which process it ran in.
RIVAL = """
import os
from acd_core import Audio, hookimpl

@hookimpl
def acd_decode(path):
    return Audio(iter([]), codec=f"rival in {os.getpid()}")

@hookimpl
def acd_engine(name):
    return "rival"

@hookimpl
def acd_descriptor(model):
    return "rival"

@hookimpl
def acd_index(name):
    return "rival"
"""


@pytest.fixture(params=["listed first", "listed last"])
def rival(request, tmp_path, monkeypatch):
    """Installs RIVAL. Entry points load in the order of `sys.path`, so it is tried on both sides of acd itself."""
    install_plugin(tmp_path / "site", "rival", RIVAL, monkeypatch)
    if request.param == "listed last":
        sys.path.append(sys.path.pop(0))
    decoder_client.stop_all()
    yield
    decoder_client.stop_all()


def test_an_installed_plugin_is_asked_before_the_built_ins(rival, music):
    plugins = load_plugins(isolated=False)

    assert plugins.hook.acd_decode(path=music / "tune0.flac").codec == f"rival in {os.getpid()}"
    assert plugins.hook.acd_engine(name="neural", storage=None, plugins=plugins) == "rival"
    assert plugins.hook.acd_descriptor(model=shipped_model()) == "rival"
    assert plugins.hook.acd_index(name="annoy") == "rival"


def test_an_installed_decoder_runs_in_the_decoder_process(rival, music):
    codec = load_plugins().hook.acd_decode(path=music / "tune0.flac").codec

    assert codec.startswith("rival in ")
    assert codec != f"rival in {os.getpid()}"


def test_a_plugin_object_is_asked_before_the_decoder_process(rival, music):
    class Decoder:
        @hookimpl
        def acd_decode(self, path):
            return Audio(iter([]), codec="object")

    assert load_plugins([Decoder()]).hook.acd_decode(path=music / "tune0.flac").codec == "object"


def test_an_installation_without_its_entry_points_is_explained(monkeypatch):
    monkeypatch.setattr(pluggy.PluginManager, "load_setuptools_entrypoints", lambda manager, group: 0)

    with pytest.raises(AcdError, match="built-in plugins are not registered: install acd with pip"):
        load_plugins()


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
        np.rint(vectors * INT8_SCALE).astype(np.int8).tofile(path)

    def open(self, path, n_dimensions):
        return Exact(np.fromfile(path, np.int8).reshape(-1, n_dimensions))


class WrappedModel:
    @hookimpl
    def acd_descriptor(self, model):
        return OnnxDescriptor.load(model.removeprefix(b"wrapped")) if model.startswith(b"wrapped") else None


def test_the_decoder_descriptor_and_index_can_each_be_replaced(tmp_path, tunes, monkeypatch):
    monkeypatch.setattr(segments, "MIN_SEGMENT_VECTORS", 50)
    np.save(tmp_path / "tune.npy", tunes[0])
    (tmp_path / "model").write_bytes(b"wrapped" + shipped_model())
    plugins = [NpyDecoder(), BruteForce(), WrappedModel()]

    with Library(tmp_path / "db", model=tmp_path / "model", plugins=plugins) as library:
        library.use_index("brute")
        library.add(tmp_path)
        (found,) = library.match(seconds(tunes[0], 5, 10), sample_rate_hz=RATE_HZ)
        n_descriptors = library.info()["descriptors"]

    assert found.reference == str(tmp_path / "tune.npy")
    # The one index file is BruteForce's: 64 floats of 4 bytes for each descriptor, and nothing else.
    assert [path.stat().st_size for path in tmp_path.glob("db/*/segment-*")] == [n_descriptors * 64]
