"""Makes the tests of the MASK and music-phone papers from the yardstick's recordings."""

import shutil
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

import numpy as np
import soundfile
from yardstick.scoring import read_truth

from acd_core import Library
from acd_core.edits import Studio, Take, colours, timing, trecvid
from acd_core.excerpts import read_mono

RATE_HZ = 16_000
# The number of excerpts in the TRECVID test, which the MASK paper uses.
N_TRECVID = 201
# The test after the music-phone paper has this many copies, as many distractors, and snippets of this length.
N_SNIPPETS, SNIPPET_S = 100, 10

Treatment = Callable[[Take, Studio], Take]


def white_noise(snr_db: float, take: Take, studio: Studio) -> Take:
    return take.sounding(take.samples + studio.rng.normal(0, take.rms / 10 ** (snr_db / 20), len(take.samples)))


def sped(percent: float, take: Take, studio: Studio) -> Take:
    return timing.speed(take, 12 * np.log2(1 + percent / 100), studio)


CONDITIONS: dict[str, Treatment] = {
    "clean": lambda take, studio: take,
    **{f"noise-{snr_db}dB": partial(white_noise, snr_db) for snr_db in (44.0, 24.8, 10.4, 5.9)},
    **{f"speed{percent:+}%": partial(sped, percent) for percent in (2, -2, 10, -10)},
    **{f"mp3-{kbps}k": lambda take, studio, kbps=kbps: colours.codec("mp3", take, kbps, studio) for kbps in (64, 32)},
}


class QueryMaker:
    """Cuts and edits the queries.

    It cuts where the yardstick's easy queries were cut, since their table gives each recording's kind and a place in it
    that is not silent.
    """

    def __init__(self, yardstick: Path, db: Path) -> None:
        self.yardstick, self.rng = yardstick, np.random.default_rng(0)
        self.paths = {path.stem: path for side in ("references", "outsiders") for path in (yardstick / side).iterdir()}
        self.audio = cache(lambda name: np.concatenate(list(read_mono(self.paths[name], RATE_HZ))))
        # A few outsiders share audio with a reference. They are left out, or finding them would count as a false alarm.
        with Library(db, effort="low") as library:
            related = {Path(match.query).stem for match in library.match(yardstick / "outsiders")}
        self.rows = [row for row in read_truth(yardstick / "easy.csv") if row["reference"] not in related]

    def excerpt(self, length_s: float, *, is_copy: bool, kind: str = "") -> tuple[str, Take]:
        rows = [row for row in self.rows if row["is_copy"] == str(int(is_copy)) and kind in ("", row["kind"])]
        row = rows[self.rng.integers(len(rows))]
        n_samples = round(length_s * RATE_HZ)
        audio = self.audio(row["reference"])
        first = max(0, min(round(float(row["reference_start"]) * RATE_HZ), len(audio) - n_samples))
        samples = audio[first : first + n_samples]
        return row["reference"], Take(samples, RATE_HZ, 0.0, len(samples) / RATE_HZ, first / RATE_HZ)

    def trecvid(self) -> Iterator[tuple[str, bool, Take]]:
        """Yield TRECVID's mixture: a third are copies, a third are copies inside other audio, and a third are not."""
        for number in range(N_TRECVID):
            is_copy = number % 3 > 0
            name, take = self.excerpt(self.rng.uniform(3, 10), is_copy=is_copy)
            if number % 3 == 1:
                before, after = (self.excerpt(self.rng.uniform(1, 3), is_copy=False)[1] for _ in range(2))
                parts = [each.samples * take.rms / each.rms for each in (before, take, after)]
                take = Take(np.hstack(parts), RATE_HZ, before.end_s, before.end_s + take.end_s, take.original_start_s)
            yield name, is_copy, take

    def snippets(self) -> Iterator[tuple[str, bool, Take]]:
        for is_copy in (True, False) * N_SNIPPETS:
            name, take = self.excerpt(SNIPPET_S, is_copy=is_copy, kind="music")
            yield name, is_copy, take

    def write(self, folder: Path, takes: Iterator[tuple[str, bool, Take]], treatments: dict[str, Treatment]) -> None:
        """Fill `folder` with `queries` and `truth.csv`."""
        (folder / "queries").mkdir(parents=True, exist_ok=True)
        shutil.copy(self.yardstick / "related.json", folder)

        def speech() -> np.ndarray:
            return self.excerpt(10, is_copy=False, kind="speech")[1].samples

        rows = ["query,reference,is_copy,edits,query_duration,query_start,query_end,reference_start,reference_end"]
        for number, (source, is_copy, take) in enumerate(takes):
            for edit, treatment in treatments.items():
                treated = treatment(take, Studio(self.rng, speech, speech))
                name = f"q{len(rows):05}-{number}"
                samples = treated.samples * 0.7 / np.abs(treated.samples).max()
                soundfile.write(folder / "queries" / f"{name}.wav", samples, RATE_HZ)
                rows.append(
                    ",".join(map(str, (name, source, int(is_copy), edit, len(samples) / RATE_HZ, *treated.spans)))
                )
        (folder / "truth.csv").write_text("\n".join(rows))


def make(yardstick: Path, db: Path, work: Path) -> None:
    """Make both sets, unless `work` has them. `db` is a library of the references."""
    if not (work / "snippets" / "truth.csv").exists():
        maker = QueryMaker(yardstick, db)
        maker.write(work / "trecvid", maker.trecvid(), trecvid.TREATMENTS)
        maker.write(work / "snippets", maker.snippets(), CONDITIONS)
