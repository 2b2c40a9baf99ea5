import doctest
import os
import re
import shutil
import subprocess
import sys
from collections import defaultdict

import pytest

from acd_core.cli.demo_music import write_collection
from tests.helpers.programs import ROOT, acd


def test_the_api_examples_run(tmp_path, monkeypatch):
    (tmp_path / "music").mkdir()
    list(write_collection(tmp_path / "music"))
    monkeypatch.chdir(tmp_path)

    results = doctest.testfile(str(ROOT / "docs/reference/python.md"), module_relative=False)

    assert (results.failed, results.attempted > 20) == (0, True)


def test_the_readmes_transcript_is_what_the_demo_prints(tmp_path):
    (transcript,) = re.findall(r"```text\n(.*?)```", (ROOT / "README.md").read_text(), re.S)

    assert transcript in acd("demo", "--html", "report.html", cwd=tmp_path).stdout
    assert "mixtape.flac" in (tmp_path / "report.html").read_text()


def test_the_tutorials_plugin_installs_and_works(tmp_path, music):
    blocks = defaultdict(str)
    for language, code in re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/guides/tutorial.md").read_text(), re.S):
        blocks[language] += code
    (folder := tmp_path / "acd-npy").mkdir()
    (folder / "acd_npy.py").write_text(blocks["python"])
    (folder / "pyproject.toml").write_text(blocks["toml"])
    install = [sys.executable, "-m", "pip", "install", "--no-index", "--no-build-isolation", "--target", "site", folder]
    subprocess.run(install, cwd=tmp_path, check=True, capture_output=True)
    shutil.copy(music / "tune0.flac", tmp_path / "song.flac")

    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}}
    *_, compared = [acd(*line.split()[1:], **options) for line in blocks["sh"].splitlines()]

    assert "0:00-0:40 of song.npy is 0:00-0:40 of song.flac" in compared.stdout


@pytest.mark.parametrize("page", [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())

    assert [target for target in targets if not (page.parent / target).exists()] == []
