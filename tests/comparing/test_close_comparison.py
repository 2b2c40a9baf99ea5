"""The whole close comparison on files from real codecs and filters, with no search before it."""

import re
import tracemalloc
from itertools import repeat

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from acd_core import Audio, Block
from acd_core.audio import split
from acd_core.comparing.alignment import PIECE_FRAMES
from acd_core.comparing.close import compare_closely
from acd_core.comparing.frames import frame_samples
from acd_core.comparing.kinds import Line
from acd_core.comparing.observations import QUERY, REFERENCE
from acd_core.decoding.ffmpeg import decode
from tests.helpers.pairs_of_copies import DAMAGE, ENCODINGS, LENGTH_S, RATE_HZ, each_sample, encoded, music, save


@pytest.fixture(scope="module")
def master(tmp_path_factory):
    return save(tmp_path_factory.mktemp("master") / "master.flac", music(1))


@pytest.fixture
def copy(master, tmp_path):
    """Return a function that filters and encodes the master, as `encoded` does."""
    (tmp_path / "copies").mkdir()

    def make(*steps, name="copy", filters=None):
        return encoded(master, tmp_path / "copies" / name, *steps, filters=filters)

    return make


def compare(query, reference, offset_s=0.0):
    return compare_closely(decode(query), decode(reference), Line(LENGTH_S, offset_s))


def is_removable(found, side):
    return not (found.differences or found.doubt or found.shortfalls[1 - side])


def compare_arrays(query, reference):
    sides = (Audio(split(np.atleast_2d(each.T).astype(np.float32), RATE_HZ)) for each in (query, reference))
    return compare_closely(*sides, Line(len(query) / RATE_HZ))


@pytest.mark.slow
@pytest.mark.parametrize("encoding", [*list(ENCODINGS)[1:], "aac -b:a 160k", "ac3 -b:a 256k", "mp3 -q:a 2 -ar 48000"])
def test_a_re_encode_has_no_difference_and_is_the_poorer_copy(master, copy, encoding):
    found = compare(copy(encoding), master)

    assert found.differences == []
    assert found.shortfalls[QUERY][-1].startswith("re-encoded as")
    assert found.shortfalls[REFERENCE] == []
    assert found.doubt == ""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("filters", "difference"),
    [
        ("treble=g=3:f=5000", "[23] dB more treble"),
        ("bass=g=-2:f=200", r"(2|1\.\d) dB less bass"),
        (DAMAGE["swap"](0), "channels swapped"),
        (DAMAGE["dead channel"](0), "right channel silent"),
        ("pan=stereo|c0=c0|c1=-1*c1", "polarity inverted in one channel"),
        ("pan=stereo|c0=c0|c1=0.8*c1", "balance 1.9 dB to the left"),
        ("extrastereo=m=1.5:c=0", "stereo [34] dB wider"),
        (DAMAGE["clipping"](0), "clipped"),
        (DAMAGE["dropout"](5), r"0:05\.0-0:05\.1 silent"),
        (DAMAGE["bleep"](5), r"0:0(4\.9|5\.0)-0:05\.[23] (replaced|added)"),
        (DAMAGE["skip"](5), r"10\.0 ms cut at 0:05\.0"),
        (DAMAGE["cut short"](0), r"0\.[12] s less at the end"),
        (each_sample("val(ch)+0.05*sin(2*PI*11000*t)*between(t,5,5.3)"), r"0:0(4\.9|5\.0)-0:05\.[34] added"),
        (each_sample("val(ch)+0.01*sin(2*PI*13000*t)"), r"more sound near 13\.0 kHz"),
        (each_sample("val(ch)*not(ch*between(t,5,5.03))"), r"0:0(4\.9|5\.0)-0:05\.1 silent"),
        (f"aeval='val(ch)*lt(t,{LENGTH_S - 0.04})':c=same", "changed at the very end"),
        ("lowpass=f=7000:enable='between(t,4,6)'", r"0:0[34].* (duller|replaced)"),
        ("tremolo=f=5:d=0.15", "level wavers"),
        (each_sample("val(ch)+0.03*sgn(sin(2*PI*217*t))*between(t,5,5.06)"), r"0:0(4\.9|5\.0)-0:05\.[12] \w+"),
        (each_sample("if(between(t,5.1,5.103),0.05,val(ch))"), r"0:05\.[01]-0:05\.2 (a click|replaced)"),
        (f"aecho=1:1:310:0.15,atrim=end={LENGTH_S}", "echo or reverb changed"),
        ("volume='1-0.02*t':eval=frame", "level changed over time: 2 dB higher at 0:00.* than at 0:1[12].*"),
    ],
)
@pytest.mark.parametrize("reference", ["flac", "mp3 -q:a 0"])
def test_an_edit_is_named_beside_a_lossless_or_a_lossy_original(copy, filters, difference, reference):
    found = compare(copy("flac", filters=filters), copy(reference, name="reference"))

    assert any(re.fullmatch(difference, each) for each in found.differences), found.differences


def singing():
    """Return a tone with a voice's harmonics and a gliding pitch, shaped (n_samples, 1)."""
    times_s = np.arange(LENGTH_S * RATE_HZ) / RATE_HZ
    turns = np.cumsum(170 + 50 * np.sin(2 * np.pi * 1.3 * times_s)) / RATE_HZ
    return sum(np.sin(2 * np.pi * harmonic * turns) / harmonic for harmonic in range(1, 12))[:, None] * 0.02


@pytest.mark.slow
@pytest.mark.parametrize("encoding", ["mp3-128", "opus", "aac"])
def test_a_lossy_copy_with_a_phrase_sung_25_db_under_the_band_stays(master, tmp_path, encoding):
    sung, phrase = music(1), slice(6 * RATE_HZ, 7 * RATE_HZ)
    sung[phrase] += singing()[phrase] * music(1).std() / singing().std() * 10 ** (-25 / 20)

    found = compare(encoded(save(tmp_path / "sung.wav", sung), tmp_path / "copy", encoding), master)

    assert not is_removable(found, QUERY)


@pytest.mark.slow
@pytest.mark.parametrize("encoding", ["flac", "mp3-128", "opus", "aac"])
def test_a_word_that_is_reversed_under_the_band_is_placed(tmp_path, encoding):
    voice = singing()
    explicit = save(tmp_path / "explicit.flac", music(1) + voice)
    word = slice(7 * RATE_HZ, round(7.25 * RATE_HZ))
    voice[word] = voice[word][::-1]

    clean = encoded(save(tmp_path / "clean.wav", music(1) + voice), tmp_path / "copy", encoding)

    (difference,) = compare(clean, explicit).differences
    times = re.fullmatch(r"0:(\S+)-0:(\S+) replaced", difference).groups()
    assert list(map(float, times)) == pytest.approx([7, 7.25], abs=0.1001)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("steps", "shortfalls"),
    [
        (["mp3-128", "flac"], r"nothing above 1[67] kHz, made from an MP3"),
        (["flac -sample_fmt s16 -ar 22050"], "nothing above 11 kHz"),
        (["flac -sample_fmt s16 -ac 1"], "mixed down to mono"),
        (["wav -c:a pcm_u8"], "only 8 bits"),
    ],
)
def test_what_a_lossless_copy_lacks_is_measured(master, copy, steps, shortfalls):
    found = compare(copy(*steps), master)

    assert found.differences == []
    assert re.fullmatch(shortfalls, ", ".join(found.shortfalls[QUERY]))
    assert found.shortfalls[REFERENCE] == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("step", "offset_s"), [("flac -ar 96000 -sample_fmt s32", 0), ("flac -ac 6", 0), ("wav -af adelay=900:all=1", -0.9)]
)
def test_padding_and_upsampling_count_for_nothing(master, copy, step, offset_s):
    found = compare(copy(step), master, offset_s)

    assert found.differences == []
    assert found.shortfalls[QUERY] == []
    assert found.shortfalls[REFERENCE] == []


@pytest.mark.slow
@pytest.mark.parametrize("error_s", [-0.03, 0.011])
def test_an_offset_that_the_search_placed_roughly_is_made_exact(master, copy, error_s):
    assert compare(copy("mp3 -b:a 192k -write_xing 0"), master, offset_s=error_s).differences == []


@pytest.mark.slow
def test_an_opening_that_the_search_overlooked_is_a_difference(master, copy):
    assert compare(copy("mp3-320", filters="atrim=0.8"), master, offset_s=0).differences == ["0.8 s less at the start"]


@pytest.mark.slow
def test_a_delay_of_part_of_a_sample_is_no_difference(master, copy):
    delayed = copy("mp3-320", filters="aresample=176400,adelay=3S:all=1,aresample=44100")

    assert compare(delayed, master).differences == []


@pytest.mark.slow
def test_faint_noise_that_no_codec_accounts_for_is_a_difference():
    noise = np.random.default_rng(0).normal(0, 3e-4, music(1).shape)

    (difference,) = compare_arrays(music(1) + noise, music(1)).differences

    assert difference.startswith("differs throughout")


@pytest.mark.slow
@pytest.mark.parametrize("method", ["triangular", "shibata"])
def test_dither_is_no_bandwidth(copy, method):
    fine = copy("flac -sample_fmt s32", name="fine", filters="aresample=32000,aresample=44100,volume=0.9")
    dithered = encoded(fine, fine.with_name("dithered"), "flac", filters=f"aresample=osf=s16:dither_method={method}")

    found = compare(dithered, fine)

    assert found.differences == []
    assert found.doubt == ""
    assert found.shortfalls[QUERY] == ["only 16 bits"]
    assert found.shortfalls[REFERENCE] == []


@pytest.mark.parametrize("filters", ["lowpass=f=1500", "highpass=f=1000", "treble=g=15:f=2000,volume=0.2"])
def test_strong_eq_is_not_also_reported_as_sound_that_was_added_or_is_missing(master, copy, filters):
    found = compare(copy("flac", filters=filters), master)

    assert any(" dB " in difference for difference in found.differences)
    assert [difference for difference in found.differences if difference.endswith(("added", "missing"))] == []


@pytest.mark.slow
def test_rumble_does_not_hide_a_bass_note_that_the_lossy_file_lacks(tmp_path):
    times_s = np.arange(len(music(1)))[:, None] / RATE_HZ
    rumbling = 0.7 * music(1) + 0.15 * np.sin(2 * np.pi * 0.3 * times_s)
    note = 0.05 * np.sin(2 * np.pi * 110 * times_s) * np.exp(-np.square((times_s - 5) / 0.15))
    lossy = encoded(save(tmp_path / "plain.flac", rumbling), tmp_path / "lossy", "opus -b:a 128k")

    found = compare(save(tmp_path / "with-note.flac", rumbling + note), lossy)

    assert "0:04.8-0:05.2 added" in found.differences


@pytest.mark.slow
def test_treble_that_only_one_channel_has_lost_is_a_difference(master, copy, tmp_path):
    dull = soundfile.read(copy("flac", filters=DAMAGE["no treble"](0)))[0]
    lopsided = save(tmp_path / "lopsided.flac", np.column_stack([dull[:, 0], soundfile.read(master)[0][:, 1]]))

    assert compare(lopsided, copy("mp3-320", name="reference")).differences


def without_treble(samples, top_hz):
    spectra = np.fft.rfft(samples, axis=0)
    spectra[np.fft.rfftfreq(len(samples), 1 / RATE_HZ) > top_hz] = 0
    return np.fft.irfft(spectra, len(samples), axis=0)


@pytest.mark.slow
def test_faint_treble_that_one_channel_has_lost_keeps_the_mp3(tmp_path):
    dark = without_treble(music(1), 12_000)
    whole = dark + 0.2 * (music(1) - dark)
    mp3 = encoded(save(tmp_path / "whole.wav", whole), tmp_path / "copy", "mp3-320")

    found = compare(mp3, save(tmp_path / "lopsided.flac", np.column_stack([dark[:, 0], whole[:, 1]])))

    assert found.shortfalls[REFERENCE] == ["less treble in the left channel"]


@pytest.mark.slow
def test_treble_that_is_missing_for_just_one_piece_of_the_comparison_is_a_difference(tmp_path):
    whole = np.concatenate([music(1), music(2)])
    mp3 = encoded(save(tmp_path / "whole.wav", whole), tmp_path / "copy", "mp3-320")
    first_piece = slice((PIECE_FRAMES - 2) * frame_samples(RATE_HZ))
    whole[first_piece] = without_treble(whole, 11_800)[first_piece]

    found = compare(mp3, save(tmp_path / "dull.flac", whole))

    assert [each.partition(" ")[2] for each in found.differences] == ["duller in the reference"]


@pytest.mark.parametrize(
    "side_channel",
    [
        lambda times_s: np.random.default_rng(0).normal(0, 0.003, len(times_s)),
        lambda times_s: 0.01 * np.sin(2 * np.pi * 120 * times_s),
        lambda times_s: 0.2 * (times_s % 0.7 < 0.0002),
    ],
    ids=["hiss", "hum", "clicks"],
)
def test_a_mono_file_stays_beside_stereo_that_adds_only_noise(side_channel):
    mono = music(1).mean(axis=1)
    noise = side_channel(np.arange(len(mono)) / RATE_HZ)

    found = compare_arrays(mono, np.column_stack([mono + noise, mono - noise]))

    assert found.doubt == "only one of the two is stereo, and all that it adds may be noise"


@pytest.mark.slow
@pytest.mark.parametrize("step", ["wav -c:a pcm_mulaw", "wav -c:a pcm_alaw", "wav -c:a pcm_u8"])
def test_a_flac_that_once_had_eight_bits_cannot_stand_in_for_an_mp3(copy, step):
    flac = copy(step, "flac -sample_fmt s16 -af volume=0.9", name="once-coarse")

    assert not is_removable(compare(copy("mp3-128"), flac), QUERY)


@pytest.mark.slow
@pytest.mark.parametrize("encoding", ["mp3-128", "opus", "aac"])
def test_a_whistle_at_the_top_of_the_band_is_a_difference(copy, encoding):
    whistling = copy("flac", name="whistling", filters=each_sample("val(ch)+0.02*sin(2*PI*17500*t)"))

    assert "more sound near 17.5 kHz" in compare(whistling, copy(encoding)).differences


@pytest.mark.slow
@pytest.mark.parametrize("height", [0.15, -0.15])
@pytest.mark.parametrize("encoding", ["mp3-128", "opus", "aac"])
def test_a_click_is_found_whichever_way_it_points(copy, encoding, height):
    clicking = copy("flac", name="clicking", filters=each_sample(f"val(ch)+({height})*between(t,5.1,5.1002)"))

    assert compare(clicking, copy(encoding)).differences == ["0:05.1-0:05.2 a click"]


@pytest.mark.slow
def test_dither_on_an_upsampled_copy_does_not_make_it_the_better_one(master, copy):
    upsampled = copy("flac", filters="aresample=96000:resampler=soxr:osf=s16:dither_method=triangular")

    assert not is_removable(compare(upsampled, master), REFERENCE)


@pytest.mark.slow
def test_a_pop_in_the_first_samples_of_a_lossless_copy_is_a_difference():
    popped = music(1)
    popped[:20] += 0.3

    assert compare_arrays(popped, music(1)).differences


@pytest.mark.slow
@pytest.mark.parametrize(
    ("routing", "difference"),
    [("c4=c4|c5=c5", "channel 4 silent"), ("c3=c3|c4=0.5*c4+0.5*c5|c5=0.5*c4+0.5*c5", "channel 5 changed")],
)
def test_each_channel_of_surround_sound_is_judged_by_itself(tmp_path, routing, difference):
    rears = np.stack([music(2)[:, 0], music(3)[:, 0]], axis=1)
    bass = 0.03 * np.sin(np.arange(len(rears)) / 150)
    surround = save(tmp_path / "surround.flac", np.column_stack([music(1), music(4)[:, 0], bass, 0.1 * rears]))
    changed = encoded(surround, tmp_path / "changed", "flac", filters=f"pan=5.1|c0=c0|c1=c1|c2=c2|{routing}")

    assert difference in compare(changed, encoded(surround, tmp_path / "copy", "ac3 -b:a 640k")).differences


@pytest.mark.slow
def test_noise_above_hearing_does_not_make_a_better_copy(master, copy):
    hiss = "anoisesrc=r=96000:a=0.01:seed=1,highpass=36000,highpass=36000,highpass=36000,highpass=36000[n]"
    padded = copy(
        f"flac -sample_fmt s32 -filter_complex {hiss};[0]aresample=96000[m];[m][n]amix=duration=first:normalize=0"
    )

    found = compare(padded, master)

    assert found.differences or found.doubt


@pytest.mark.parametrize("n_samples", [1, 100, 3000])
def test_a_sound_too_short_to_judge_is_never_taken_for_the_same(n_samples):
    one, other = np.random.default_rng(0).normal(0, 0.1, (2, n_samples))

    found = compare_arrays(one, other)

    assert found.differences or found.doubt


@pytest.mark.slow
def test_memory_does_not_grow_with_the_length():
    samples = np.ascontiguousarray(music(1).T, np.float32)

    def peak_bytes(n_plays):
        sides = [Audio(Block(samples * gain, RATE_HZ) for gain in repeat(level, n_plays)) for level in (1, 0.5)]
        tracemalloc.start()
        compare_closely(*sides, Line(n_plays * LENGTH_S))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert peak_bytes(24) < 1.2 * peak_bytes(6)


def one_for_each_side(*choices):
    return st.tuples(st.sampled_from(choices), st.sampled_from(choices))


@pytest.mark.slow
@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    rates_hz=one_for_each_side(1000, 8000, 44_100, 192_000),
    n_channels=one_for_each_side(1, 2, 3, 8),
    lengths_s=one_for_each_side(0.01, 0.07, 0.3, 3),
    levels=one_for_each_side(0.001, 0.2, 50),
    offset_s=st.sampled_from([0, -0.02, 2]),
)
@pytest.mark.filterwarnings("error")
def test_unrelated_audio_of_any_shape_never_stands_in(rates_hz, n_channels, lengths_s, levels, offset_s):
    generator = np.random.default_rng(0)
    sides = [
        Audio(split(generator.normal(0, level, (count, round(length_s * rate_hz))).astype(np.float32), rate_hz))
        for rate_hz, count, length_s, level in zip(rates_hz, n_channels, lengths_s, levels, strict=True)
    ]

    found = compare_closely(*sides, Line(lengths_s[0], offset_s))

    assert found.differences or found.doubt
