"""The HTML report, tested in Chromium and in Firefox."""

import base64
import io
import json
import os
import shlex
import shutil
import unicodedata
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
from scipy import signal

from acd_core import Duplicate, Kind
from acd_core.cli.demo_music import RATE_HZ, sped_up
from acd_core.report import page as report
from tests.helpers import browsers
from tests.helpers.programs import acd
from tests.helpers.sounds import seconds, write

pytestmark = pytest.mark.slow

# A file name that would run a script, or break the page, if it were ever taken for HTML.
HOSTILE_NAME = "<img src=x onerror=\"document.title='ran'\"><!--<script> $data & '\u202e.wav"
BLEEP_S = 35.0


@pytest.fixture(scope="module", params=[browsers.chromium, browsers.firefox])
def browser(request, tmp_path_factory):
    with request.param(tmp_path_factory.mktemp("browser")) as browser:
        yield browser


@pytest.fixture
def visit(browser):
    """Gives a function that opens a page. No decision outlasts the test."""

    def open_page(path):
        browser.open(path)
        return browser

    browser.resize(*browsers.WIDE)
    yield open_page
    browser.evaluate("window.localStorage.clear()")
    complaints, browser.complaints[:] = list(browser.complaints), []
    assert complaints == []


def excerpt(page, side):
    """Decode the audio that the page would play for side 0 (A) or 1 (B)."""
    url = page.evaluate(f"document.querySelectorAll('audio')[{side}].src")
    return soundfile.read(io.BytesIO(base64.b64decode(url.partition(",")[2])))


def search(root):
    return acd("dupes", root / "my music", "--html", root / "r.html", "--db", root / "db")


@pytest.fixture(scope="module")
def dupes(tmp_path_factory, tunes):
    """A run of `acd dupes --html` on a tune, three kinds of copy of it, and a file that is not audio."""
    root = tmp_path_factory.mktemp("dupes").resolve()
    folder = root / "my music"
    bleeped = tunes[0].copy()
    seconds(bleeped, BLEEP_S, BLEEP_S + 0.5)[:] = 0.3 * np.sin(2 * np.pi * 3000 * np.arange(RATE_HZ // 2) / RATE_HZ)
    write(folder / "song.flac", tunes[0])
    write(folder / HOSTILE_NAME, tunes[0] / 2)
    write(folder / "bleeped.flac", bleeped)
    write(folder / "fast.wav", np.concatenate([seconds(tunes[1], 0, 6), sped_up(seconds(tunes[0], 10, 22), 1.2)]))
    (folder / "broken.mp3").write_text("no audio")
    return SimpleNamespace(root=root, folder=folder, stdout=search(root).stdout, html=root / "r.html")


@pytest.fixture
def page(visit, dupes):
    return visit(dupes.html)


@pytest.fixture
def fast_pair(page):
    page.choose("FAST")
    return page


def passage(query, reference, **changes):
    spans = {"query_start": 0, "query_end": 9, "reference_start": 0, "reference_end": 9}
    rest = {"query_coverage": 1, "reference_coverage": 1, "tempo": 1, "semitones": 0, "whole_file": False}
    return Duplicate(str(query), str(reference), 1, Kind.NEAR_EXACT, **spans | rest | changes)


@pytest.fixture
def visit_records(visit, tmp_path):
    def open_page(*records):
        report.write_report(tmp_path / "r.html", records)
        return visit(tmp_path / "r.html")

    return open_page


def test_a_hostile_name_is_shown_as_text(page, dupes):
    shown = HOSTILE_NAME.replace("\u202e", "\\u202e")
    assert shown in dupes.stdout
    assert shown in page.text("#list")
    assert page.evaluate("document.title") == "acd report"
    assert page.evaluate("document.images.length") == 2


def test_the_page_says_what_was_searched_and_what_failed(page, dupes):
    page.click("#search summary")

    assert page.text("#search summary") == "Searched 4 files, 1 failed"
    assert page.texts("#search li") == [
        f"{dupes.folder}/broken.mp3: it is damaged, or not in a known audio format",
        f"Looked in {dupes.folder}",
    ]


def test_a_copy_shows_its_keeper_the_reason_and_both_formats(page):
    page.choose("onerror")

    assert page.text("#reason").startswith("acd would remove A: rounded")
    assert page.texts(".file .path")[1] == "song.flac"
    assert page.texts(".facts")[0].startswith("pcm_s16le · 16 bits · 22.05 kHz · mono · 0:40 · 1.8 MB")


def test_a_chosen_pair_shows_its_edit_and_both_spectrograms(fast_pair):
    assert "20% faster, 3." in fast_pair.text("h2")
    fast_pair.wait_for("[...document.images].every(image => image.naturalWidth > 100)")


def test_whole_and_partial_copies_look_different(page):
    page.choose("bleeped")
    assert page.text("#extent") == "whole"
    assert page.texts(".unshared") == []

    page.choose("fast")
    assert page.text("#extent") == "part"
    assert len(page.texts(".unshared")) >= 3


def test_a_bleep_is_marked_where_it_lies_and_is_what_plays(page):
    page.choose("bleeped")

    (label,) = page.texts("#differences button")
    assert label.startswith("1 0:3")
    assert page.each(".difference", "parseFloat(each.style.left)") == pytest.approx([100 * BLEEP_S / 40] * 2, abs=0.5)
    powers = []
    for samples, rate_hz in (excerpt(page, side) for side in (0, 1)):
        hz, power = signal.welch(samples, rate_hz, nperseg=4096)
        powers.append(power[np.abs(hz - 3000).argmin()])
    assert powers[0] > 100 * powers[1]


def test_the_frequency_axis_labels_the_height_at_which_a_tone_is_drawn(page):
    import av

    page.choose("bleeped")
    heights = dict(zip(page.texts(".axis span"), page.each(".axis span", "parseFloat(each.style.bottom)"), strict=True))
    with av.open(io.BytesIO(base64.b64decode(page.each("img", "each.src")[0].partition(",")[2]))) as file:
        pixels = next(file.decode(video=0)).to_ndarray(format="gray")

    column = pixels[::-1, round((BLEEP_S + 0.25) / 40 * pixels.shape[1])]
    assert 100 * (column.argmax() + 0.5) / len(column) == pytest.approx(heights["3 kHz"], abs=1.5)


def test_the_two_excerpts_hold_the_same_music_at_their_own_tempos(fast_pair):
    (a, _), (b, _) = excerpt(fast_pair, 0), excerpt(fast_pair, 1)

    envelopes = [signal.resample(np.abs(samples), 500) for samples in (a, b)]
    assert len(b) / len(a) == pytest.approx(1.2, abs=0.01)
    assert np.corrcoef(*envelopes)[0, 1] > 0.9


def test_switching_sides_carries_on_from_the_same_moment(fast_pair):
    fast_pair.each("#place", "(each.value = 0.5, each.dispatchEvent(new Event('input')))")
    fast_pair.press(" ")
    fast_pair.wait_for("document.querySelector('#place').value > 0.51")

    # The key is pressed and the players are read in one step, so that no time passes in between.
    a, b = fast_pair.evaluate(
        """(
            document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "x", bubbles: true })),
            [...document.querySelectorAll("audio")].map((each) => ({ paused: each.paused, time_s: each.currentTime }))
        )"""
    )

    assert a["paused"]
    assert not b["paused"]
    assert b["time_s"] == pytest.approx(1.2 * a["time_s"], abs=0.06)


def test_a_failed_play_says_so(fast_pair):
    fast_pair.evaluate("void (document.querySelector('audio').src = 'data:audio/ogg;base64,AAAA')")
    fast_pair.click("#play")

    fast_pair.wait_for("document.querySelector('#message').textContent.includes('could not play')")
    assert fast_pair.text("#play") == "Play"


def test_space_presses_the_control_that_has_the_focus(page):
    page.each("#next", "each.focus()")
    page.press(" ")

    assert page.text("#position") == "2 of 3"
    assert page.text("#play") == "Play"


def test_decisions_start_from_the_verdicts_and_survive_a_reload(page, dupes):
    assert page.text("#gain") == "1 file to remove, 1.8 MB to gain"

    page.choose("bleeped")
    page.press("r")
    page.choose("onerror")
    page.press("s")
    page.choose("fast")
    page.press("n")
    page.open(dupes.html)

    assert page.each("#list .fate", "each.textContent") == ["", "remove", "not a duplicate"]
    assert (
        page.text("#gain") == f"1 file to remove, {(dupes.folder / 'bleeped.flac').stat().st_size / 1e3:.1f} kB to gain"
    )


@pytest.mark.parametrize(
    ("pair", "shift", "refusal"),
    [("bleeped", True, "B is the keeper of <img"), ("fast", False, "A has sound that the other file lacks")],
)
def test_no_decision_removes_a_keeper_or_sound_that_no_other_file_has(page, pair, shift, refusal):
    page.choose(pair)
    page.press("r", shift=shift)

    assert page.text("#message").startswith(refusal)
    assert page.text("#gain").startswith("1 file")


def test_the_saved_decisions_are_what_clean_applies(page, dupes, tmp_path, inside):
    page.choose("bleeped")
    page.press("r")
    page.choose("fast")
    page.press("n")
    saved = page.download("#save", tmp_path / "plan.json")
    # The other tests share the collection, so the plan is applied to a copy of it.
    root = shutil.copytree(dupes.root, tmp_path / "copy").resolve()
    saved.write_text(saved.read_text().replace(str(dupes.root), str(root)))

    result = inside("clean", "--plan", saved, "--to", tmp_path / "out", "--yes")

    assert "your choice (acd would keep it: an edit: 0:3" in result.stdout
    assert set(os.listdir(tmp_path / "out/my music")) == {HOSTILE_NAME, "bleeped.flac"}
    assert json.loads(saved.read_text())["db"] == str(root / "db")
    assert "0 shared passages" in inside("dupes", root / "my music", "--db", root / "db").stderr


def test_the_command_on_the_page_marks_the_pair_as_distinct(fast_pair, dupes):
    command = shlex.split(fast_pair.text("#verdict code"))

    files = [str(dupes.folder / name) for name in ("fast.wav", "song.flac")]
    assert command == ["acd", "distinct", *files, "--db", str(dupes.root / "db")]


@pytest.mark.parametrize("typed", ["café noir", "noir CAFE", unicodedata.normalize("NFD", "café")])
def test_the_filter_finds_words_in_any_order_however_their_accents_are_stored(visit_records, typed):
    page = visit_records(passage(unicodedata.normalize("NFD", "/a/Café très noir"), "/a/x"), passage("/a/noir", "/a/y"))

    page.type("#filter", typed)

    assert len(page.texts("#list button")) == 1


def test_a_doubled_space_can_be_seen(visit_records):
    page = visit_records(passage("/a/one song.mp3", "/a/one  song.mp3"))

    narrow, wide = page.each("#list button .name", "each.getBoundingClientRect().width")
    assert wide > narrow
    assert page.each("#list button .name", "each.querySelectorAll('mark').length") == [0, 2]


def test_the_parts_of_right_to_left_names_keep_their_order(visit_records):
    page = visit_records(passage("/a/אלבום/שיר.mp3", "/a/ألبوم/2.mp3"))

    lefts = page.each("#list button bdi:not(:empty)", "each.getBoundingClientRect().left")
    assert len(lefts) == 4
    assert lefts == sorted(lefts)


def test_the_keys_step_through_each_alignment_of_a_pair(visit_records):
    later = {"query_start": 20, "query_end": 29}
    page = visit_records(passage("/a/x", "/a/y"), passage("/a/x", "/a/y", **later), passage("/a/z", "/a/y"))

    page.press("j")
    assert page.text("#matches [aria-current=true]").startswith("0:20-0:29 of A")
    page.press("j")
    assert page.text(".file .path") == "z"
    page.press("k")
    assert page.text("#matches [aria-current=true]").startswith("0:20-0:29 of A")


def test_a_phone_shows_a_long_list_and_a_next_button(visit_records):
    page = visit_records(*(passage(f"/a/{number}", "/a/x") for number in range(30)))
    page.resize(390, 760)

    page.click("#next")

    assert page.text("#position") == "2 of 30"
    assert page.each("#list", "each.clientHeight")[0] > 300
    assert page.evaluate("document.documentElement.scrollWidth <= window.innerWidth")


def test_a_file_that_has_changed_or_gone_is_listed_but_not_played(visit, inside, empty, tmp_path, tunes, music):
    gone = write(tmp_path / "gone.wav", tunes[0])
    changed = write(tmp_path / "changed.wav", tunes[0] / 2)
    empty.add([gone, changed])
    gone.unlink()
    write(changed, tunes[1])

    result = inside("match", music / "tune0.flac", "--db", empty.directory, "--html", tmp_path / "m.html")
    page = visit(tmp_path / "m.html")
    page.choose("changed.wav")

    assert result.status == 0
    assert result.stderr.count("the report cannot play") == 2
    assert "it has changed or gone since it was indexed" in page.texts("figcaption")[-1]
    assert page.each(".hear", "each.disabled") == [False, True]
    assert page.texts(".facts")[0].startswith("flac · 16 bits · 22.05 kHz · mono")


def test_a_page_without_matches_says_so(visit_records):
    assert visit_records().texts("#nothing") == ["No copies found."]


def test_a_thousand_groups_are_all_listed(visit_records, music, monkeypatch):
    monkeypatch.setattr(report, "QUALITIES", {1: report.QUALITIES[1000]})
    first = passage(music / "tune0.flac", music / "tune1.flac", whole_file=True, group=1)

    page = visit_records(
        first, *(replace(first, query=f"/a/{n}", reference=f"/b/{n}", group=n) for n in range(2, 1001))
    )
    page.choose("b/1000")

    assert page.text("#summary") == "1,000 groups, 1,000 pairs"
    assert "only the first 1 matches" in page.text("figcaption")


@pytest.mark.parametrize("name", ["song.flac", "nowhere/r.html"])
def test_a_page_that_could_not_or_must_not_be_written_is_refused_first(tmp_path, name):
    result = acd("dupes", "none.wav", "--html", name, cwd=tmp_path)

    assert result.status == 2
    assert "--html" in result.stderr
    assert "none.wav" not in result.stderr
