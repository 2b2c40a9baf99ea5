"""Measures what a report of 1,000 groups costs to write, and how quickly Chromium opens it and moves through it."""

import argparse
import shutil
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile
from playwright.sync_api import sync_playwright

from acd_core import Library
from acd_core.cli.demo_music import RATE_HZ, compose
from acd_core.report import write_report

N_GROUPS, LENGTH_S = 1000, 20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="gets the audio, report.html and report.png")
    work = parser.parse_args().work.resolve()
    music, path = work / "music", work / "report.html"
    if not music.exists():
        music.mkdir(parents=True)
        for number in range(N_GROUPS):
            tune = np.rint(compose(number, LENGTH_S) * 32_767).astype(np.int16)
            for name in (f"Track {number:04}.flac", f"Track {number:04} (copy).wav"):
                soundfile.write(music / name, tune, RATE_HZ)
    with Library(work / "db") as library:
        library.add(music)
        entries = library.entries()
        # Each copy's name sorts just before its original's. The pairs are known, so nothing need be searched.
        pairs = library.compare(zip(entries[::2], entries[1::2], strict=True))
    records = [replace(record, group=number) for number, record in enumerate(pairs, 1)]
    started_s = time.monotonic()
    write_report(path, records, entries, jobs=1)
    print(f"writing: {time.monotonic() - started_s:.0f} s, {path.stat().st_size / 1e6:.0f} MB")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        steps = {
            "open": lambda: page.goto(path.as_uri()),
            "next pair": lambda: page.keyboard.press("j"),
            "decide": lambda: page.keyboard.press("s"),
            "filter": lambda: page.fill("#filter", "track 099"),
            "choose the last": lambda: page.locator("#list button:visible").last.click(),
            "play": lambda: page.keyboard.press("Space") or page.wait_for_function("() => now.place > 0"),
        }
        for name, step in steps.items():
            started_s = time.monotonic()
            step()
            page.evaluate("new Promise(requestAnimationFrame)")
            print(f"{name}: {time.monotonic() - started_s:.2f} s")
        print(page.inner_text("#summary"))
        page.screenshot(path=work / "report.png")


if __name__ == "__main__":
    main()
