"""Runs the examples of the README and the guides, and follows the links of every page."""

import doctest
import os
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

from tests.helpers.programs import ROOT, acd

GUIDES = ROOT / "docs/guides"
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
# The other guides need audio that the demo does not make, a download or a server.
GUIDES_ON_DEMO_AUDIO = [
    "cleaning.md",
    "duplicates.md",
    "matching.md",
    "compare.md",
    "beets.md",
    "streams.md",
    "episodes.md",
    "sync.md",
    "test-set.md",
]
# Transcripts show this folder in place of the one that they were run in.
SHOWN_FOLDER = "/home/me"
END_OF_COMMAND = "exit status of the command:"

CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
# A command follows "$ ", and continues after a backslash. Its output lasts until the next command.
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
NUMBER = re.compile(r"\d+(?:\.\d+)?")
TIME = re.compile(r"(\d+):(\d\d)(\.\d\d)?")


def code_blocks(page):
    """Return the text of a page's code blocks, joined by language."""
    blocks = defaultdict(str)
    for language, code in CODE_BLOCK.findall(page.read_text()):
        blocks[language] += code
    return blocks


def run_in_one_shell(commands, folder):
    """Return each command's output, with stdout and stderr together as in a terminal, and its exit status."""
    script = "".join(f'{command}\necho "{END_OF_COMMAND} $?"\n' for command in commands)
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONUNBUFFERED": "1",
        # A guide that forgets to name its own library must not reach the user's.
        "ACD_DB": str(folder / "default-library"),
        "BEETSDIR": str(folder / "default-beets"),
    }
    output = subprocess.check_output(
        ["bash", "-o", "pipefail", "-c", script],
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        stderr=subprocess.STDOUT,
        text=True,
    )
    output = output.replace(str(folder.resolve()), SHOWN_FOLDER)
    return [(text, int(status)) for text, status in re.findall(rf"(.*?){END_OF_COMMAND} (\d+)\n", output, re.DOTALL)]


def wording(text):
    return [" ".join(NUMBER.sub("#", line).split()) for line in text.strip().splitlines()]


def numbers(text):
    """Return the numbers in a text, with each time such as 1:05 as one number of seconds."""
    in_seconds = TIME.sub(lambda time: f"{int(time[1]) * 60 + int(time[2])}{time[3] or '.0'}", text)
    return NUMBER.findall(in_seconds)


def roughly(number):
    """Allow for another processor or FFmpeg. Counts stay exact, because they are small whole numbers."""
    decimals = len(number.partition(".")[2])
    tolerance = {0: 0, 1: 1.0}.get(decimals, 0.03)
    return pytest.approx(float(number), rel=0.05, abs=tolerance)


def assert_same_output(actual, shown):
    """A transcript may end with a line "...", which stands for the rest of the output."""
    if shown.endswith("\n...\n"):
        shown = shown.removesuffix("...\n")
        actual = "\n".join(actual.splitlines()[: len(shown.splitlines())])
    assert wording(actual) == wording(shown)
    assert [float(number) for number in numbers(actual)] == [roughly(number) for number in numbers(shown)]


def anchors(page):
    """Return the anchors that GitHub gives to a page's headings."""
    headings = re.findall(r"^#+ (.+)", CODE_BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Return the file and the anchor of each link that stays within the repository."""
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text())
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """A folder in which the demo was run, not to be changed."""
    folder = tmp_path_factory.mktemp("demo")
    acd("demo", "--keep", "music", "--html", "report.html", cwd=folder)
    return folder


@pytest.fixture
def folder(demo, tmp_path):
    """The folder that a reader of a guide starts in."""
    shutil.copytree(demo / "music", tmp_path / "music")
    return tmp_path


def test_the_readmes_transcript_is_part_of_a_guides_which_is_run():
    assert code_blocks(ROOT / "README.md")["text"] in code_blocks(GUIDES / "cleaning.md")["console"]


@pytest.mark.slow
def test_the_demo_writes_its_report(demo):
    assert "mixtape.flac" in (demo / "report.html").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("name", GUIDES_ON_DEMO_AUDIO)
def test_a_guides_transcript_is_what_its_commands_print(name, folder):
    steps = COMMAND.findall(code_blocks(GUIDES / name)["console"])
    if not shutil.which("jq"):
        steps = [(command, shown) for command, shown in steps if "| jq " not in command]
    assert steps

    results = run_in_one_shell([command for command, _ in steps], folder)

    for (command, shown), (printed, status) in zip(steps, results, strict=True):
        assert status == 0, f"{command}\n{printed}"
        assert_same_output(printed, shown)


@pytest.mark.slow
def test_the_python_guides_examples_run(folder, monkeypatch):
    monkeypatch.chdir(folder)

    results = doctest.testfile(str(GUIDES / "python.md"), module_relative=False)

    assert results.attempted > 20
    assert results.failed == 0


@pytest.mark.slow
@pytest.mark.installs
def test_the_tutorials_plugin_installs_and_works(folder, monkeypatch):
    blocks = code_blocks(GUIDES / "tutorial.md")
    plugin = folder / "acd-npy"
    plugin.mkdir()
    (plugin / "acd_npy.py").write_text(blocks["python"])
    (plugin / "pyproject.toml").write_text(blocks["toml"])
    install = [sys.executable, "-m", "pip", "install", "--no-index", "--no-build-isolation", "--target", "site", plugin]
    subprocess.run(install, cwd=folder, check=True, capture_output=True)
    monkeypatch.setenv("PYTHONPATH", str(folder / "site"))
    steps = COMMAND.findall(blocks["console"])

    results = run_in_one_shell([command for command, _ in steps], folder)

    assert "0:00-0:40 of sunrise.npy is 0:00-0:40 of music/sunrise.flac" in results[-1][0]
    for (_, shown), (printed, _) in zip(steps, results, strict=True):
        assert_same_output(printed, shown)


def test_a_transcript_may_differ_in_a_last_digit():
    assert_same_output("1 match, 0.98, at 0:59 (44 kbps)", "1 match, 0.99, at 1:00 (43 kbps)")


@pytest.mark.parametrize("printed", ["2 match, 0.99", "1 match, 0.50", "1 copy, 0.99", "1 match, 0.99\nDone"])
def test_a_transcript_may_not_differ_in_a_count_a_score_or_a_word(printed):
    with pytest.raises(AssertionError):
        assert_same_output(printed, "1 match, 0.99")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_to_files_and_headings_that_exist(page):
    missing_files = [target for target, _ in links(page) if not target.exists()]
    assert missing_files == []

    missing_headings = [(target, anchor) for target, anchor in links(page) if anchor and anchor not in anchors(target)]
    assert missing_headings == []


def test_the_readme_links_to_every_page():
    linked = {target for target, _ in links(ROOT / "README.md")}

    assert [page for page in ROOT.glob("docs/**/*.md") if page.resolve() not in linked] == []
