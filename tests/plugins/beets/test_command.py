"""`beet acd-dupes` on tracks, through the real `beet` command and on real files."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import sysconfig
import venv
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from mediafile import MediaFile

from acd_core.cli.demo_music import compose, sped_up
from tests.helpers.beet_command import CONFIG, Beets, album, tagged
from tests.helpers.mounts import OVERLAY, mounted
from tests.helpers.programs import ROOT, ffmpeg
from tests.helpers.sounds import seconds, write

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def collection(tmp_path_factory, tunes):
    """An album, another that repeats one of its tracks, and singles that copy it in every way."""
    root = tmp_path_factory.mktemp("beets")
    dawn = album(root / "albums/Dawn", tunes[:2])
    album(root / "albums/Hits", tunes[1:3], "mp3", "-b:a", "128k")
    singles = root / "singles"
    tagged(write(singles / "fast.flac", sped_up(tunes[0], 1.2)))
    tagged(write(singles / "excerpt.flac", seconds(tunes[0], 10, 22)))
    tagged(write(singles / "radio.flac", np.concatenate([seconds(tunes[0], 0, 15), seconds(tunes[0], 25, 40)])))
    tagged(write(singles / "intro.flac", np.concatenate([seconds(tunes[2], 0, 8), seconds(tunes[3], 0, 25)])))
    tagged(ffmpeg(dawn / "Dawn1.flac", singles / "small.mp3", "-b:a", "96k", "-map_metadata", "-1"))
    tagged(Path(shutil.copy(dawn / "Dawn1.flac", singles / "twin.flac")), album="")
    (root / "home").mkdir()
    beet = Beets(root / "home")
    beet("import", "-A", root / "albums")
    beet("import", "-As", singles)
    beet.dupes()
    return root


@pytest.fixture
def beet(collection, tmp_path):
    """A library of the collection that the test may change."""
    return Beets(Path(shutil.copytree(collection / "home", tmp_path / "home")))


# The exact and near-exact copies, which are acted on by default.
SAFE = {"small.mp3", "twin.flac", "01 Hits1.mp3"}


def test_groups_say_how_each_member_relates_to_the_keeper(beet):
    shown = " ".join(beet.dupes().stdout.split())

    for expected in (
        "keeper Demo - Dawn - Dawn1 (FLAC,",
        "near-exact Demo - Hits - Hits1 (MP3, 128 kbps, 0:40) the same audio in another encoding",
        "0:33) an edit: 20% faster, 3.",
        "0:12) an excerpt: 0:10-0:22 of the keeper",
        "% of the keeper, in 2 parts",
        "Shared passages 0:00-0:08 of Demo - intro is 0:00-0:08 of Demo - Hits - Hits2",
    ):
        assert expected in shown


def test_lines_hold_only_what_an_action_would_take_unless_full(beet):
    assert {Path(line).name for line in beet.dupes("-p").stdout.splitlines()} == SAFE
    assert beet.dupes("-c", "-f", "$title $acd_kind", "title:Hits1").stdout == "Hits1 near-exact: 1\n"
    assert beet.dupes("-F", "-f", "$title $acd_kind", "title:Dawn2").stdout == "Dawn2 keeper\nHits1 near-exact\n"


def test_json_holds_the_records_and_nothing_else_reaches_stdout(beet):
    found = json.loads(beet.dupes("--json", "-d", "--pretend", "title:fast").stdout)

    (group,) = found["groups"]
    (fast,) = [member for member in group["members"] if member["title"] == "fast"]
    assert group["keeper"]["title"] == "Dawn1"
    assert fast["actionable"] is False
    assert found["passages"] == []
    assert fast["matches"][0]["tempo"] == pytest.approx(1.2, abs=0.01)


@pytest.mark.parametrize(("flags", "answers", "status"), [("--pretend --yes", "", 0), ("", "\nn\n", 0), ("", "", 1)])
def test_nothing_goes_without_a_yes(beet, flags, answers, status):
    before = beet.files()

    shown = beet.dupes("-d", "-t", "seen=1", *flags.split(), answers=answers, status=status).stdout

    assert "This leaves Demo - Hits incomplete: it loses 1 of its 2 tracks" in shown
    assert beet.files() == before
    assert beet.listed("$title", "seen:1") == set()


@pytest.mark.parametrize(
    ("flags", "gone"),
    [("-F -d", SAFE), ("-d --kind exact", {"twin.flac"}), ("-d -r -F -M --kind edited-hard", SAFE | {"fast.flac"})],
)
def test_only_whole_copies_of_the_chosen_kinds_are_deleted(beet, flags, gone):
    before = beet.files()

    beet.dupes(*flags.split(), answers="y\n")

    assert before - beet.files() == gone
    assert {Path(path).name for path in beet.listed("$path")} == beet.files()


def test_only_copies_that_match_the_query_are_acted_on(beet):
    before = beet.files()

    beet.dupes("-d", "--yes", "title:Dawn1", ",", "title:small")

    assert before - beet.files() == {"small.mp3"}


def test_copies_can_be_picked_one_by_one(beet):
    before = beet.files()

    beet.dupes("-d", "singleton:1", answers="s\nn\ny\n")

    assert len(before - beet.files()) == 1


def test_copies_can_be_backed_up_moved_tagged_merged_and_forgotten(beet):
    before = beet.files()
    beet("modify", "-yWM", "title:small", "lyrics=la la", "rating=5", "year=1999", "rg_track_gain=3")
    beet.configure(copy="backup", tag="note=a=b")

    beet.dupes("-M", "-m", "aside", "--yes")

    assert beet.files("backup") == SAFE
    assert beet.files("aside") == SAFE
    assert before - beet.files() == SAFE
    assert {Path(path).name for path in beet.listed("$path", "note:a=b")} == SAFE
    assert beet.listed("$lyrics $rating $year $rg_track_gain", "title:Dawn1") == {"la la 5 0000 0.0"}
    beet.configure()
    beet.dupes("-r", "--yes")
    assert beet.files("aside") == SAFE
    assert beet.listed("$title", "note:a=b") == set()


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_link_to_the_keeper_is_never_deleted_and_neither_is_its_target(beet, link):
    beet.path("twin").unlink()
    link(keeper := beet.path("Dawn1"), twin := beet.home / "music/Non-Album/Demo/twin.flac")
    beet.configure(tiebreak={"items": ["title:twin", "bitrate"]})

    shown = beet.dupes("-F", "-d", "--yes", "--kind", "edited-hard").stdout

    assert keeper.exists()
    assert twin.exists()
    assert "the keeper's own file" in shown


def rewrite_keeper(beet):
    """Overwrite the keeper with zeros, keeping its size and modification time."""
    status = (path := beet.path("Dawn2")).stat()
    path.write_bytes(bytes(status.st_size))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize(
    ("action", "meanwhile"),
    [
        pytest.param("-d", lambda beet: beet.path("Dawn2").unlink(), id="deleted"),
        pytest.param("-maside", rewrite_keeper, id="rewritten"),
        pytest.param("-r", lambda beet: beet("rm", "-f", "title:Dawn2"), id="forgotten"),
        pytest.param("-d", lambda beet: beet("modify", "-yWM", "id:2", f"path={beet.path('fast')}"), id="repointed"),
        pytest.param("-d", lambda beet: beet("modify", "-yWM", "title:Hits1", "rating=5"), id="copy-rated"),
    ],
)
def test_a_copy_stays_if_it_is_needed_again_while_the_question_waits(beet, action, meanwhile):
    path = beet.path("Hits1")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(**beet.command("acd-dupes", action, "title:Hits1"), **pipes, text=True) as process:
        next(line for line in process.stdout if "incomplete" in line)
        meanwhile(beet)
        process.communicate("y\n")

    assert process.returncode == 1
    assert path.exists()
    assert beet.listed("$path", "title:Hits1") == {str(path)}


def test_one_file_through_two_mounts_is_the_keepers_own(bare, tmp_path):
    album(tmp_path / "music/Best", [compose(200, 12)])
    script = f"{sys.executable} -m beets import -AC music view && {sys.executable} -m beets acd-dupes -d --yes"

    done = mounted(OVERLAY, tmp_path, "sh", "-c", script, env=bare.command()["env"])

    assert "the keeper's own file" in done.stdout
    assert (tmp_path / "music/Best/Best1.flac").exists()


@pytest.mark.parametrize(
    ("action", "killed_in", "folder"),
    [
        ("-d", "acd_core.duplicates.removal._is_listed", "music"),
        ("-d", "beetsplug.acd.removing._record", None),
        ("-maside", "beets.library.Item.store", "aside"),
    ],
)
def test_the_next_command_puts_right_what_a_kill_left_half_done(beet, action, killed_in, folder):
    command = beet.command("acd-dupes", action, "--yes", "title:small")
    kill = (
        f"import os, unittest.mock, beets.ui; unittest.mock.patch({killed_in!r}, lambda *_, **__: os._exit(9)).start()"
    )
    command["args"][1:3] = ["-c", f"{kill}; beets.ui.main()"]
    assert subprocess.run(**command, capture_output=True, check=False).returncode == 9

    paths = {Path(path) for path in beet.listed("$path", "title:small")}

    assert paths == set(beet.home.rglob("small.mp3*"))
    assert {path.relative_to(beet.home).parts[0] for path in paths} == {folder} - {None}


def test_a_copy_with_more_tags_stays_until_they_are_merged(beet):
    tagged(beet.path("small"), lyrics="la la")

    shown = beet.dupes("-d", "--yes", "title:small").stdout
    assert "left alone: its keeper lacks the tag lyrics, which -M would carry over" in shown

    beet.dupes("-M", "-d", "--yes", "title:small")
    assert "small.mp3" not in beet.files()
    assert MediaFile(beet.path("Dawn1")).lyrics == "la la"


@pytest.mark.parametrize(
    ("rules", "keeper"), [(["bitrate+"], "small"), (["format:FLAC", "added"], "twin"), (["title:fast"], "Dawn1")]
)
def test_tiebreak_chooses_among_unedited_complete_copies(beet, rules, keeper):
    beet.configure(tiebreak={"items": rules})

    assert beet.dupes("-F", "-f", "$title", "title:Dawn1").stdout.split()[0] == keeper


@pytest.mark.parametrize(
    ("arguments", "options", "cause"),
    [
        ("-d -m x", {}, "not both"),
        ("-t broken", {}, "FIELD=VALUE"),
        ("-t path=x", {}, "cannot set path"),
        ("--kind partial", {}, "the kind is one of"),
        ("--threshold 90", {}, "from 0 to 1"),
        ("--distinct Dawn1", {}, "exactly two"),
        ("", {"tiebreak": {"items": ["bitrat"]}}, "not a field"),
    ],
)
def test_wrong_usage_is_named(beet, arguments, options, cause):
    beet.configure(**options)

    assert cause in beet.dupes(*arguments.split(), status=2).stderr


def test_fields_work_in_queries_and_are_cleared_when_no_longer_true(beet):
    assert beet.listed("$title", "acd_kind:near-exact", "acd_score:0.9..") == {"small", "Hits1"}
    assert beet.listed("$title", "acd_kind:exact") == {"twin"}
    assert beet.listed("$title $acd_kind $acd_score", "acd_group:2") == {"Dawn2 keeper 1.000", "Hits1 near-exact 1.000"}

    beet("rm", "-f", "title:Dawn2")
    assert beet.listed("$title", "title:Hits", "acd_group:1..") == set()

    tagged(write(beet.path("twin"), compose(1, 20)))
    beet.dupes()
    assert beet.listed("$title", "acd_kind::.") == {"Dawn1", "small", "fast", "excerpt", "radio"}


def test_a_verdict_outlives_a_tag_edit_and_can_be_taken_back(beet):
    pair = ("title:Dawn2", ",", "title:Hits1")
    beet.dupes("--distinct", *pair)
    assert beet.listed("$title", "acd_group:2") == set()

    beet("modify", "-y", "title:Hits1", "artist=Renamed")
    assert beet.dupes("-p", *pair).stdout == ""

    beet.dupes("--undo-distinct", *pair)
    assert beet.listed("$title", "acd_group:2") == {"Dawn2", "Hits1"}


def test_tag_edits_moves_and_re_imports_cause_no_analysis(beet):
    before = beet.analyses()

    beet("modify", "-y", "artist=Renamed", "comments=" + "long " * 2000)
    beet("import", "-LA", "album:Hits")
    beet("rm", "-f", "title:fast")
    shown = beet.dupes("-p").stdout

    assert beet.analyses() == {title: number for title, number in before.items() if title != "fast"}
    assert {Path(line).name for line in shown.splitlines()} == SAFE


def test_missing_and_unreadable_files_are_named_and_never_kept_in_place_of_a_copy(beet):
    beet.path("Dawn2").unlink()
    beet.path("Dawn1").write_text("not audio")
    before = beet.files()

    complaints = beet.dupes("-d", "--yes", status=1).stderr

    assert "Dawn2.flac: No such file" in complaints
    assert "Dawn1.flac: it holds no audio" in complaints
    assert before - beet.files() == {"small.mp3"}


def test_an_import_says_what_the_library_already_holds(beet, tmp_path, tunes):
    beet.configure(auto=True, delete=True)
    new = album(tmp_path / "in/Again", [tunes[2], compose(1, 20)])

    shown = " ".join(beet("import", "-A", new).stdout.split())

    assert "0:40) is already in the library as Demo - Hits - Hits2 (MP3, 128 kbps, 0:40); the first is the" in shown
    assert "Again2" not in shown
    assert "Again2" in beet.analyses()
    assert beet.path("Hits2").exists()


def test_a_failure_never_aborts_an_import(beet, collection):
    beet.configure(auto=True)
    with closing(sqlite3.connect(beet.home / "library.db.acd/library.sqlite")) as database:
        database.execute("PRAGMA user_version = 999")

    assert "not checked for duplicates" in beet("import", "-As", collection / "singles/small.mp3").stderr
    assert len(beet.listed("$path", "title:small")) == 2


def test_members_that_are_marked_distinct_from_each_other_are_left_alone(beet):
    beet.dupes("--distinct", "title:small", ",", "title:fast")

    assert beet.dupes("-f", "$title", "--kind", "edited-hard").stdout == "twin\nHits1\n"


def test_an_empty_section_in_the_configuration_is_no_error(bare):
    (bare.home / "config.yaml").write_text(CONFIG % "")

    assert "0 groups" in bare.dupes().stderr


def test_the_copy_of_an_edit_goes_for_that_edit_and_before_it(beet, tmp_path):
    beet("import", "-As", tagged(ffmpeg(beet.path("fast"), tmp_path / "nightcore.mp3", "-b:a", "128k")))
    assert beet.dupes("-f", "$title", "title:nightcore", ",", "title:fast").stdout == "nightcore\n"

    beet.dupes("-d", "--yes", "--kind", "edited-hard")

    assert not beet.files() & {"nightcore.mp3", "fast.flac"}


def test_neither_of_two_versions_is_called_the_keeper(beet):
    beet("rm", "-f", "title:small", ",", "title:twin")

    assert "reference    Demo - Dawn - Dawn1" in beet.dupes("title:fast").stdout


def test_a_file_that_only_tiebreak_puts_second_is_deleted_though_it_is_better(beet):
    beet.configure(tiebreak={"items": ["format:MP3"]})

    assert beet.dupes("-f", "$title", "title:Dawn2").stdout == "Dawn2\n"


def test_an_empty_library_has_no_groups(bare):
    assert "0 groups" in bare.dupes("-d").stderr


@pytest.mark.installs
@pytest.mark.parametrize("how", [[], ["--editable"]], ids=["wheel", "editable"])
def test_the_plugin_works_beside_the_built_in_ones_however_it_is_installed(beet, tmp_path, how):
    venv.create(environment := tmp_path / "venv")
    (packages,) = environment.glob("lib/*/site-packages")
    # This lends the dependencies but not acd itself, since Python ignores the .pth files of a folder added this way.
    (packages / "z-dependencies.pth").write_text(sysconfig.get_path("purelib"))
    beet.python = environment / "bin/python"
    options = "--quiet --no-deps --no-build-isolation --ignore-installed"
    subprocess.run([beet.python, "-m", "pip", "install", *options.split(), *how, ROOT], check=True)

    assert len(beet("--plugins", "acd,duplicates", "acd-dupes", "-p").stdout.splitlines()) == len(SAFE)
    assert beet("--plugins", "acd,duplicates", "duplicates", "-k", "artist").stdout
    assert (packages / "beetsplug/acd").exists() == (not how)


def test_other_commands_load_none_of_acd(beet):
    command = beet.command("ls")
    command["args"].insert(1, "-Ximporttime")

    assert "acd_core" not in subprocess.run(**command, capture_output=True, text=True, check=True).stderr
