"""`acd stream`, which matches audio as it arrives on stdin."""

import os
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TextIO

from typer import Exit, Option

import acd_core
from acd_core import DEFAULT_THRESHOLD, AcdError, DecodeError, Effort, UsageError, clock
from acd_core.cli.options import (
    AnyFormat,
    Db,
    Document,
    Efforts,
    Format,
    StartTime,
    Threshold,
    Track,
    parse_start_time,
    resolve_format,
)
from acd_ffmpeg.earlier_log import EarlierLog, read_earlier_log
from acd_ffmpeg.output_file import check_replaceable
from acd_ffmpeg.pipe import Pipe

if TYPE_CHECKING:
    from acd_core import Library, Watch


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
    append: Annotated[bool, Option("--append", help="Add to the log in --output, and number on from it.")] = False,
    start_time: StartTime = None,
    stall_seconds: Annotated[
        float, Option(metavar="S", min=0.1, help="Say so when no audio has arrived for this long.")
    ] = 10,
    track: Track = None,
    raw: Annotated[str | None, Option(metavar="ENCODING", help="The input is bare samples, such as s16le.")] = None,
    rate: Annotated[int | None, Option(metavar="HZ", help="The sample rate of raw input.")] = None,
    channels: Annotated[int | None, Option(metavar="N", help="The number of channels of raw input.")] = None,
) -> None:
    """Match audio as it is piped in: ffmpeg -i INPUT -f wav - | acd stream"""
    format_, start = resolve_format(format_name), parse_start_time(start_time)
    raw_options = (raw, rate, channels)
    if None in raw_options and any(option is not None for option in raw_options):
        raise UsageError("--raw, --rate and --channels go together: bare samples do not say what they are")
    if sys.stdin is None or sys.stdin.isatty():
        raise UsageError("pipe audio in: ffmpeg -i INPUT -f wav - | acd stream")
    if passthrough and sys.stdout.isatty():
        raise UsageError("--passthrough would write audio to the terminal: pipe it on, or redirect it")
    if output:
        check_replaceable(output)
    earlier = _earlier_log(output, format_, append=append, passthrough=passthrough)

    with ExitStack() as stack:
        pipe = stack.enter_context(Pipe(passthrough=passthrough))
        # The slow imports come after the Pipe has taken over the signals, so that an early Ctrl-C ends the run cleanly.
        from acd_core.cli.console import complain

        raw_format = None if raw is None else acd_core.Raw(raw, rate or 0, channels or 0)
        library = stack.enter_context(acd_core.Library(db, create=False, effort=effort, track=track))
        file = sys.stderr if passthrough else sys.stdout
        if output:
            file = stack.enter_context(
                output.open("a" if append else "w", encoding="utf-8", errors="surrogateescape", newline="")
            )
        if _may_talk(file, format_):
            pipe.report_stalls(stall_seconds, complain)
        if not passthrough:
            pipe.stop_when_closed(file)
        try:
            watch = library.watch(pipe, raw=raw_format, threshold=threshold, start_time=start)
            _follow(watch, library, pipe, threshold, format_, file, earlier)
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


def _earlier_log(output: Path | None, format_: Format | Document, *, append: bool, passthrough: bool) -> EarlierLog:
    """Describe the log that this run adds to, whether by --append or by the shell's >>."""
    if append and not (output and isinstance(format_, Format)):
        raise UsageError("--append adds to the --output of a table, or of records in jsonl or csv")
    path = output if append else None if output or passthrough else Path("/dev/stdout")
    if not (path and isinstance(format_, Format)):
        return EarlierLog()
    earlier = read_earlier_log(path)
    if earlier.format not in (None, format_):
        raise UsageError(f"the log holds {earlier.format}, so add to it with --format {earlier.format}")
    if append and format_ != Format.TABLE and not (earlier.format or earlier.is_empty):
        raise UsageError(f"{output} is not a log that `acd stream --format {format_}` has written")
    return earlier


def _may_talk(file: TextIO, format_: Format | Document) -> bool:
    """Say whether stderr is free for messages, which would spoil any records or document that it carries."""
    return file is not sys.stderr or format_ == Format.TABLE


def _follow(
    watch: "Watch",
    library: "Library",
    pipe: Pipe,
    threshold: float,
    format_: Format | Document,
    file: TextIO,
    earlier: EarlierLog,
) -> None:
    """Match the audio from `pipe` until it ends, and write the events or the document to `file`."""
    from acd_core.cli import console, output

    try:
        if isinstance(format_, Format):
            file.write("\n" if earlier.ends_mid_line else "")
            output.show_events(earlier.renumbered(watch), format_, file, columns=earlier.columns)
        else:
            events = output.without_self_matches(watch, os.fstat(sys.stdin.fileno()), library)
            output.write_document(format_, events, watch.heard_s, threshold, file)
    except DecodeError as error:
        # A stream that was stopped may end in the middle of a frame, which is no fault.
        if not pipe.cut_short:
            cause = error if pipe.n_bytes else "no bytes arrived, so the command that feeds it may have failed"
            raise DecodeError(f"cannot read stdin: {cause}") from error
    if _may_talk(file, format_):
        with suppress(OSError):
            console.say(f"{'Stopped after' if pipe.cut_short else 'Heard'} {clock(watch.heard_s)} of audio")
