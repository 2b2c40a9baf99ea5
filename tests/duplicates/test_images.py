"""An album image is recognised by its tracks, and is removable only if they hold all of it."""

from pathlib import Path

import numpy as np
import pytest
from mediafile import MediaFile

from acd_core import Kind
from acd_core.cli.demo_music import RATE_HZ, compose
from tests.helpers import pairs_of_copies
from tests.helpers.programs import ffmpeg
from tests.helpers.sounds import hum, seconds, write

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def songs():
    return [compose(400 + number, 9) for number in range(3)]


@pytest.fixture
def folder(tmp_path, songs):
    """A folder with the songs as tracks 9, 10 and 11."""
    for number, song in enumerate(songs, 9):
        write(tmp_path / f"music/tracks/{number}.flac", song)
    return tmp_path / "music"


def tag(path, **tags):
    file = MediaFile(path)
    file.update(tags)
    file.save()


def verdict(library, folder):
    """Return the reason that all of the image's records give, after "removable" or "stays"."""
    (found,) = {(each.removable, each.reason) for each in library.duplicates(folder) if each.image}
    return f"{'removable' if found[0] else 'stays'}: {found[1]}"


def test_an_image_gets_a_record_for_each_track_in_place_of_passages(empty, folder, songs):
    image = write(folder / "image.flac", np.concatenate(songs))

    records = empty.duplicates(folder)

    assert [Path(record.reference).name for record in records] == ["9.flac", "10.flac", "11.flac"]
    assert [record.query_start for record in records] == pytest.approx([0, 9, 18], abs=0.1)
    assert {(each.query, each.image, each.kind, each.removable) for each in records} == {
        (str(image), True, Kind.NEAR_EXACT, True)
    }
    assert empty.duplicates(folder) == records


def test_a_lossy_image_goes_for_lossless_tracks(empty, folder, songs, tmp_path):
    ffmpeg(write(tmp_path / "image.wav", np.concatenate(songs)), folder / "image.mp3", "-b:a", "160k")

    assert verdict(empty, folder) == "removable: its 3 tracks hold all of its audio"


def test_a_good_lossy_image_stays_if_one_lossless_track_was_made_from_a_worse_file(empty, tmp_path):
    (tmp_path / "music/tracks").mkdir(parents=True)
    masters = [pairs_of_copies.music(seed) for seed in range(4)]
    tracks = [pairs_of_copies.save(tmp_path / f"music/tracks/{n}.flac", each) for n, each in enumerate(masters)]
    ffmpeg(ffmpeg(tracks[1], tmp_path / "poor.mp3", "-b:a", "128k"), tracks[1], "-sample_fmt", "s16")
    image = pairs_of_copies.save(tmp_path / "image.flac", np.concatenate(masters))
    ffmpeg(image, tmp_path / "music/image.mp3", "-b:a", "320k")

    assert verdict(empty, tmp_path / "music").startswith("stays")


def test_a_lossless_image_stays_beside_lossy_tracks(empty, folder, songs):
    write(folder / "image.flac", np.concatenate(songs))
    for track in list(folder.glob("tracks/*")):
        ffmpeg(track, track.with_suffix(".mp3"), "-b:a", "160k")
        track.unlink()

    assert verdict(empty, folder) == "stays: its tracks are lossy"


@pytest.mark.parametrize("place", [0, 1, 3], ids=["before", "between", "after"])
def test_an_image_stays_for_a_moment_that_no_track_has(empty, folder, songs, place):
    write(folder / "image.flac", np.concatenate([*songs[:place], hum(0, 0.3), *songs[place:]]))

    assert not any(record.removable for record in empty.duplicates(folder))


def test_an_image_stays_if_one_track_is_a_clean_version(empty, folder, songs):
    write(folder / "image.flac", np.concatenate(songs))
    bleeped = songs[1].copy()
    seconds(bleeped, 4, 4.4)[:] = hum(1, 0.4)
    write(folder / "tracks/10.flac", bleeped)

    assert verdict(empty, folder).startswith("stays: an edit of its tracks: 0:1")


def test_an_image_with_gaps_between_its_tracks_is_still_recognised(empty, folder, songs):
    gap = np.zeros(2 * RATE_HZ)
    write(folder / "image.flac", np.concatenate([songs[0], gap, songs[1], gap, songs[2]]))

    assert [record.kind for record in empty.duplicates(folder) if record.image] == [Kind.NEAR_EXACT] * 3


def test_a_mixtape_stays_unless_the_tracks_tags_give_its_order(empty, folder, songs):
    write(folder / "mixtape.flac", np.concatenate([songs[1], songs[0], songs[2]]))
    assert verdict(empty, folder) == "stays: neither the names nor the tags of its tracks give their order"

    for number, name in enumerate(["10", "9", "11"], 1):
        tag(folder / f"tracks/{name}.flac", track=number)

    assert verdict(empty, folder).startswith("removable")


def test_an_images_cue_sheet_is_held_only_by_tracks_with_titles(empty, folder, songs, tmp_path):
    source = write(tmp_path / "image.flac", np.concatenate(songs))
    ffmpeg(source, folder / "image.flac", "-metadata", 'cuesheet=TRACK 01 AUDIO TITLE "One"')
    assert verdict(empty, folder) == "stays: its tracks lack a cue sheet"

    for track in folder.glob("tracks/*"):
        tag(track, title=track.stem)

    assert verdict(empty, folder).startswith("removable")


def test_a_file_with_a_track_of_its_own_is_no_image(empty, folder, songs):
    write(folder / "deluxe.flac", np.concatenate([*songs, compose(499, 9)]))

    assert [record.image for record in empty.duplicates(folder)] == [False] * 3


def test_an_excerpt_is_reported_against_its_track_and_not_the_image(empty, folder, songs):
    write(folder / "image.flac", np.concatenate(songs))
    write(folder / "excerpt.flac", seconds(songs[1], 2, 7))

    assert [Path(each.reference).name for each in empty.duplicates(folder) if not each.image] == ["10.flac"]
