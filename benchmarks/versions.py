"""Makes the versions of whole tracks that people really meet, and checks what `compare` and `dupes` say of each."""

import argparse
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import soundfile

import acd_core
from acd_core.excerpts import excerpts

RATE_HZ = 44_100
CROSSFADE_S = 2.0
# A record describes a part rightly if it is within all these limits, which were set by hand. An end may be out by a
# little more than a crossfade.
MAX_EDGE_ERROR_S = 2.5
MAX_OFFSET_ERROR_S = 0.25
MAX_TEMPO_ERROR = 0.005
MAX_SEMITONES_ERROR = 0.1


@dataclass(frozen=True)
class Part:
    """A span of a version (`query`), and the span of an original that it plays (`reference`), in seconds."""

    original: Path
    query: tuple[float, float]
    reference: tuple[float, float]
    semitones: float = 0.0

    def swapped(self) -> "Part":
        return replace(self, query=self.reference, reference=self.query, semitones=-self.semitones)

    def is_repeated_by(self, match: acd_core.Match) -> bool:
        """Say whether the match finds this part's audio at another place in the version."""
        inside = self.reference[0] - 1 < match.reference_start and match.reference_end < self.reference[1] + 1
        return inside and (match.query_end < self.query[0] + 1 or match.query_start > self.query[1] - 1)

    def is_described_by(self, match: acd_core.Match) -> bool:
        tempo = np.ptp(self.reference) / np.ptp(self.query)
        reported = (match.query_start, match.query_end, match.reference_start, match.reference_end)
        offset_s = np.mean(reported[2:]) - self.reference[0] - (np.mean(reported[:2]) - self.query[0]) * tempo
        return (
            match.kind.is_edited
            and np.allclose(reported, (*self.query, *self.reference), atol=MAX_EDGE_ERROR_S)
            and abs(offset_s) < MAX_OFFSET_ERROR_S
            and abs(match.tempo - tempo) < MAX_TEMPO_ERROR
            and abs(match.semitones - self.semitones) < MAX_SEMITONES_ERROR
        )


def render(audio: np.ndarray, graph: str) -> np.ndarray:
    """Put mono audio through an ffmpeg filter graph."""
    raw = ["-f", "f32le", "-ar", str(RATE_HZ), "-ac", "1"]
    command = ["ffmpeg", "-v", "error", *raw, "-i", "-", "-filter_complex", graph, *raw, "-"]
    return np.frombuffer(subprocess.check_output(command, input=audio.astype(np.float32).tobytes()), np.float32)


def speed(ratio: float) -> str:
    return f"asetrate={RATE_HZ * ratio:.0f},aresample={RATE_HZ}"


def room(dry: str, decay_s: float, wet: float) -> str:
    """Return a filter graph that applies the filters `dry`, and then adds reverberation at the level `wet`."""
    return (
        f"anoisesrc=d={decay_s}:r={RATE_HZ}:seed=1,afade=t=out:d={decay_s}:curve=exp,adelay=20,volume={wet}[room];"
        f"[0]{dry},asplit[dry][send];[send][room]afir=gtype=none[wet];[dry][wet]amix=normalize=0"
    )


def spliced(pieces: list[tuple[Path, np.ndarray, float, float, float]], fade_s: float) -> tuple[np.ndarray, list[Part]]:
    """Join pieces with crossfades. Each piece is an original's path, its audio, a start, an end and a speed."""
    audio, parts = np.zeros(0), []
    rise = np.linspace(0, 1, round(fade_s * RATE_HZ))
    for original, whole, start_s, end_s, ratio in pieces:
        piece = render(whole[round(start_s * RATE_HZ) : round(end_s * RATE_HZ)], speed(ratio)).copy()
        if parts:
            piece[: len(rise)] = piece[: len(rise)] * rise + audio[-len(rise) :] * rise[::-1]
            audio = audio[: -len(rise)]
        at_s = len(audio) / RATE_HZ
        audio = np.concatenate([audio, piece])
        parts.append(Part(original, (at_s, len(audio) / RATE_HZ), (start_s, end_s), 12 * np.log2(ratio)))
    return audio, parts


def versions(original: Path, following: Path, rng: np.random.Generator) -> dict[str, tuple[np.ndarray, list[Part]]]:
    """Return each version's audio and parts, by name. The medley also plays some of the track `following`."""
    audio, other = (soundfile.read(path, dtype="float32")[0] for path in (original, following))
    length_s, other_s = len(audio) / RATE_HZ, len(other) / RATE_HZ

    def whole(edited: np.ndarray, ratio: float = 1.0) -> tuple[np.ndarray, list[Part]]:
        return edited, [Part(original, (0, length_s / ratio), (0, length_s), 12 * np.log2(ratio))]

    # The platter runs 1% fast, wanders by 1.5% to either side, and wows with each turn of the record.
    times = np.arange(round(len(audio) / 1.01)) / RATE_HZ
    wander = 0.015 * np.cos(2 * np.pi * 3 * times / times[-1]) + 0.002 * np.sin(2 * np.pi * times / 1.8)
    crackle = rng.standard_normal(len(times)) * (0.002 + 0.2 * (rng.random(len(times)) < 2e-4))
    turntable = np.interp(np.cumsum(1.01 + wander), np.arange(len(audio)), audio) + crackle
    loudspeaker = "highpass=250,highpass=250,lowpass=6000,equalizer=f=900:t=q:w=3:g=9,volume=8,asoftclip=atan"
    played = render(audio, room(f"{speed(1.0002)},{loudspeaker}", 0.9, 0.05))
    cuts = [(0.08, 0.3), (0.42, 0.65), (0.75, 0.95)]
    mixed = [(original, audio, 0.2 * length_s, 1.0), (following, other, 0.4 * other_s, 1.04)]
    mixed.append((original, audio, 0.6 * length_s, 0.97))
    return {
        "nightcore": whole(render(audio, f"{speed(1.25)},bass=g=4,treble=g=4"), 1.25),
        "slowed-reverb": whole(render(audio, room(speed(0.8), 3.0, 0.025)), 0.8),
        "radio-edit": spliced([(original, audio, a * length_s, b * length_s, 1.0) for a, b in cuts], 0.05),
        "remaster": whole(render(audio, "bass=g=5,treble=g=4,acompressor=0.05:ratio=5,volume=4,alimiter")),
        "turntable": whole(turntable, 1.01),
        "medley": spliced([(path, each, at_s, at_s + 22, ratio) for path, each, at_s, ratio in mixed], CROSSFADE_S),
        "loudspeaker": whole(played + rng.standard_normal(len(played)) * played.std() * 0.15, 1.0002),
    }


def is_right(matches: list[acd_core.Match], parts: list[Part], name: Path) -> bool:
    """Require one record for each part, and no other but where the query's music plays a part's material again."""
    matches = [match for match in matches if not any(part.is_repeated_by(match) for part in parts)]
    matches, parts = sorted(matches, key=lambda m: m.query_start), sorted(parts, key=lambda part: part.query)
    right = len(matches) == len(parts) and all(map(Part.is_described_by, parts, matches))
    if not right:
        print(f"wrong: {name}", *(f"  want {part.query} {part.reference}" for part in parts), sep="\n", file=sys.stderr)
        print(*(f"  {m.kind} {m.score:.3f} {m.sentence('A', 'B')}" for m in matches[:8]), sep="\n", file=sys.stderr)
    return right


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="where the versions are made")
    parser.add_argument("tracks", type=Path, nargs="+", help="two or more, of at least 100 s")
    parser.add_argument("--longest", type=float, default=180, help="use only this many seconds of each track")
    arguments = parser.parse_args()
    originals = [arguments.work.absolute() / track.stem / "original.flac" for track in arguments.tracks]
    for track, original in zip(arguments.tracks, originals, strict=True):
        original.parent.mkdir(parents=True, exist_ok=True)
        audio = 0.7 * excerpts(track, [(0, arguments.longest)], RATE_HZ)[0]
        # Silence is trimmed from the ends, because nothing in it shows where a copy starts or stops.
        loud = np.flatnonzero(np.abs(audio) > 0.01 * np.abs(audio).max())
        soundfile.write(original, audio[loud[0] : loud[-1]], RATE_HZ)

    right, rng = Counter(), np.random.default_rng(0)
    for original, following in zip(originals, [*originals[1:], originals[0]], strict=True):
        made = versions(original, following, rng)
        for name, (audio, parts) in made.items():
            version = original.with_name(f"{name}.flac")
            soundfile.write(version, audio * 0.8 / np.abs(audio).max(), RATE_HZ)
            sources = {part.original: [each for each in parts if each.original == part.original] for part in parts}
            as_query = (is_right(acd_core.compare(version, path), own, version) for path, own in sources.items())
            as_reference = (
                is_right(acd_core.compare(path, version), [part.swapped() for part in own], f"{version}, swapped")
                for path, own in sources.items()
            )
            right[name, "as_query"] += all(as_query)
            right[name, "as_reference"] += all(as_reference)
        with acd_core.Library.temporary() as library:
            records = library.duplicates(original.parent)
        listed = {Path(side).stem for record in records for side in (record.query, record.reference)}
        grouped = {Path(side).stem for record in records if record.group for side in (record.query, record.reference)}
        right.update(
            (name, "dupes") for name in made if name in (grouped if len(made[name][1]) == 1 else listed - grouped)
        )
    print(f"{f'of {len(originals)} tracks':16}as the query   as the reference   in `dupes`")
    for name in made:
        print(f"{name:16}{right[name, 'as_query']:12}{right[name, 'as_reference']:19}{right[name, 'dupes']:13}")


if __name__ == "__main__":
    main()
