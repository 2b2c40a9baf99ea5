"""The page, in a real browser."""

import base64
import csv
import io
import os
import shlex
import shutil
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect, sync_playwright
from scipy import signal

from acd_core import Clip, Duplicate, Kind, Tally
from acd_core.cli.demo_music import RATE_HZ, sped_up
from acd_core.report import page as report
from tests.helpers.programs import acd
from tests.helpers.sounds import seconds, write

HOSTILE = "<img src=x onerror=\"document.title='ran'\"><!--<script> $data & '\u202e.wav"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(browser):
    """Opens a page, which must raise no error and ask for nothing else."""
    page, troubles = browser.new_page(), []
    page.on("pageerror", lambda error: troubles.append(error))
    page.on("console", lambda message: troubles.append(message.text))
    page.on("request", lambda request: request.url.startswith(("data:", "file:")) or troubles.append(request.url))
    yield lambda path: page.goto(path.as_uri()) and page
    page.close()
    assert troubles == []


def heard(page, side):
    url = page.locator("audio").nth(side).get_attribute("src")
    return soundfile.read(io.BytesIO(base64.b64decode(url.partition(",")[2])))[0]


def test_dupes_shows_groups_plays_both_sides_in_step_and_offers_a_verdict(visit, tmp_path, tunes):
    folder, environment = tmp_path / "my music", os.environ | {"ACD_DB": str(tmp_path / "db")}
    write(folder / "song.flac", tunes[0])
    write(folder / HOSTILE, tunes[0] / 2)
    write(folder / "fast.wav", np.concatenate([seconds(tunes[1], 0, 6), sped_up(seconds(tunes[0], 10, 22), 1.2)]))
    result = acd("dupes", folder, "--html", tmp_path / "r.html", env=environment)
    page = visit(tmp_path / "r.html")

    shown = HOSTILE.replace("\u202e", "\\u202e")
    assert (shown in result.stdout, shown in page.inner_text("#list"), page.title()) == (True, True, "acd report")
    assert ("keep" in page.inner_text("#list h3"), page.locator("img").count()) == (True, 2)
    page.fill("#filter", "FAST")
    page.click("#list button:visible")
    expect(page.locator("h2")).to_contain_text("20% faster, 3.")
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 100)")
    a, b = heard(page, 0), heard(page, 1)
    envelopes = [signal.resample(np.abs(each), 500) for each in (a, b)]
    assert (len(b) / len(a) == pytest.approx(1.2, abs=0.01), np.corrcoef(*envelopes)[0, 1] > 0.9) == (True, True)

    page.locator("#place").fill("0.5")
    page.keyboard.press("Space")
    page.wait_for_function("() => now.place > 0.51")
    (paused, times_s) = page.evaluate(
        """() => {
            document.dispatchEvent(new KeyboardEvent("keydown", { key: "x" }));
            return ["paused", "currentTime"].map((name) => players.map((player) => player[name]));
        }"""
    )
    assert (paused, times_s[1]) == ([True, False], pytest.approx(1.2 * times_s[0], abs=0.06))

    assert acd(*shlex.split(page.inner_text("#verdict code"))[1:], env=environment).status == 0
    assert "fast.wav" not in acd("dupes", folder, env=environment).stdout
    acd(*shlex.split(page.inner_text("#verdict code"))[1:], "--undo", env=environment)
    assert "fast.wav" in acd("dupes", folder, env=environment).stdout


def test_match_and_compare_show_what_they_can(visit, inside, empty, tmp_path, tunes, music):
    empty.add(
        [gone := write(tmp_path / "gone.wav", tunes[0]), changed := write(tmp_path / "changed.wav", tunes[0] / 2)]
    )
    gone.unlink()
    write(changed, tunes[1])

    result = inside("match", music / "tune0.flac", "--db", empty.directory, "--html", tmp_path / "m.html")
    page = visit(tmp_path / "m.html")

    assert (result.status, result.stderr.count("the report cannot play")) == (0, 2)
    page.get_by_text("changed.wav").first.click()
    expect(page.locator("figcaption").last).to_contain_text("it has changed or gone since it was indexed")
    assert [button.is_enabled() for button in page.locator(".hear").all()] == [True, False]
    inside("compare", music / "tune0.flac", changed, "--html", tmp_path / "c.html")
    expect(visit(tmp_path / "c.html").locator("#nothing")).to_be_visible()


def test_a_thousand_groups_are_all_listed(visit, tmp_path, music, monkeypatch):
    monkeypatch.setattr(report, "QUALITIES", {1: report.QUALITIES[1000]})
    first = Duplicate(*map(str, sorted(music.iterdir())[:2]), 1, Kind.EXACT, 0, 9, 0, 9, 1, 1, 1, 0, 1, whole_file=True)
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

    assert (result.status, "--html" in result.stderr, "none.wav" in result.stderr) == (2, True, False)


def test_names_stay_text_in_csv(inside, empty, tunes):
    names = ["=1+1", "@SUM(A1)", "a\rb", 'c\n"d"']
    empty.add([Clip(tunes[0][: RATE_HZ + number], RATE_HZ, name) for number, name in enumerate(names)])

    rows = csv.DictReader(io.StringIO(inside("list", "--db", empty.directory, "--format", "csv").stdout, newline=""))

    assert [row["path"] for row in rows] == ["'=1+1", "'@SUM(A1)", *names[2:]]
