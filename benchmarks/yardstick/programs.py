"""Checks and folders that all the builders need."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

DEBIAN_PACKAGES = {"ffmpeg": "ffmpeg", "rubberband": "rubberband-cli", "sox": "sox libsox-fmt-all"}
# Debian packages sox's support for these formats apart from sox itself.
SOX_FORMATS = ("amr-nb", "gsm", "mp3", "vorbis")


def require(*programs: str) -> None:
    """Exit with a message that says what to install, if any of the programs is missing."""
    if missing := [program for program in programs if not shutil.which(program)]:
        packages = " ".join(DEBIAN_PACKAGES[program] for program in missing)
        raise SystemExit(f"Could not find {' or '.join(missing)}. On Debian: sudo apt install {packages}")


def require_editors() -> None:
    """Exit with a message unless Rubber Band, sox and all the codecs that the edits use are installed."""
    require("sox", "rubberband")
    supported = subprocess.run(["sox", "-h"], capture_output=True, text=True, check=False).stdout.split()
    if missing := [name for name in SOX_FORMATS if name not in supported]:
        raise SystemExit(f"This sox cannot write {', '.join(missing)}. On Debian: sudo apt install libsox-fmt-all")


@contextmanager
def new_folder(target: Path) -> Iterator[Path]:
    """Give an empty folder that becomes `target` when the block ends, so that a half-built set is never left there."""
    if target.exists():
        raise SystemExit(f"{target} exists already. Name a new folder.")
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f"{target.name}-unfinished-", dir=target.parent) as scratch:
        folder = Path(scratch, target.name).absolute()
        folder.mkdir()
        yield folder
        folder.rename(target)
