"""A lossless master that fills the whole band, and ways to damage and encode it."""

import shlex

import numpy as np
import soundfile

from acd_core.cli.demo_music import compose, sped_up
from tests.helpers.programs import ffmpeg

RATE_HZ = 44_100
LENGTH_S = 12
# Each value is a file's suffix, followed by FFmpeg's options.
ENCODINGS = {
    "flac": "flac -sample_fmt s16",
    "mp3-128": "mp3 -b:a 128k",
    "mp3-320": "mp3 -b:a 320k",
    "aac": "m4a -b:a 192k",
    "opus": "opus -b:a 128k",
    "vorbis": "ogg -c:a libvorbis -q:a 6",
}


def each_sample(expression):
    """Return an FFmpeg filter that replaces each sample by the value of an expression."""
    return f"aeval='{expression}':c=same"


# Each function returns an FFmpeg filter. Damage that lasts only a moment happens at `at_s`, and the rest ignore it.
DAMAGE = {
    "clipping": lambda at_s: "volume=3,aformat=s16",
    "dropout": lambda at_s: each_sample(f"val(ch)*not(between(t,{at_s},{at_s + 0.02}))"),
    "bleep": lambda at_s: each_sample(f"if(between(t,{at_s},{at_s + 0.25}),0.1*sin(2*PI*1000*t),val(ch))"),
    "skip": lambda at_s: f"asetnsamples=441,aselect='not(eq(n,{round(at_s * 100)}))',asetpts=N/SR/TB",
    "swap": lambda at_s: "pan=stereo|c0=c1|c1=c0",
    "dead channel": lambda at_s: "pan=stereo|c0=c0|c1=0*c1",
    "mono": lambda at_s: "pan=mono|c0=0.5*c0+0.5*c1",
    "no treble": lambda at_s: "aresample=22050,aresample=44100",
    "hiss": lambda at_s: each_sample("val(ch)+0.06*(random(ch)-0.5)"),
    "fade": lambda at_s: f"afade=t=out:st={LENGTH_S - 1}:d=1",
    "cut short": lambda at_s: f"atrim=end={LENGTH_S - 0.15}",
}


def music(seed):
    """Return two tunes spread across the stereo image, with a shaker for treble, shaped (n_samples, 2)."""
    one, other = (sped_up(compose(seed + number, LENGTH_S), 0.5)[: LENGTH_S * RATE_HZ] for number in (0, 1000))
    times_s = np.arange(len(one)) / RATE_HZ
    shakes = 0.1 + np.exp(-20 * (times_s % 0.31))
    shaker = np.random.default_rng(seed).normal(0, 0.02, (len(one), 2)) * shakes[:, None]
    mix = np.stack([one + 0.3 * other, 0.6 * one + 0.7 * other], axis=1)
    return 0.6 * mix / np.abs(mix).max() + shaker


def save(path, samples, subtype="PCM_16"):
    soundfile.write(path, samples, RATE_HZ, subtype)
    return path


def encoded(source, stem, *steps, filters=None):
    """Filter a file, encode it with each step in turn, and return the last file, which is `stem` with a suffix.

    A step is a name from ENCODINGS, or else a suffix followed by FFmpeg's options.
    """
    for number, step in enumerate(steps):
        suffix, *options = shlex.split(ENCODINGS.get(step, step))
        if filters and number == 0:
            options += ["-af", filters]
        # Earlier generations stay out of the folder that is searched.
        place = stem if number == len(steps) - 1 else stem.parent.with_name(f"{stem.name}-step{number}")
        source = ffmpeg(source, place.with_suffix(f".{suffix}"), *options)
    return source
