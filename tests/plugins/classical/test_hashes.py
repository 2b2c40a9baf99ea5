"""The parts of the MASK and Philips engines."""

import sqlite3

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from acd_classical import inverted
from acd_classical.inverted import Fingerprints, InvertedFile
from acd_core import Effort, Library, Storage
from acd_mask import fingerprint as mask
from acd_mask.regions import comparisons
from acd_philips import fingerprint as philips
from tests.helpers.libraries import holders


@pytest.mark.parametrize(("lag", "energy", "kept"), [(20, 0.58, False), (20, 0.60, True), (80, 0.03, True)])
def test_a_peak_must_pass_the_falling_threshold_in_its_own_band(lag, energy, kept):
    # After 20 frames the threshold is 0.98 ** 20 * exp(-400 / 3200) = 0.589 of the peak, and after 80 it is 0.027.
    energies = np.zeros((100, 18), np.float32)
    energies[5, 4] = 1
    energies[9, 8] = 0.001
    energies[5 + lag, 4] = energy

    peaks = list(zip(*mask.salient_peaks(energies), strict=True))

    assert peaks == ([(5, 4), (9, 8), (5 + lag, 4)] if kept else [(5, 4), (9, 8)])


@pytest.fixture
def random_energies():
    return np.random.default_rng(0).gamma(1, size=(300, 34)).astype(np.float32)


def test_the_mask_has_22_different_comparisons_of_two_means():
    assert len(np.unique(comparisons(), axis=0)) == 22
    assert comparisons().sum(axis=(1, 2)) == pytest.approx(0, abs=1e-6)


def test_the_high_bits_of_a_mask_code_are_its_band(random_energies):
    _, bands = mask.salient_peaks(random_energies)

    assert (mask.fingerprints(random_energies).codes >> 22).tolist() == (bands - 1).tolist()


def test_the_first_bit_of_a_mask_code_says_whether_the_lowest_band_of_its_patch_falls(random_energies):
    frames, bands = mask.salient_peaks(random_energies)
    codes = mask.fingerprints(random_energies).codes
    inner = (frames > 9) & (frames < 290) & (bands > 1) & (bands < 32)

    for frame, band, code in zip(frames[inner], bands[inner], codes[inner], strict=True):
        patch = random_energies[frame - 9 : frame + 10, band - 2 : band + 3] ** 0.25
        assert bool(code & 1) == (patch[:5, 0].mean() > patch[-5:, 0].mean())


def test_mask_codes_do_not_depend_on_the_level(random_energies):
    assert mask.fingerprints(random_energies * 256).codes.tolist() == mask.fingerprints(random_energies).codes.tolist()


def test_philips_flips_the_least_reliable_bits():
    changes = np.where(np.arange(32) % 2, 5.0, -5.0)
    changes[[0, 7, 31]] *= 0.01
    energies = np.array([np.full(33, 100), 100 - np.append(0, changes.cumsum())], np.float32)

    (frames, codes), (probes,) = philips.probes(energies, Effort.LOW)

    assert frames.tolist() == [1]
    assert codes.tolist() == [0xAAAAAAAA]
    assert sorted(probes ^ codes[0]) == sorted(a | b << 7 | c << 31 for a in (0, 1) for b in (0, 1) for c in (0, 1))


_CODES = st.sampled_from([0, 1, 2, 1 << 31, (1 << 32) - 1])


@pytest.mark.slow
@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.lists(st.tuples(st.integers(0, 70_000), _CODES), max_size=8), max_size=4), st.lists(_CODES))
def test_the_inverted_file_finds_what_a_scan_finds(tmp_path_factory, recordings, probes):
    database = sqlite3.connect(":memory:")
    file = InvertedFile(Storage(database, tmp_path_factory.mktemp("engine")))
    for statement in inverted.SCHEMA:
        database.execute(statement)
    for number, fingerprints in enumerate(recordings):
        frames, codes = np.array(sorted(fingerprints), np.int64).reshape(-1, 2).T
        file.put(number, Fingerprints(frames, codes.astype(np.uint32)))
        file.settle()

    hits = [postings.look_up(np.array(probes, np.uint32)) for postings in file.contents().segments]

    found = [row for each in hits for row in zip(each.probes, each.recordings, each.frames, strict=True)]
    scanned = [
        (n, number, frame)
        for n, probe in enumerate(probes)
        for number, fingerprints in enumerate(recordings)
        for frame, code in fingerprints
        if code == probe
    ]
    assert sorted(found) == sorted(scanned)


def test_a_damaged_inverted_file_is_passed_over_and_built_again(tmp_path, music, tunes, monkeypatch):
    monkeypatch.setattr(inverted, "MIN_SEGMENT_FRAMES", 100)
    with Library(tmp_path, engine="mask") as library:
        library.add(music)
    (segment,) = tmp_path.glob("*/segment-*")
    healthy = segment.read_bytes()
    segment.write_bytes(healthy[:1001])

    with Library(tmp_path) as library:
        assert holders(library, tunes[2]) == ["tune2.flac"]
        library.add(music)

    assert [path.read_bytes() for path in tmp_path.glob("*/segment-*")] == [healthy]
