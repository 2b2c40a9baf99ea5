"""The program that a decoder process runs. It opens one file at a time, and answers one request at a time."""

from __future__ import annotations

import os
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING

from acd_core.decoding.decoder_channel import Channel, Summary
from acd_core.decoding.frames import block_memory
from acd_core.errors import AcdError, DecodeError
from acd_core.plugins import load_plugins
from acd_core.support.processes import prepare_child_process

if TYPE_CHECKING:
    from acd_core.audio import Audio, Block
    from acd_core.extras import Extras


def serve(shared_file: int | None) -> None:
    """Answer the requests that arrive on standard input, which is a two-way connection, until it is closed.

    A request is the name of a method of `_Decoders`, followed by the arguments. The answer is the result or an error.
    """
    channel = Channel(Connection(os.dup(0)), shared_file)
    # A decoder may run another program, which would inherit standard input and could read the requests.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    prepare_child_process()
    block_memory.set(channel.empty)
    decoders = _Decoders()
    with suppress(EOFError, OSError):
        # This first message tells the caller that the process has started.
        channel.send(None)
        while True:
            method, *arguments = channel.receive()
            try:
                answer = getattr(decoders, method)(*arguments)
            except Exception as error:
                answer = _picklable(error)
            channel.send(answer)
            # This frees the shared file for the next block.
            del answer


class _Decoders:
    """The installed decoders, and the file that they have open."""

    def __init__(self) -> None:
        # The built-in decoder is loaded before the first file, while the caller is still busy with its own start.
        import acd_core.decoding.ffmpeg  # noqa: F401

        self._plugins = load_plugins(isolated=False)
        self._audio: Audio

    def open(self, name: str, track: str) -> tuple[str, bool, float, bytes | None]:
        """Return the file's codec, whether that is lossless, its lateness, and any hash of its header."""
        # A file that was left half read may hold the shared file.
        vars(self).pop("_audio", None)
        audio = self._audio = self._plugins.hook.acd_decode(path=Path(name), track=track)
        header_hash = audio.coded.header_hash if audio.coded else None
        return audio.codec, audio.lossless, audio.lateness_s, header_hash

    def next_block(self) -> Block | Summary:
        """Return the next block, or the summary when there are no more."""
        block = next(self._audio.blocks, None)
        return self.summary() if block is None else block

    def extras(self) -> Extras:
        return self._audio.extras()

    def summary(self) -> Summary:
        coded = self._audio.coded
        if not coded:
            return Summary(damaged=self._audio.damaged())
        return Summary(coded.hash(), coded.size_bytes, self._audio.damaged())


def _picklable(error: Exception) -> Exception:
    """Restate an error as an OSError or a DecodeError, since the caller may be unable to unpickle a plugin's own."""
    if isinstance(error, OSError) and error.strerror:
        return OSError(error.errno, error.strerror)
    if isinstance(error, AcdError):
        return DecodeError(str(error))
    return DecodeError(f"its decoder failed: {error!r}")
