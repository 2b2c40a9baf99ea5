"""`acd stream`, which matches audio as it arrives on stdin."""

import os
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TextIO

from typer import Exit, Option

import acd_core
from acd_core import DEFAULT_THRESHOLD, AcdError, DecodeError, Effort, UsageError, clock
from acd_core.cli.options import AnyFormat, Db, Document, Efforts, Format, Threshold, resolve_format
from acd_ffmpeg.output_file import check_replaceable
from acd_ffmpeg.pipe import Pipe

if TYPE_CHECKING:
    from acd_core import Library, Raw


def stream(
    db: Db = None,
    format_name: AnyFormat = Format.TABLE,
    threshold: Threshold = DEFAULT_THRESHOLD,
    effort: Efforts = Effort.NORMAL,
    passthrough: Annotated[
        bool, Option("--passthrough", help="Copy stdin to stdout. Matches then go to --output or stderr.")
    ] = False,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Write the matches here.", dir_okay=False)
    ] = None,
    raw: Annotated[str | None, Option(metavar="ENCODING", help="The input is bare samples, such as s16le.")] = None,
    rate: Annotated[int | None, Option(metavar="HZ", help="The sample rate of raw input.")] = None,
    channels: Annotated[int | None, Option(metavar="N", help="The number of channels of raw input.")] = None,
) -> None:
    """Match audio as it is piped in: ffmpeg -i INPUT -f wav - | acd stream"""
    format_ = resolve_format(format_name)
    raw_options = (raw, rate, channels)
    if None in raw_options and any(option is not None for option in raw_options):
        raise UsageError("--raw, --rate and --channels go together: bare samples do not say what they are")
    if sys.stdin is None or sys.stdin.isatty():
        raise UsageError("pipe audio in: ffmpeg -i INPUT -f wav - | acd stream")
    if passthrough and sys.stdout.isatty():
        raise UsageError("--passthrough would write audio to the terminal: pipe it on, or redirect it")
    if output:
        check_replaceable(output)

    with ExitStack() as stack:
        pipe = stack.enter_context(Pipe(passthrough=passthrough))
        # The slow imports come after the Pipe has taken over the signals, so that an early Ctrl-C ends the run cleanly.
        from acd_core.cli.console import complain

        raw_format = None if raw is None else acd_core.Raw(raw, rate or 0, channels or 0)
        library = stack.enter_context(acd_core.Library(db, create=False, effort=effort))
        file = sys.stderr if passthrough else sys.stdout
        if output:
            file = stack.enter_context(output.open("w", encoding="utf-8", errors="surrogateescape", newline=""))
        if not passthrough:
            pipe.stop_when_closed(file)
        try:
            _follow(library, pipe, raw_format, threshold, format_, file)
        except BrokenPipeError:
            # The reader has left. What is still in the buffer is sent to the null device, or closing would fail too.
            os.dup2(os.open(os.devnull, os.O_WRONLY), file.fileno())
        except (AcdError, OSError) as error:
            if not passthrough:
                raise
            # The user is told at once, since the copying to stdout may go on for days.
            complain(f"matching has stopped: {error}")
            pipe.drain()
            raise Exit(1) from error
        if passthrough:
            pipe.drain()
    # A live stream normally ends by being stopped. But a document on half of a file must not pass for a complete one.
    if pipe.cut_short and not isinstance(format_, Format):
        raise Exit(1)


def _follow(
    library: "Library", pipe: Pipe, raw: "Raw | None", threshold: float, format_: Format | Document, file: TextIO
) -> None:
    """Match the audio from `pipe` until it ends, and write the events or the document to `file`."""
    from acd_core.cli import console, output

    watch = library.watch(pipe, raw=raw, threshold=threshold)
    try:
        if isinstance(format_, Format):
            output.show_events(watch, format_, file)
        else:
            events = output.without_self_matches(watch, os.fstat(sys.stdin.fileno()), library)
            output.write_document(format_, events, watch.heard_s, threshold, file)
    except DecodeError as error:
        # A stream that was stopped may end in the middle of a frame, which is no fault.
        if not pipe.cut_short:
            cause = error if pipe.n_bytes else "no bytes arrived, so the command that feeds it may have failed"
            raise DecodeError(f"cannot read stdin: {cause}") from error
    # When stderr carries records or a document, a closing line would spoil them.
    if file is not sys.stderr or format_ == Format.TABLE:
        with suppress(OSError):
            console.say(f"{'Stopped after' if pipe.cut_short else 'Heard'} {clock(watch.heard_s)} of audio")
