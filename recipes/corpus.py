"""Gather the shipped model's training audio: Debian 12 packages, and folds 1 and 2 of ESC-10."""

import argparse
import os
import subprocess
import tempfile
import zipfile
from pathlib import Path

# From each package, every Nth audio file is kept, where N is the number here. The model card gives the licences.
PACKAGES = {
    "ardentryst": 1,
    "asc-music": 1,
    "asterisk-core-sounds-en-g722": 1,
    "asterisk-core-sounds-es-g722": 1,
    "asterisk-core-sounds-fr-g722": 1,
    "asterisk-core-sounds-it-g722": 1,
    "asterisk-core-sounds-ru-g722": 1,
    "asterisk-moh-opsound-wav": 1,
    "asterisk-prompt-it-menardi-wav": 1,
    "boswars-data": 1,
    "colobot-common-sounds": 1,
    "extremetuxracer-data": 1,
    "festvox-ru": 2,
    "flare-game": 1,
    "freecol": 1,
    "freedink-data": 1,
    "freedroidrpg-data": 1,
    "freeorion-data": 1,
    "fretsonfire-songs-muldjord": 1,
    "fretsonfire-songs-sectoid": 1,
    "frozen-bubble-data": 1,
    "hedgewars-data": 1,
    "klettres-data": 4,
    "ktuberling-data": 3,
    "lincity-ng-data": 1,
    "lmms-common": 1,
    "megaglest-data": 1,
    "naev-data": 1,
    "nexuiz-music": 1,
    "openarena-data": 1,
    "openclonk-data": 1,
    "planetblupi-music-ogg": 1,
    "scorched3d-data": 1,
    "supertux-data": 1,
    "supertuxkart-data": 1,
    "tuxpaint-stamps-default": 3,
    "ufoai-music": 1,
    "ufoai-sound": 1,
    "unknown-horizons": 1,
    "warmux-data": 1,
    "widelands-data": 1,
    "xmoto-data": 1,
}
# These files hold passages of the test audio, as searching this corpus for that audio showed.
EXCLUDED = {"romans.ogg"}
SUFFIXES = {".ogg", ".opus", ".wav", ".mp3", ".g722"}


def unpack(package: str, cache: Path) -> Path:
    """Download and unpack a Debian package, unless `cache` already holds it, and return its folder."""
    folder = cache / package
    if not folder.exists():
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            subprocess.run(["apt-get", "download", "-qq", package], cwd=scratch, check=True)
            files = Path(scratch, "files")
            subprocess.run(["dpkg", "-x", next(Path(scratch).glob("*.deb")), files], check=True)
            for archive in list(files.rglob("*.pk3")):
                zipfile.ZipFile(archive).extractall(archive.with_suffix(""))
            files.rename(folder)
    return folder


def link(source: Path, every: int, target: Path) -> None:
    """Make a symbolic link under `target` to one in `every` of the audio files under `source`."""
    paths = sorted(path for path in source.rglob("*") if path.suffix in SUFFIXES and not path.is_symlink())
    for path in paths[::every]:
        name = target / path.relative_to(source)
        name.parent.mkdir(parents=True, exist_ok=True)
        if path.name not in EXCLUDED and path.stat().st_size and not name.exists():
            os.symlink(path.absolute(), name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="gets packages/ and audio/")
    parser.add_argument("esc10", type=Path, help="a folder holding ESC-10's fold1/ and fold2/")
    arguments = parser.parse_args()
    cache, audio = arguments.work / "packages", arguments.work / "audio"
    cache.mkdir(parents=True, exist_ok=True)
    for package, every in PACKAGES.items():
        link(unpack(package, cache), every, audio / package)
    for fold in ("fold1", "fold2"):
        link(arguments.esc10 / fold, 1, audio / "esc10" / fold)


if __name__ == "__main__":
    main()
