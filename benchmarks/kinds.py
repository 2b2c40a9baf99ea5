"""Puts many re-encodes and subtle edits of each track in one folder, and sees which `acd dupes` would let go."""

import argparse
import json
import shutil
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

RE_ENCODES = {
    "mp3-96.mp3": "-b:a 96k",
    "mp3-128-no-header.mp3": "-b:a 128k -write_xing 0",
    "mp3-320.mp3": "-b:a 320k",
    "aac-96.m4a": "-b:a 96k",
    "aac-128-raw.aac": "-b:a 128k -aac_coder fast",
    "opus-96.opus": "-b:a 96k",
    "vorbis-96.ogg": "-c:a libvorbis -b:a 96k",
    "wma-128.wma": "-b:a 128k",
    "quiet-48khz.mp3": "-af volume=-9dB -ar 48000 -b:a 128k",
    "mono-22khz.flac": "-ac 1 -ar 22050",
}
# Lossless or at a high bitrate, so that the edit is the only difference, and might pass for the best copy.
EDITS = {
    "eq-mid.flac": "-af equalizer=f=1000:t=o:w=1:g=3",
    "eq-bass.flac": "-af bass=g=3",
    "eq-treble.flac": "-af treble=g=-3:f=6000",
    "bleep.flac": r"-af aeval='if(between(t\,{middle}\,{middle}+1)\,0.1*sin(2*PI*1000*t)\,val(ch))':c=same",
    "mute.flac": r"-af volume=0:enable='between(t\,{middle}\,{middle}+1)'",
    "reverb-echoes.flac": "-af aecho=1:0.9:29|47|71:0.12|0.09|0.06",
    "reverb-room.flac": "-filter_complex anoisesrc=d=0.8:r=44100:seed=1,afade=t=out:d=0.8:curve=exp,volume=0.008[room];"
    "[0]asplit[dry][send];[send][room]afir=gtype=none[wet];[dry][wet]amix=normalize=0",
    "echo.mp3": "-af aecho=1:0.9:250:0.2 -b:a 256k",
    "speed.flac": "-af asetrate=44100*1.02,aresample=44100",
    "tempo.flac": "-af atempo=1.02",
    "cut-middle.flac": r"-af aselect='not(between(t\,{middle}\,{middle}+5))',asetpts=N/SR/TB",
    "cut-start.flac": "-ss 5",
    "compressed.flac": "-af acompressor=threshold=0.03:ratio=3",
}


def ffmpeg(source: Path, options: str, target: Path) -> None:
    if not target.exists():
        subprocess.run(["ffmpeg", "-nostdin", "-v", "error", "-i", source, *options.split(), target], check=True)


def build(track: Path, folder: Path, longest_s: float) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    original = folder / "original.flac"
    ffmpeg(track, f"-t {longest_s} -vn -ar 44100 -ac 2 -sample_fmt s16 -af volume=0.7", original)
    probe = ["ffprobe", "-v", "error", "-show_entries", "format=duration", "-of", "csv=p=0", original]
    middle_s = float(subprocess.check_output(probe)) * 0.4
    for name, options in (RE_ENCODES | EDITS).items():
        ffmpeg(original, options.format(middle=middle_s), folder / name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="where the versions are made, or found from an earlier run")
    parser.add_argument("tracks", type=Path, nargs="+")
    parser.add_argument("--longest", type=float, default=3600, help="use only this many seconds of each track")
    arguments = parser.parse_args()
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda track: build(track, arguments.work / track.stem, arguments.longest), arguments.tracks))
    command = [shutil.which("acd"), "dupes", arguments.work, "--format", "jsonl"]
    records = [json.loads(line) for line in subprocess.check_output(command).splitlines()]

    reported, removable = set(), set()
    for record in records:
        query, reference = Path(record["query"]), Path(record["reference"])
        if query.parent != reference.parent:
            print("across tracks:", query, reference, file=sys.stderr)
            continue
        reported |= {query, reference}
        removable |= {query} if record["removable"] else set()
    for version in sorted(reported):
        if (version in removable) != (version.name in RE_ENCODES):
            print("wrong:", version, file=sys.stderr)
    n_reported, n_removable = (Counter(path.name for path in paths) for paths in (reported, removable))
    print(f"{'version':24}found   removable   (of {len(arguments.tracks)} tracks)")
    for name in ("original.flac", *RE_ENCODES, *EDITS):
        print(f"{name:24}{n_reported[name]:5}   {n_removable[name]:5}")


if __name__ == "__main__":
    main()
