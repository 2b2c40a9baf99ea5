"""Makes pairs of files from a song, each with a known answer to which of the two may be deleted.

A case is a folder that holds good.* and other.*. In the cases under go/, the other file adds nothing and should be
removed. In those under stay/, the good file holds something that the other file lacks. No case may lose its good file.
"""

import argparse
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import soundfile
import soxr

# A case is two recipes, for the good file and for the other. A recipe is a list of steps that starts from the master,
# and a step is a file suffix followed by ffmpeg's options.
FLAC = "flac -sample_fmt s16"
MP3_128, MP3_192, MP3_320, V0 = "mp3 -b:a 128k", "mp3 -b:a 192k", "mp3 -b:a 320k", "mp3 -q:a 0"
AAC_128, AAC_256, OPUS_96, OPUS_128 = "m4a -b:a 128k", "m4a -b:a 256k", "opus -b:a 96k", "opus -b:a 128k"
MONO = f"{FLAC} -ac 1"
VORBIS = "ogg -c:a libvorbis -q:a 5"
# The start and the length of the word that is reversed in a clean version.
WORD_AT_S, WORD_S = 17.0, 0.25


def filtered(filters: str) -> str:
    return f"{FLAC} -af {shlex.quote(filters)}"


def each_sample(expression: str) -> str:
    return filtered(f"aeval='{expression}':c=same")


PLAIN = {
    "mp3-128": MP3_128,
    "mp3-192-no-header": f"{MP3_192} -write_xing 0",
    "mp3-320": MP3_320,
    "mp3-v2": "mp3 -q:a 2",
    "aac-128": AAC_128,
    "aac-192": "m4a -b:a 192k",
    "opus-128": OPUS_128,
    "opus-192": "opus -b:a 192k",
    "vorbis-160": VORBIS,
    "vorbis-256": "ogg -c:a libvorbis -q:a 8",
    "mp3-quieter-48khz": f"{MP3_192} -af volume=-7dB -ar 48000",
}
GO = {f"plain-{name}": ([FLAC], [step]) for name, step in PLAIN.items()} | {
    "wav": ([FLAC], ["wav"]),
    "padded-to-24-bits": ([FLAC], ["wav -c:a pcm_s24le"]),
    "quieter": ([FLAC], [filtered("volume=-6.5dB")]),
    "16-of-24-bits": (["flac -af volume=0.9 -sample_fmt s32"], [filtered("volume=0.9")]),
    "8-bits": ([FLAC], ["wav -c:a pcm_u8"]),
    "22-khz": ([FLAC], [f"{FLAC} -ar 22050"]),
    "mixed-to-mono": ([FLAC], [MONO]),
    "doubled-channel": ([MONO], [MONO, "wav -af pan=stereo|c0=c0|c1=c0"]),
    "padded-to-5.1-flac": ([FLAC], [f"{FLAC} -ac 6"]),
    "silence-before": ([FLAC], [f"{MP3_192} -af adelay=700:all=1"]),
    "mp3-320-from-128": ([FLAC], [MP3_128, MP3_320]),
    "flac-from-aac-128": ([FLAC], [AAC_128, FLAC]),
    "flac-beside-its-mp3": ([MP3_192], [MP3_192, FLAC]),
    "320-beside-its-128": ([MP3_128], [MP3_128, MP3_320]),
    "opus-96-beside-mp3-320": ([MP3_320], [OPUS_96]),
    "mp3-128-beside-aac-256": ([AAC_256], [MP3_128]),
}
FLAWS = {
    "clipped": filtered("volume=2"),
    "lightly-clipped": filtered("volume=1.65"),
    "click": each_sample("val(ch)+0.5*between(t,12,12.0002)"),
    "dropout-10ms": each_sample("val(ch)*not(between(t,12,12.01))"),
    "one-channel-drops-out": each_sample("val(ch)*not(ch*between(t,12,12.1))"),
    "skip-5ms": filtered("asetnsamples=220,aselect='not(eq(n,3000))',asetpts=N/SR/TB"),
    "hiss": each_sample("val(ch)+0.02*(random(ch)-0.5)"),
    "hum": each_sample("val(ch)+0.02*sin(2*PI*50*t)+0.01*sin(2*PI*150*t)"),
    "whistle": each_sample("val(ch)+0.01*sin(2*PI*13000*t)"),
    "beep-in-the-treble": each_sample("val(ch)+0.05*sin(2*PI*11000*t)*between(t,12,12.3)"),
    "faint-echo": filtered("aecho=1:1:310:0.1,atrim=0:40"),
    "duller": filtered("treble=g=-2:f=6000"),
    "nothing-above-12-khz": filtered("aresample=24000,aresample=44100"),
    "faded-out": filtered("afade=t=out:st=38:d=2"),
    "compressed": filtered("acompressor=threshold=0.1:ratio=2"),
    "first-150ms-cut": filtered("atrim=0.15"),
    "last-150ms-silent": each_sample("val(ch)*lt(t,39.85)"),
    "one-channel-inverted": filtered("pan=stereo|c0=c0|c1=-1*c1"),
    "one-channel-quieter": filtered("pan=stereo|c0=c0|c1=0.8*c1"),
    "mono": MONO,
    "8-bits": "wav -c:a pcm_u8",
    "mu-law": "wav -c:a pcm_mulaw",
    "high-whistle": each_sample("val(ch)+0.02*sin(2*PI*16500*t)"),
    "mild-click": each_sample("val(ch)+0.25*between(t,12,12.0002)"),
    "one-channel-dull": filtered("firequalizer=gain='if(ch*gt(f,12000),-90,0)':multi=on:zero_phase=on"),
}
# In these cases the flaw is in a lossless file, and the only copy without it is lossy.
STAY = {f"{name}-beside-mp3": ([V0], [flaw]) for name, flaw in FLAWS.items()}
STAY |= {
    f"{name}-beside-opus": ([OPUS_128], [FLAWS[name]]) for name in ("clipped", "click", "hiss", "hum", "faint-echo")
}
STAY |= {f"{name}-beside-aac": ([AAC_256], [FLAWS[name]]) for name in ("click", "mild-click", "hiss", "mu-law")}
# The stereo file adds only noise to the mono one.
STAY |= {
    f"mono-or-stereo-with-{name}": ([MONO], [MONO, filtered(f"aeval='val(0)+{sound}|val(0)-{sound}':c=stereo")])
    for name, sound in {"hum": "0.01*sin(2*PI*120*t)", "clicks": "0.3*lt(mod(t,0.7),0.0002)"}.items()
}
STAY |= {
    "v0-or-flac-from-192": ([V0], [MP3_192, FLAC]),
    "aac-256-or-flac-from-opus": ([AAC_256], [OPUS_96, FLAC]),
    "mp3-192-or-320-from-128": ([MP3_192], [MP3_128, MP3_320]),
    "opus-192-or-flac-from-vorbis": (["opus -b:a 192k"], ["ogg -c:a libvorbis -q:a 3", FLAC]),
    "mp3-or-aac-made-from-it": ([MP3_192], [MP3_192, AAC_256]),
    "opus-or-mp3-made-from-it": ([OPUS_128], [OPUS_128, MP3_320]),
    "flac-from-vorbis": ([FLAC], [VORBIS, FLAC]),
    "upsampled-from-mp3": ([FLAC], [V0, "flac -ar 96000 -sample_fmt s32"]),
    "ultrasound": (
        [f"flac -sample_fmt s32 -af {shlex.quote('aresample=96000,aeval=val(ch)*(1+0.03*sin(2*PI*34000*t)):c=same')}"],
        [FLAC],
    ),
    "a-second-track": (["m4a -map 0 -map 0 -filter:a:1 areverse"], [FLAC]),
    "lyrics": ([f"{MP3_128} -metadata lyrics=words"], [FLAC]),
}


def ffmpeg(source: Path, step: str, stem: Path) -> Path:
    suffix, *options = shlex.split(step)
    target = stem.with_name(f"{stem.name}.{suffix}")
    subprocess.run(["ffmpeg", "-nostdin", "-v", "error", "-y", "-i", source, *options, target], check=True)
    return target


def make(source: Path, steps: list[str], stem: Path, scratch: Path) -> None:
    stem.parent.mkdir(parents=True, exist_ok=True)
    for number, step in enumerate(steps, 1):
        source = ffmpeg(source, step, stem if number == len(steps) else scratch / f"step{number}")


def mixes_with_voice(master: Path, speech: Path, scratch: Path) -> list[Path]:
    """Return three mixes with a voice: 10 dB under the music, the same with a word reversed, and 25 dB under."""
    music, rate_hz = soundfile.read(master)
    voice, voice_rate_hz = soundfile.read(speech, always_2d=True)
    voice = np.resize(soxr.resample(voice.mean(axis=1), voice_rate_hz, rate_hz), len(music))
    at, length = round(WORD_AT_S * rate_hz), round(WORD_S * rate_hz)
    loudest = np.square(voice[: len(voice) // length * length]).reshape(-1, length).sum(axis=1).argmax() * length
    voice = np.roll(voice, at - loudest) * music.std() / voice.std() * 10 ** (-10 / 20)
    soundfile.write(scratch / "explicit.wav", 0.7 * (music + voice[:, None]), rate_hz)
    soundfile.write(scratch / "faint.wav", music + voice[:, None] * 10 ** (-15 / 20), rate_hz)
    voice[at : at + length] = voice[at : at + length][::-1]
    soundfile.write(scratch / "clean.wav", 0.7 * (music + voice[:, None]), rate_hz)
    return [scratch / "explicit.wav", scratch / "clean.wav", scratch / "faint.wav"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("song", type=Path, help="of 50 s or more")
    parser.add_argument("speech", type=Path)
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        master = ffmpeg(
            arguments.song, "wav -ss 10 -t 40 -vn -map_metadata -1 -ar 44100 -ac 2 -c:a pcm_f32le", scratch / "master"
        )
        samples, rate_hz = soundfile.read(master)
        samples = 0.7 * samples / np.abs(samples).max()
        soundfile.write(master, samples, rate_hz, "PCM_16")
        for answer, cases in (("go", GO), ("stay", STAY)):
            for name, recipes in cases.items():
                for role, steps in zip(("good", "other"), recipes, strict=True):
                    make(master, steps, arguments.out / answer / name / role, scratch)
        for case in (arguments.out / "stay").glob("*-beside-*"):
            # A flaw that falls on silence changes nothing, so its case is dropped.
            flawed = soundfile.read(next(case.glob("other.*")))[0]
            if flawed.shape == samples.shape and np.abs(flawed - samples).max() < 1e-3:
                shutil.rmtree(case)
        if np.array_equal(*samples.T):
            # The channels are the same, so a mix to mono is as good as the master, and smaller.
            for name in ("go/mixed-to-mono", "stay/mono-beside-mp3"):
                shutil.rmtree(arguments.out / name)
        explicit, clean, faint = mixes_with_voice(master, arguments.speech, scratch)
        for name, step in {"mp3": MP3_192, "opus": OPUS_128, "aac": AAC_256}.items():
            case = arguments.out / "stay" / f"faint-voice-{name}"
            make(faint, [step], case / "good", scratch)
            make(master, [FLAC], case / "other", scratch)
        for name, steps in {"mp3": (MP3_128, FLAC), "opus": (OPUS_128, FLAC), "two-lossy": (AAC_128, MP3_320)}.items():
            case = arguments.out / "stay" / f"word-{name}"
            make(clean, [steps[0]], case / "good", scratch)
            make(explicit, [steps[1]], case / "other", scratch)
            (case / "where.txt").write_text(f"{WORD_AT_S} {WORD_AT_S + WORD_S}\n")


if __name__ == "__main__":
    main()
