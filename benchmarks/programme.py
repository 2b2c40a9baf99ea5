"""Makes a radio programme with ffmpeg from a yardstick set: edited references between stretches of outsiders."""

import json
import subprocess
from pathlib import Path

import numpy as np
import soundfile
from yardstick.scoring import read_related

RATE_HZ = 44_100
CROSSFADE_S = 3.0
TALK_S = 4.0


def render(path: Path, filters: str = "anull", start_s: float = 0, length_s: float = 600) -> np.ndarray:
    """Return stereo samples at an even loudness."""
    command = ["ffmpeg", "-nostdin", "-v", "error", "-ss", start_s, "-t", length_s, "-i", path]
    command += ["-af", f"aresample={RATE_HZ},{filters}", "-ac", 2, "-ar", RATE_HZ, "-f", "f32le", "-"]
    audio = np.frombuffer(subprocess.check_output(list(map(str, command))), np.float32).reshape(-1, 2)
    return audio * (0.06 / (audio.std() + 1e-6))


def easy_edit(rng: np.random.Generator) -> str:
    """Return ffmpeg's filters for at most one mild change of tempo or pitch, and at most one of tone."""

    def ratio(low_octaves: float, high_octaves: float) -> float:
        return 2 ** (rng.uniform(low_octaves, high_octaves) * rng.choice([-1, 1]))

    edits = [
        f"atempo={ratio(0.02, 0.15)}",
        f"asetrate={RATE_HZ * ratio(0.025, 0.167):.0f},aresample={RATE_HZ}",
        f"rubberband=pitch={ratio(0.025, 0.167)}",
        "anull",
    ]
    colours = [
        f"equalizer=f={rng.uniform(200, 3000)}:t=o:w=1:g={rng.uniform(-8, 8)}",
        "highpass=250,lowpass=3800",
        "acompressor=threshold=0.02:ratio=6",
        f"aecho=0.8:0.8:{rng.uniform(40, 150):.0f}:0.3",
        "anull",
    ]
    return f"{rng.choice(edits)},{rng.choice(colours)}"


def excerpt(rng: np.random.Generator, path: Path, longest_s: float, filters: str = "anull") -> np.ndarray:
    """Return a random excerpt of 6 s to `longest_s`, or the whole file if that is shorter."""
    whole_s = soundfile.info(path).duration
    length_s = min(whole_s, 6 * (longest_s / 6) ** rng.random())
    # The excerpt stays clear of the silence that tracks begin and end with.
    return render(path, filters, rng.uniform(0.1, 0.85) * (whole_s - length_s), length_s)


def build(yardstick: Path, target: Path, length_s: float, seed: int) -> None:
    """Write the programme as an MP3, and beside it a JSON file that says where each reference plays."""
    rng = np.random.default_rng(seed)
    references = [path for path in sorted((yardstick / "references").iterdir()) if soundfile.info(path).duration >= 6]
    # Some outsiders share audio with a reference. A match with them is neither right nor wrong, so they are left out.
    related = read_related(yardstick)
    outsiders = [
        path for path in sorted((yardstick / "outsiders").iterdir()) if not any(n in path.name for n in related)
    ]
    speech = [path for path in outsiders if path.name.startswith("fillets")]

    def pick(paths: list[Path], music_share: float) -> Path:
        music = rng.random() < music_share
        return rng.choice([path for path in paths if ("music--" in path.name) == music])

    programme = np.zeros((round((length_s + 300) * RATE_HZ), 2), np.float32)
    truth, at = [], 0
    while at < length_s * RATE_HZ:
        for _ in range(rng.integers(1, 4)):
            audio = excerpt(rng, pick(outsiders, 0.4), 40)
            programme[at : at + len(audio)] += audio
            at += len(audio)
        paths = dict.fromkeys(pick(references, 0.75) for _ in range(rng.choice([1, 1, 2])))
        crossfaded = len(paths) == 2 and all("music--" in path.name for path in paths)
        for number, path in enumerate(paths):
            audio = excerpt(rng, path, 60, filters := easy_edit(rng))
            fades_s = rng.choice([0, 1.0], 2) * ("music--" in path.name)
            if crossfaded:
                fades_s[1 - number] = CROSSFADE_S
                at -= number * round(CROSSFADE_S * RATE_HZ)
            for end, fade_s in zip((audio, audio[::-1]), fades_s, strict=True):
                end[: round(fade_s * RATE_HZ)] *= np.linspace(0, 1, round(fade_s * RATE_HZ))[: len(end), None]
            if talked := len(audio) > 3 * TALK_S * RATE_HZ and rng.random() < 0.5:
                talk = np.concatenate([render(rng.choice(speech)) for _ in range(3)])[: round(TALK_S * RATE_HZ)]
                under = audio[rng.integers(RATE_HZ, len(audio) - len(talk) - RATE_HZ) :][: len(talk)]
                # This puts the presenter's voice 10 dB over the music.
                under[:] = 0.3 * under + talk
            programme[at : at + len(audio)] += audio
            span = {"start_s": at / RATE_HZ, "end_s": (at + len(audio)) / RATE_HZ}
            truth.append({"reference": path.name, **span, "edit": filters, "fades_s": list(fades_s), "talk": talked})
            at += len(audio)
    encode = f"ffmpeg -v error -y -f f32le -ar {RATE_HZ} -ac 2 -i - -b:a 128k -compression_level 7".split()
    subprocess.run([*encode, target], input=programme[:at].data.cast("B"), check=True)
    target.with_suffix(".json").write_text(json.dumps(truth, indent=1))
