"""Plain WAV files are read without FFmpeg, with the same results, and any other WAV file is left to FFmpeg."""

import os
import wave

import numpy as np
import pytest

from acd_core.audio import BLOCK_SAMPLES
from acd_core.decoding import ffmpeg as decoder
from acd_core.decoding import plain_wav
from acd_core.extras import Extras
from tests.helpers.programs import ffmpeg


def write_wav(path, data, n_channels=2):
    with wave.open(str(path), "wb") as file:
        file.setparams((n_channels, 2, 44100, 0, "NONE", ""))
        file.writeframes(data)
    return path


def noise(n_samples):
    return np.random.default_rng(0).integers(-9000, 9000, n_samples).astype("<i2").tobytes()


def facts(audio):
    blocks = [(block.sample_rate_hz, block.samples.shape, block.samples.tobytes()) for block in audio.blocks]
    coded = audio.coded
    return audio.codec, audio.lossless, blocks, coded.header_hash, coded.hash(), coded.size_bytes, audio.damaged()


@pytest.mark.parametrize("n_channels", [1, 2])
@pytest.mark.parametrize("n_samples", [1, 5000, BLOCK_SAMPLES, BLOCK_SAMPLES + 7])
def test_a_plain_file_gives_the_samples_and_hashes_that_ffmpeg_gives(tmp_path, n_channels, n_samples):
    path = write_wav(tmp_path / "plain.wav", noise(n_channels * n_samples), n_channels)

    assert facts(plain_wav.decode(path, Extras)) == facts(decoder._decode_with_ffmpeg(path))


def test_a_file_with_tags_before_its_samples_is_plain(tmp_path):
    path = ffmpeg(write_wav(tmp_path / "plain.wav", noise(9000)), tmp_path / "tagged.wav", "-metadata", "title=Odd")

    assert facts(plain_wav.decode(path, Extras)) == facts(decoder._decode_with_ffmpeg(path))
    assert decoder.decode(path).extras() == decoder._read_extras(path)


@pytest.mark.parametrize("kept_bytes", [0, 20, 40, 44, 9000, 17_999])
def test_a_file_that_was_cut_short_is_left_to_ffmpeg(tmp_path, kept_bytes):
    path = write_wav(tmp_path / "cut.wav", noise(9000))
    os.truncate(path, kept_bytes)

    assert plain_wav.decode(path, Extras) is None


def test_a_file_that_is_cut_after_it_was_opened_is_damaged(tmp_path):
    path = write_wav(tmp_path / "cut.wav", noise(9000))
    audio = plain_wav.decode(path, Extras)
    os.truncate(path, 44 + 4001)

    assert [block.samples.shape for block in audio.blocks] == [(2, 1000)]
    assert audio.damaged()


@pytest.mark.slow
@pytest.mark.parametrize("level", [0, 1])
def test_dts_that_poses_as_samples_is_decoded_even_if_it_is_silent(tmp_path, music, level):
    options = ["-t", "2", "-ar", "44100", "-ac", "2", "-af", f"volume={level}", "-c:a", "dca", "-strict", "-2"]
    coded = ffmpeg(music / "tune0.flac", tmp_path / "coded.dts", *options)

    assert decoder.decode(write_wav(tmp_path / "posing.wav", coded.read_bytes())).codec == "dts"


@pytest.mark.slow
def test_mp3_that_poses_as_samples_is_left_to_ffmpeg(tmp_path, music):
    coded = ffmpeg(music / "tune0.flac", tmp_path / "coded.mp3", "-t", "10")

    assert plain_wav.decode(write_wav(tmp_path / "posing.wav", coded.read_bytes()[:40_000]), Extras) is None
