"""Which labels would be lost with a copy, and which of them merging carries over. Real beets runs in this process."""

import shutil
from pathlib import Path

import beets
import pytest
from beets.library import Item, Library
from mediafile import MediaFile
from mutagen import id3

from acd_core.decoding import sources
from acd_core.decoding.ffmpeg import decode
from beetsplug.acd import labels
from beetsplug.acd.losses import LossForecast, find_loss
from beetsplug.acd.members import Member
from beetsplug.acd.merging import merge
from beetsplug.acd.track_file import TrackFile
from tests.helpers.programs import ffmpeg
from tests.helpers.sounds import hiss, write


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")
    source = write(folder / "source.wav", hiss(0))
    ffmpeg(source, *(folder / f"plain.{suffix}" for suffix in ("flac", "mp3", "m4a", "opus")))
    ffmpeg(source, folder / "plain.wav", "-metadata", "title=Song", "-metadata", "date=1999-01-02")
    ffmpeg(source, folder / "cover.png", "-lavfi", "showwavespic=s=16x16")
    return folder


@pytest.fixture
def track(plain, tmp_path, monkeypatch):
    """Add a track whose tags are in its file and in beets."""
    monkeypatch.setenv("BEETSDIR", str(tmp_path))
    beets.config.clear()
    beets.config.read()
    lib = Library(tmp_path / "library.db", str(tmp_path))

    def add(suffix, *, on_album=False, **tags):
        (folder := tmp_path / str(len(lib.items()))).mkdir()
        tag(path := shutil.copy(plain / f"plain.{suffix}", folder), **tags)
        item = Item.from_path(path)
        lib.add_album([item]) if on_album else lib.add(item)
        return item.get_fresh_from_db()

    yield add
    lib._close()


def tag(path, **tags):
    file = MediaFile(path)
    file.update(tags)
    file.save()


def add_frame(item, frame):
    tags = id3.ID3(item.filepath)
    tags.add(frame)
    tags.save()


def lost_with(copy, keeper, *, merge, whole_album=False):
    loss = find_loss(copy, keeper, whole_album)
    return loss.after_merge if merge else loss.without_merge


def member_of(copy, keeper):
    files = [TrackFile(str(item.filepath), [item], sources.File.at(item.filepath).stamp) for item in (copy, keeper)]
    return Member(copy, kind="exact", score=1, relation="", pairs=[tuple(files)])


def merged(copy, keeper):
    """Merge `copy` into `keeper`, and return the keeper as beets then has it."""
    merge(member_of(copy, keeper), keeper, None)
    return keeper.get_fresh_from_db()


@pytest.fixture
def rich(track, plain):
    """A copy with every sort of label: a cover, built-in and flexible fields, and tags that only its file has."""
    copy = track("mp3", title="Song", art=(plain / "cover.png").read_bytes())
    copy.update({"work": "Opus 1", "rating": 0})
    copy.store()
    tag(copy.filepath, lyrics="la", copyright="Someone")
    add_frame(copy, id3.TXXX(encoding=3, desc="Bought at", text="a market"))
    return copy


@pytest.mark.slow
def test_whatever_the_keeper_has_none_of_is_lost(rich, track):
    assert lost_with(rich, track("flac", title="Another"), merge=False) == [
        "a cover",
        *(f"the tag {name}" for name in ("boughtat", "copyright", "lyrics", "work")),
        "the field rating",
    ]


def test_a_listing_reads_the_labels_of_a_pair_once(track, monkeypatch):
    copy, keeper = track("mp3", lyrics="la"), track("flac")
    member = member_of(copy, keeper)
    read_ids = []
    of_track = labels.of_track
    monkeypatch.setattr(labels, "of_track", lambda item: read_ids.append(item.id) or of_track(item))
    forecast = LossForecast(merge=False)

    missing = forecast.missing_labels(copy, keeper, whole_album=False)
    forecast.hold_back([member])

    assert missing == ["the tag lyrics, which -M would carry over"]
    assert member.obstacle == "its keeper lacks the tag lyrics, which -M would carry over"
    assert read_ids == [copy.id, keeper.id]


@pytest.mark.parametrize("suffix", ["flac", "mp3", "m4a", "opus"])
def test_merging_carries_all_that_it_promises(rich, track, suffix):
    keeper = track(suffix)
    assert lost_with(rich, keeper, merge=True) == []

    keeper = merged(rich, keeper)

    assert lost_with(rich, keeper, merge=False) == []
    assert decode(rich.filepath).extras().missing_from(decode(keeper.filepath).extras()) == []


def test_merging_spares_tags_that_only_the_keepers_file_has(rich, track):
    tag((keeper := track("flac")).filepath, lyrics="own", composer="Someone")

    file = MediaFile(merged(rich, keeper).filepath)

    assert file.lyrics == "own"
    assert file.composer == "Someone"


def test_without_writing_tags_go_to_the_database_and_the_cover_to_the_album(rich, track, plain):
    beets.config["import"]["write"] = False
    before = (keeper := track("flac", on_album=True)).filepath.read_bytes()

    keeper = merged(rich, keeper)

    assert lost_with(rich, keeper, merge=False) == []
    assert keeper.filepath.read_bytes() == before
    assert keeper.boughtat == "a market"
    assert keeper.get_album().art_filepath.read_bytes() == (plain / "cover.png").read_bytes()
    # Otherwise `beet update` would read the file again, and empty the fields.
    assert keeper.mtime == keeper.current_mtime()


def test_without_writing_a_single_has_no_place_for_a_cover(rich, track):
    beets.config["import"]["write"] = False

    assert lost_with(rich, track("flac"), merge=True) == ["a cover"]


def test_cue_points_cannot_be_merged(track):
    add_frame(copy := track("mp3"), id3.GEOB(encoding=0, mime="x/y", desc="Cues", data=b"\1"))

    assert lost_with(copy, track("flac"), merge=True) == ["the tag cues"]


def test_a_tag_that_beets_knows_but_does_not_read_becomes_its_field(track):
    keeper = merged(track("wav"), track("flac"))

    assert keeper.title == "Song"
    assert keeper.year == 1999


@pytest.mark.parametrize(
    ("album", "lost"),
    [
        ("Dawn", []),
        ("Hits", ["the tag label", "the tag track"]),
        ("", ["the tag album", "the tag label", "the tag track"]),
    ],
)
def test_release_data_counts_unless_the_keeper_is_on_another_release(track, album, lost):
    copy = track("mp3", album="Hits", track=7, label="Cheap", comp=True)
    keeper = track("flac", on_album=True, album=album)

    assert lost_with(copy, keeper, merge=False) == lost
    assert merged(copy, keeper).get_album().label == ("Cheap" if lost else "")


def test_one_track_of_an_untagged_album_cannot_take_a_releases_name(track):
    keeper, sibling = track("flac", on_album=True), track("flac")
    sibling.album_id = keeper.album_id
    sibling.store()
    copy = track("mp3", album="Hits")

    assert lost_with(copy, keeper, merge=True) == ["the tag album"]
    assert lost_with(copy, keeper, merge=True, whole_album=True) == []


def test_a_failure_while_writing_leaves_the_keeper_as_it_was(rich, track, monkeypatch):
    def fail(file):
        Path(file.path).write_text("half")
        raise OSError

    before = (keeper := track("flac")).filepath.read_bytes()
    monkeypatch.setattr(MediaFile, "save", fail)

    with pytest.raises(OSError):
        merged(rich, keeper)

    assert [path.read_bytes() for path in keeper.filepath.parent.iterdir()] == [before]
