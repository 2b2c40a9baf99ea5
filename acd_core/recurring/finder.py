"""`repeats`, the Python API for finding what recurs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import permutations

from acd_core.audio import NARROWBAND_HZ, Sound, listen
from acd_core.decoding.sources import AudioLike, Source, Track, gather, reading_cost_s, track_name
from acd_core.engine import Descriptor
from acd_core.errors import DecodeError, UsageError
from acd_core.neural.features import Features, extract
from acd_core.neural.frontend import spectrogram
from acd_core.neural.model import shipped_model
from acd_core.neural.sketch import ROW_S
from acd_core.plugins import installed_plugins
from acd_core.records import Airing, Span
from acd_core.recurring.results import Repeats
from acd_core.recurring.runs import Rows
from acd_core.recurring.seeds import find_seeds
from acd_core.recurring.segments import SegmentFinder
from acd_core.recurring.series import Series
from acd_core.support.processes import one_blas_thread
from acd_core.tally import Tally
from acd_core.workers.parallel import Jobs, parallel_map

# Anything briefer than this cannot be told from a word or a note that was merely made twice.
_SHORTEST_S = 2.0
# A segment's measured length may fall short of its true one by this much.
_LENGTH_ERROR_S = 0.25


@dataclass(frozen=True)
class _Heard:
    features: Features
    duration_s: float
    is_damaged: bool


def repeats(
    audio: AudioLike | Iterable[AudioLike],
    *,
    min_s: float = 5.0,
    min_count: int = 2,
    sample_rate_hz: int | None = None,
    track: Track = None,
    jobs: Jobs = None,
    tally: Tally | None = None,
) -> Repeats:
    """Find the segments of at least `min_s` that are heard at least `min_count` times, across files or within one.

    A file that cannot be read is reported to `tally` and passed over.
    """
    if not _SHORTEST_S <= min_s < float("inf"):
        raise UsageError(f"a segment must be at least {_SHORTEST_S:g} s long to be found; not {min_s:g}")
    if min_count < 2:
        raise UsageError(f"a segment that recurs is heard at least twice; not {min_count}")
    tally = tally or Tally()
    sources = gather(audio, installed_plugins(), tally, sample_rate_hz, track_name(track))
    heard = dict(_hear_all(sources, jobs, tally))
    durations_s = {name: round(each.duration_s, 3) for name, each in heard.items()}
    if not heard:
        return Repeats([], durations_s, {}, sources)
    series = Series([each.features for each in heard.values()])
    min_rows = round((min_s - _LENGTH_ERROR_S) / ROW_S)
    with one_blas_thread():
        finder = SegmentFinder(series, find_seeds(series, min_rows, tally), min_rows)
        wanted = [each for each in finder.segments(tally) if len(each.spans) >= min_count]
    locate = partial(_locate, series, list(durations_s.items()))
    airings = [
        Airing(number, *locate(span), is_model=span == segment.model)
        for number, segment in enumerate(sorted(wanted, key=lambda each: each.spans), 1)
        for span in segment.spans
    ]
    spans_shared: defaultdict[str, defaultdict[str, list[Span]]] = defaultdict(partial(defaultdict, list))
    for run in finder.runs:
        for (file, start_s, end_s), (other, _, _) in permutations(map(locate, [(run.start, run.stop), run.other_span])):
            if file != other:
                spans_shared[file][other].append((start_s, end_s))
    return Repeats(airings, durations_s, spans_shared, sources)


def _locate(series: Series, files: Sequence[tuple[str, float]], rows: Rows) -> tuple[str, float, float]:
    """Turn rows into a file's name and two times. `files` holds the name and the length of each file in the series."""
    place = series.file_at(rows[0])
    name, duration_s = files[place]
    # Each row stands for half a row's time to either side.
    start_s, end_s = (round(float(row - series.starts[place] - 0.5) * ROW_S, 3) for row in rows)
    return name, max(start_s, 0.0), min(end_s, duration_s)


def _hear_all(sources: Sequence[Source], jobs: Jobs, tally: Tally) -> Iterator[tuple[str, _Heard]]:
    results = parallel_map(_hear, sources, None, jobs=jobs, cost_s=reading_cost_s(sources))
    for source, result in tally.track(zip(sources, results, strict=True), "Reading", len(sources)):
        if isinstance(result, Exception):
            tally.fail(source.name, result)
        else:
            tally.read(source.name, damaged=result.is_damaged)
            yield source.name, result


def _hear(_: None, source: Source) -> _Heard | Exception:
    n_samples = 0

    def counted(sound: Sound) -> Sound:
        nonlocal n_samples
        n_samples += len(sound.narrowband)
        return sound

    try:
        audio = source.audio(installed_plugins())
        packed = extract(_descriptor(), spectrogram(map(counted, listen(audio.blocks))))
    except (DecodeError, OSError) as error:
        return error
    return _Heard(Features.unpack(*packed, _descriptor().n_dimensions), n_samples / NARROWBAND_HZ, audio.damaged())


@cache
def _descriptor() -> Descriptor:
    descriptor: Descriptor = installed_plugins().hook.acd_descriptor(model=shipped_model())
    return descriptor
