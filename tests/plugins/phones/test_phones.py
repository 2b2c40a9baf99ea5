"""How the music-phone engine learns, and its transducer and decoder."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from acd_core import Clip, Library, LibraryError, Tally
from acd_core.cli.demo_music import RATE_HZ
from acd_phones import decoder, training, transducer
from acd_phones.features import segment
from acd_phones.transducer import Transducer
from tests.helpers.libraries import holders
from tests.helpers.sounds import seconds, write

pytestmark = pytest.mark.slow

SONGS = st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=9).map(np.array), min_size=1, max_size=4)


def relation(fst, state=0):
    """Return every (phones, song) that the transducer accepts from a state."""
    pairs = {((), song) for song in fst.songs[fst.outputs[state] : fst.outputs[state + 1]].tolist()}
    for arc in range(fst.arcs[state], fst.arcs[state + 1]):
        pairs |= {((fst.phones[arc], *rest), song) for rest, song in relation(fst, fst.targets[arc])}
    return frozenset(pairs)


def factors(songs):
    return {
        (tuple(phones[first:stop]), song)
        for song, phones in enumerate(songs)
        for first, stop in product(range(len(phones) + 1), repeat=2)
        if first < stop
    }


@settings(max_examples=60, derandomize=True, deadline=None)
@given(SONGS)
def test_the_transducer_maps_factors_to_songs_and_is_deterministic_and_minimal(songs):
    fst = Transducer.build(songs)

    relations = [relation(fst, state) for state in range(len(fst.arcs) - 1)]
    assert relations[0] == factors(songs)
    # It is deterministic if no state has two arcs for one phone, and minimal if no two states accept the same pairs.
    assert all(len(set(phones)) == len(phones) for phones in np.split(fst.phones, fst.arcs))
    assert len(set(relations)) == len(relations)


def test_a_long_song_keeps_every_factor_up_to_the_overlap(monkeypatch, tmp_path):
    monkeypatch.setattr(transducer, "PART_PHONES", 10)
    monkeypatch.setattr(transducer, "OVERLAP_PHONES", 4)
    songs = [np.arange(n_phones) for n_phones in (10, 11, 16, 17, 33)]

    Transducer.build(songs).save(tmp_path / "fst")

    assert {pair for pair in factors(songs) if len(pair[0]) <= 4} <= relation(Transducer.load(tmp_path / "fst"))


@pytest.mark.parametrize(("allowed", "song", "phones"), [((0, 1), 0, [1, 2, 3]), ((1,), 1, [1, 6, 3])])
def test_decoding_keeps_to_the_allowed_songs_whatever_a_frame_prefers(allowed, song, phones):
    fst = Transducer.build([np.array([0, 1, 2, 3, 4]), np.array([5, 1, 6, 3, 0])])
    agreement = np.eye(8, dtype=np.float32)[np.repeat([1, 7, 3], 6)]
    agreement[6:12, [2, 6]] = 0.9, 0.7

    best = next(decoder.decode(fst, [0, 1], allowed, agreement, 100))

    assert best.recording == song
    assert best.phones[:3].tolist() == phones
    assert best.first_frames[:3].tolist() == [0, 6, 12]


def test_segments_end_where_the_spectrum_changes():
    rng = np.random.default_rng(0)
    features = np.repeat(rng.normal(0, 3, (4, 38)), [9, 8, 10, 9], axis=0) + rng.normal(0, 0.1, (36, 38))

    assert list(map(len, segment(features))) == [9, 8, 10, 9]


@pytest.mark.parametrize(("one", "other", "distance"), [("kitten", "sitting", 3), ("abc", "", 3), ("abc", "abc", 0)])
def test_edit_distance(one, other, distance):
    assert training.edit_distance(*(np.array(list(map(ord, word)), np.int64) for word in (one, other))) == distance


def test_phones_are_learnt_once_until_an_upgrade_and_serve_another_library(tmp_path, music, tunes, caplog):
    with Library(tmp_path / "db", engine="phones", jobs=1) as library:
        library.add(write(tmp_path / "first.wav", seconds(tunes[3], 0, 25)))
        first = library.model()
        distances = list(map(float, library.info()["edit_distances"].split()))
        assert distances[0] > training.SETTLED_SHARE
        assert distances[-1] < training.SETTLED_SHARE
        assert not library.upgrade()

        library.add(music)
        assert library.model() == first
        assert holders(library, tunes[1]) == ["tune1.flac"]
        assert "`acd upgrade` learns them again" in caplog.text

        assert library.upgrade()
        assert round(library.info()["trained_s"]) == 145
        assert holders(library, tunes[1]) == ["tune1.flac"]
        (tmp_path / "phones.npz").write_bytes(library.model())

    with Library.temporary(engine="phones", model=tmp_path / "phones.npz") as other:
        other.add(music / "tune2.flac")
        assert round(other.info()["trained_s"]) == 145
        assert holders(other, tunes[2]) == ["tune2.flac"]


def test_learning_waits_for_sound_and_survives_an_interruption(tmp_path, music, tunes, caplog):
    class Interrupted(Tally):
        def track(self, steps, stage, total):
            if stage == "Learning to reject":
                raise KeyboardInterrupt
            return iter(steps)

    with Library(tmp_path, engine="phones", jobs=1) as library:
        library.add([Clip(np.zeros(3 * RATE_HZ), RATE_HZ), Clip(np.ones(5), RATE_HZ)])
        assert "too little sound" in caplog.text
        with pytest.raises(KeyboardInterrupt):
            library.add(music / "tune0.flac", tally=Interrupted())
        with pytest.raises(LibraryError, match="no phones yet"):
            holders(library, tunes[0])

        assert library.add(music / "tune0.flac").n_skipped == 1
        assert holders(library, tunes[0]) == ["tune0.flac"]
