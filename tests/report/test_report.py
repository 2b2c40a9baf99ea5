"""The HTML report, tested in a real browser."""

import base64
import io
import os
import shlex
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect, sync_playwright
from scipy import signal

from acd_core import Duplicate, Kind, Tally
from acd_core.cli.demo_music import sped_up
from acd_core.report import page as report
from tests.helpers.programs import acd
from tests.helpers.sounds import seconds, write

pytestmark = pytest.mark.slow

# A file name that would run a script, or break the page, if it were ever taken for HTML.
HOSTILE_NAME = "<img src=x onerror=\"document.title='ran'\"><!--<script> $data & '\u202e.wav"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(browser):
    """Gives a function that opens a page. The page must raise no error, log nothing, and fetch nothing."""
    page = browser.new_page()
    errors, messages, urls = [], [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: messages.append(message.text))
    page.on("request", lambda request: urls.append(request.url))

    def open_page(path):
        page.goto(path.as_uri())
        return page

    yield open_page
    page.close()
    assert errors == []
    assert messages == []
    assert [url for url in urls if not url.startswith(("data:", "file:"))] == []


def excerpt(page, side):
    """Decode the audio that the page would play for side 0 (A) or 1 (B)."""
    url = page.locator("audio").nth(side).get_attribute("src")
    return soundfile.read(io.BytesIO(base64.b64decode(url.partition(",")[2])))[0]


@pytest.fixture(scope="module")
def dupes(tmp_path_factory, tunes):
    """A run of `acd dupes --html` on a tune, a quieter copy with a hostile name, and a faster excerpt."""
    root = tmp_path_factory.mktemp("dupes")
    folder = root / "my music"
    write(folder / "song.flac", tunes[0])
    write(folder / HOSTILE_NAME, tunes[0] / 2)
    write(folder / "fast.wav", np.concatenate([seconds(tunes[1], 0, 6), sped_up(seconds(tunes[0], 10, 22), 1.2)]))
    environment = os.environ | {"ACD_DB": str(root / "db")}
    result = acd("dupes", folder, "--html", root / "r.html", env=environment)
    return SimpleNamespace(folder=folder, environment=environment, stdout=result.stdout, html=root / "r.html")


@pytest.fixture
def fast_pair(visit, dupes):
    """The page of `dupes`, after filtering for the faster excerpt and choosing it."""
    page = visit(dupes.html)
    page.fill("#filter", "FAST")
    page.click("#list button:visible")
    return page


def test_a_hostile_name_is_shown_as_text(visit, dupes):
    page = visit(dupes.html)

    shown = HOSTILE_NAME.replace("\u202e", "\\u202e")
    assert shown in dupes.stdout
    assert shown in page.inner_text("#list")
    assert page.title() == "acd report"
    assert page.locator("img").count() == 2


def test_a_group_names_the_copy_to_keep(visit, dupes):
    assert "keep" in visit(dupes.html).inner_text("#list h3")


def test_a_chosen_pair_shows_its_edit_and_both_spectrograms(fast_pair):
    expect(fast_pair.locator("h2")).to_contain_text("20% faster, 3.")
    assert fast_pair.evaluate("[...document.images].every(image => image.naturalWidth > 100)")


def test_the_two_excerpts_hold_the_same_music_at_their_own_tempos(fast_pair):
    a, b = excerpt(fast_pair, 0), excerpt(fast_pair, 1)

    envelopes = [signal.resample(np.abs(samples), 500) for samples in (a, b)]
    assert len(b) / len(a) == pytest.approx(1.2, abs=0.01)
    assert np.corrcoef(*envelopes)[0, 1] > 0.9


def test_switching_sides_carries_on_from_the_same_moment(fast_pair):
    fast_pair.locator("#place").fill("0.5")
    fast_pair.keyboard.press("Space")
    fast_pair.wait_for_function("() => now.place > 0.51")

    # The key is pressed and the players are read in one step, so that no time passes in between.
    a, b = fast_pair.evaluate(
        """() => {
            document.dispatchEvent(new KeyboardEvent("keydown", { key: "x" }));
            return players.map((player) => ({ paused: player.paused, time_s: player.currentTime }));
        }"""
    )

    assert a["paused"]
    assert not b["paused"]
    assert b["time_s"] == pytest.approx(1.2 * a["time_s"], abs=0.06)


def test_the_command_on_the_page_marks_the_pair_as_distinct(fast_pair, dupes):
    _program, *arguments = shlex.split(fast_pair.inner_text("#verdict code"))

    assert acd(*arguments, env=dupes.environment).status == 0
    assert "fast.wav" not in acd("dupes", dupes.folder, env=dupes.environment).stdout
    acd(*arguments, "--undo", env=dupes.environment)
    assert "fast.wav" in acd("dupes", dupes.folder, env=dupes.environment).stdout


def test_a_file_that_has_changed_or_gone_is_listed_but_not_played(visit, inside, empty, tmp_path, tunes, music):
    gone = write(tmp_path / "gone.wav", tunes[0])
    changed = write(tmp_path / "changed.wav", tunes[0] / 2)
    empty.add([gone, changed])
    gone.unlink()
    write(changed, tunes[1])

    result = inside("match", music / "tune0.flac", "--db", empty.directory, "--html", tmp_path / "m.html")
    page = visit(tmp_path / "m.html")

    assert result.status == 0
    assert result.stderr.count("the report cannot play") == 2
    page.get_by_text("changed.wav").first.click()
    expect(page.locator("figcaption").last).to_contain_text("it has changed or gone since it was indexed")
    assert [button.is_enabled() for button in page.locator(".hear").all()] == [True, False]


def test_a_page_without_matches_says_so(visit, inside, tmp_path, music):
    inside("compare", music / "tune0.flac", music / "tune1.flac", "--html", tmp_path / "c.html")

    expect(visit(tmp_path / "c.html").locator("#nothing")).to_be_visible()


def test_a_thousand_groups_are_all_listed(visit, tmp_path, music, monkeypatch):
    monkeypatch.setattr(report, "QUALITIES", {1: report.QUALITIES[1000]})
    first = Duplicate(
        query=str(music / "tune0.flac"),
        reference=str(music / "tune1.flac"),
        score=1,
        kind=Kind.EXACT,
        query_start=0,
        query_end=9,
        reference_start=0,
        reference_end=9,
        query_coverage=1,
        reference_coverage=1,
        tempo=1,
        semitones=0,
        whole_file=True,
        group=1,
    )
    records = [first, *(replace(first, query=f"/a/{n}", reference=f"/b/{n}", group=n) for n in range(2, 1001))]

    report.write_report(tmp_path / "r.html", records, tally=Tally())
    page = visit(tmp_path / "r.html")
    page.fill("#filter", "b/1000")
    page.click("#list button:visible")

    assert page.inner_text("#summary") == "1,000 groups, 1,000 pairs"
    expect(page.locator("figcaption").first).to_contain_text("only the first 1 matches")


@pytest.mark.parametrize("page", ["song.flac", "nowhere/r.html"])
def test_a_page_that_could_not_or_must_not_be_written_is_refused_first(tmp_path, page):
    result = acd("dupes", "none.wav", "--html", page, cwd=tmp_path)

    assert result.status == 2
    assert "--html" in result.stderr
    assert "none.wav" not in result.stderr
