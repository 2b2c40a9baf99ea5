"""Seeded fuzzing of acd's parsers. Whatever the input, each must give a result or an error meant for users."""

import json
import random
from contextlib import suppress

import numpy as np
import pytest
import soundfile

from acd_core import AcdError, Tally
from acd_core.audio import listen
from acd_core.dataset.layout import Layout
from acd_core.decoding.ffmpeg import decode
from acd_core.decoding.truncation import lacks_its_end
from acd_core.pairs import SPAN_COLUMNS, read_file_pairs
from acd_core.scoring import score
from acd_label_studio import labels
from acd_label_studio.workspace import Candidate, Settings, Workspace
from acd_learning.classes import read_examples
from acd_pretrained.heads import HeadFile
from acd_spoof.sets import read_set
from tests.helpers.programs import ffmpeg
from tests.helpers.sounds import seconds, write

# Pieces of text that are likely to trouble a parser.
TOKENS = [
    *(bytes([c]) for c in b'",;\t\r\n\0\xff{}[]:-~/ '),
    b"1e999",
    b"nan",
    b"null",
    b"-1",
    b"9" * 400,
    b"\\udc80",
    b"1:2:33",
]
TRUTH = f"query,reference,is_copy,edits,{','.join(SPAN_COLUMNS)}\na,b,1,x=1,0,2,0:01,3\nc,,0,,,,,\n".encode()
MATCHES = json.dumps(dict(zip(SPAN_COLUMNS, (0, 2, 1, 3), strict=True), query="a", reference="b", score=0.5)).encode()
SAFETENSORS_HEADER = json.dumps({"__metadata__": {"k": json.dumps({"format": 1, "encoder": "e"})}}).encode()
SAFETENSORS = len(SAFETENSORS_HEADER).to_bytes(8, "little") + SAFETENSORS_HEADER
WHOLE_FILE = 1 << 30


def mutants(data, count):
    """Yield copies of `data`, each with one to four stretches replaced. Half of the changes fall in the header."""
    rng = random.Random(0)
    for _ in range(count):
        mutant = bytearray(data)
        for _ in range(rng.randint(1, 4)):
            start = rng.randrange(min(len(mutant), rng.choice([200, WHOLE_FILE])) + 1)
            replacement = rng.choice([rng.choice(TOKENS), rng.randbytes(4), b""])
            n_replaced = rng.choice([0, 1, 1, 4, 9, WHOLE_FILE])
            mutant[start : start + n_replaced] = replacement
        yield bytes(mutant)


def count_accepted(parse, inputs):
    """Return how many of the inputs `parse` accepts. Any error but an AcdError fails the test."""
    n_accepted = 0
    for each in inputs:
        with suppress(AcdError):
            parse(each)
            n_accepted += 1
    return n_accepted


def written(path, contents):
    """Write each of the contents to `path` in turn, and yield the path each time."""
    for data in contents:
        path.write_bytes(data)
        yield path


# For each parser: the name of its file, a valid sample, and a function that parses the file.
PARSERS = {
    "pairs": ("a.csv", TRUTH, read_file_pairs),
    "truth": ("a.csv", TRUTH, lambda path: score(path, path.with_name("matches"))),
    "matches": ("a.jsonl", MATCHES, lambda path: score(path.with_name("truth"), path)),
    "classes": ("a.csv", b"file;label;recording\na.wav;dog;1\nb.wav;cat;\n", lambda path: read_examples(path, Tally())),
    "protocol": ("a.txt", b"LA_1 tune - A01 spoof\n", lambda path: read_set([path], None, Tally(), labelled=False)),
    "dataset": ("dataset.json", b'{"acd_dataset": 1, "sets": {}}', lambda path: Layout(path.parent).read_finished()),
    "head": ("a", SAFETENSORS, lambda path: HeadFile.of("k", path.read_bytes())),
}


@pytest.mark.parametrize("kind", PARSERS)
def test_a_damaged_text_file_is_read_or_refused(tmp_path, kind):
    name, sample, parse = PARSERS[kind]
    for other, data in {"truth": TRUTH, "matches": MATCHES, "tune.wav": b""}.items():
        (tmp_path / other).write_bytes(data)

    assert count_accepted(parse, written(tmp_path / name, [sample])) == 1
    count_accepted(parse, written(tmp_path / name, mutants(sample, 400)))


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["wav", "aiff", "flac", "mp3", "ogg", "m4a", "mka", "paf"])
def test_a_damaged_audio_file_is_read_or_refused(tmp_path, tunes, suffix):
    path = tmp_path / f"a.{suffix}"
    if suffix == "paf":
        # Only libsndfile knows this format.
        soundfile.write(path, tunes[0][:9000], 8000)
    else:
        source = write(tmp_path / "source.wav", seconds(tunes[0], 0, 2.5))
        ffmpeg(source, path, "-ar", "8000", "-movflags", "faststart")

    def parse(path):
        lacks_its_end(path)
        assert all(np.isfinite(sound.narrowband).all() for sound in listen(decode(path).blocks))

    assert count_accepted(parse, written(path, mutants(path.read_bytes(), 150))) > 10


def test_a_damaged_label_studio_export_is_read_or_refused(tmp_path):
    rng = random.Random(0)
    workspace = Workspace(tmp_path)
    workspace.save_settings(Settings("http://localhost", 1, "audio", "energy", "localhost", 1))
    workspace.add([candidate := Candidate("/a", "/b", None)])
    result = [{"from_name": "verdict", "type": "choices", "value": {"choices": ["easy"]}}]
    result += [{"from_name": f"span_{side}", "type": "labels", "value": {"start": 1, "end": 2}} for side in "ab"]
    annotation = {"id": 1, "updated_at": "1", "was_cancelled": False, "completed_by": 1, "result": result}
    export = [{"id": 1, "data": {"acd_pair": candidate.key}, "annotations": [annotation]}]

    def mutant(value):
        """Copy a JSON value, with a few of its parts replaced by other types and a few of its keys dropped."""
        if rng.random() < 0.04:
            return rng.choice([None, [], {}, "x", -1, float("nan"), [[]], True])
        if isinstance(value, dict):
            return {key: mutant(each) for key, each in value.items() if rng.random() > 0.01}
        return list(map(mutant, value)) if isinstance(value, list) else value

    def parse(export):
        pulled = labels.read(export, workspace)
        pulled.summary()
        return [label.row() for label in pulled.resolved]

    assert parse(export)[0]["difficulty"] == "easy"
    assert count_accepted(parse, (mutant(export) for _ in range(1500))) > 100
