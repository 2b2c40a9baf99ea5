import doctest
import re
from pathlib import Path

import pytest

from acd_core.demo import write_collection

ROOT = Path(__file__).parents[1]


def test_the_api_examples_run(tmp_path, monkeypatch):
    (tmp_path / "music").mkdir()
    list(write_collection(tmp_path / "music"))
    monkeypatch.chdir(tmp_path)

    results = doctest.testfile(str(ROOT / "docs/python.md"), module_relative=False)

    assert (results.failed, results.attempted > 20) == (0, True)


@pytest.mark.parametrize("page", [ROOT / "README.md", *ROOT.glob("docs/*.md")], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())

    assert [target for target in targets if not (page.parent / target).exists()] == []
