import numpy as np
import pytest

from benchmarks.yardstick import sources
from benchmarks.yardstick.programs import new_folder, require
from benchmarks.yardstick.queries import excerpt_start


def touch(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    return path


@pytest.mark.parametrize("layout", ["fold3/3-{}-A.ogg", "101 - Dog/3-{}-A.ogg", "audio/3-{}-A-0.wav"])
def test_each_release_of_esc_gives_the_clips_the_same_names(tmp_path, layout):
    for number in [*sources.ESC10_RECORDINGS.split(), "999"]:
        touch(tmp_path / layout.format(number))

    names = list(sources.esc10_files(tmp_path))

    assert len(names) == 65
    assert names[0] == "fold3--fold3--3-104632-A"
    assert names[-1] == "fold3--fold3--3-68630-A"


def test_clips_that_are_not_the_measured_ones_bring_a_warning(tmp_path, capsys):
    for number in sources.ESC10_RECORDINGS.split():
        touch(tmp_path / f"3-{number}-A.ogg")

    sources.esc10_files(tmp_path)

    assert "the figures may differ" in capsys.readouterr().err


def test_missing_clips_are_counted(tmp_path):
    touch(tmp_path / "3-104632-A.ogg")

    with pytest.raises(SystemExit, match="lacks 64 of the 65 test clips of ESC-10, such as 3-104958-A"):
        sources.esc10_files(tmp_path)


def test_songs_are_found_in_their_repositorys_layout(tmp_path):
    for name in sources.SONGS[2:]:
        touch(tmp_path / f"{name}.mp3")
    touch(tmp_path / "Dead Smiling Pirates - I/audio.ogg")
    song = touch(tmp_path / "Fairy Bot Orchestra - Heaven can't wait/audio.ogg")
    touch(song.with_name("instrumental.mp3"))

    files = sources.song_files(tmp_path)

    assert len(files) == 17
    assert files["songs--songs--fairy-bot-orchestra-heaven-cant-wait"] == song


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(SystemExit, match="nowhere is not a folder"):
        sources.song_files(tmp_path / "nowhere")


def test_missing_programs_come_with_their_packages(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))

    with pytest.raises(SystemExit, match="sudo apt install sox libsox-fmt-all rubberband-cli"):
        require("sox", "rubberband")


def test_a_package_that_cannot_be_downloaded_can_be_unpacked_by_hand(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SystemExit, match="unpack Debian 12's some-music into"):
        sources.package_files("some-music", tmp_path)

    tune = touch(tmp_path / "some-music/usr/music/A Tune.ogg")

    assert sources.package_files("some-music", tmp_path) == {"some-music--music--A_Tune": tune}


def test_an_interrupted_build_leaves_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt), new_folder(tmp_path / "set") as folder:
        touch(folder / "easy.csv")
        raise KeyboardInterrupt

    assert list(tmp_path.iterdir()) == []


def test_every_third_recording_is_an_outsider():
    references, outsiders = sources.split(list(range(6)), fold=1)

    assert references == [0, 2, 3, 5]
    assert outsiders == [1, 4]


def test_an_excerpt_holds_the_only_sound_in_a_silent_recording():
    samples = np.zeros(100_000)
    samples[70_000] = 1

    start = excerpt_start(samples, 100, np.random.default_rng(0))

    assert start <= 70_000 < start + 100
