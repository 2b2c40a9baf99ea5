"""Tests against the real Label Studio, which runs in its own environment on loopback, and a real browser."""

import csv
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import httpx
import numpy as np
import platformdirs
import pytest
from playwright.sync_api import sync_playwright

from acd_core.cli.demo_music import compose, sped_up
from acd_core.pairs import is_held_back
from tests.helpers.programs import acd, ffmpeg
from tests.helpers.sounds import hiss, hum, seconds, write

pytestmark = pytest.mark.installs

RELEASE = "1.23.2"
EMAIL = "labeller@example.org"
PASSWORD = "only-for-tests-1"
TOKEN = "0123456789abcdef" * 2
NO_TELEMETRY = {
    "COLLECT_ANALYTICS": "false",
    "SENTRY_DSN": "",
    "FRONTEND_SENTRY_DSN": "",
    "LATEST_VERSION_CHECK": "false",
}
NEEDED_SETTINGS = {
    "LOCAL_FILES_SERVING_ENABLED": "true",
    "ML_BLOCK_LOCAL_IP": "false",
    "SSRF_PROTECTION_ENABLED": "false",
}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def eventually(condition, timeout_s=60):
    deadline_s = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline_s, "it never happened"
        time.sleep(0.2)
    return result


@contextmanager
def serving(command, url, log, **options):
    def is_up():
        assert process.poll() is None, log.read_text()[-2000:]
        try:
            return httpx.get(f"{url}/health", trust_env=False).status_code < 500
        except httpx.TransportError:
            return False

    with (
        log.open("w") as file,
        subprocess.Popen(list(map(str, command)), stdout=file, stderr=file, **options) as process,
    ):
        try:
            eventually(is_up, 400)
            yield url
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("label-studio").resolve()


@pytest.fixture(scope="module")
def start_studio(root):
    """Label Studio's pins clash with those of beets, so it gets its own environment, which is kept between runs."""
    home = Path(os.environ.get("ACD_TEST_LABEL_STUDIO") or platformdirs.user_cache_path("acd-tests") / f"ls-{RELEASE}")
    if not (home / "bin/label-studio").exists():
        # Label Studio does not start on Python 3.14. uv finds an older Python on this machine, or else downloads one.
        uv = [sys.executable, "-m", "uv", "--quiet"]
        subprocess.run([*uv, "venv", "--no-project", "--clear", "--python", ">=3.11,<3.14", home], check=True)
        subprocess.run([*uv, "pip", "install", "--python", home, f"label-studio=={RELEASE}"], check=True)

    def start(settings):
        port = free_port()
        options = (
            f"-b --internal-host 127.0.0.1 -p {port} --username {EMAIL} --password {PASSWORD} --user-token {TOKEN}"
        )
        command = [
            home / "bin/label-studio",
            "start",
            *options.split(),
            "--enable-legacy-api-token",
            "--data-dir",
            root / "data",
        ]
        environment = (
            os.environ
            | NO_TELEMETRY
            | {"LOCAL_FILES_DOCUMENT_ROOT": str(root), "PYTHONDONTWRITEBYTECODE": ""}
            | settings
        )
        return serving(command, f"http://127.0.0.1:{port}", root / f"{port}.log", env=environment, cwd=root)

    return start


@pytest.fixture(scope="module")
def queries(root, tunes):
    """Copies at three speeds, in a format that browsers do not play, and one query that copies nothing."""
    folder = root / "queries"
    for number in range(18):
        speed = [1, 1.05, 1.25][number % 3]
        audio = sped_up(seconds(tunes[number // 6], 1 + 5 * (number % 6), 6 + 5 * (number % 6)), speed)
        path = write(folder / f"copy{number}.wav", np.concatenate([compose(number, 4), audio]))
        ffmpeg(path, path.with_suffix(".aiff"))
        path.unlink()
    write(folder / "<b>stranger & co.wav", seconds(tunes[3], 0, 5))
    return folder


def label(command, work, *arguments, token=TOKEN):
    return acd("label", command, "--work", work, *arguments, env=os.environ | {"LABEL_STUDIO_API_KEY": token})


def api(url):
    return httpx.Client(base_url=url, headers={"Authorization": f"Token {TOKEN}"}, trust_env=False, timeout=60)


@pytest.mark.parametrize("setting", ["LOCAL_FILES_SERVING_ENABLED", "SSRF_PROTECTION_ENABLED"])
def test_a_setting_that_is_in_the_way_is_named_and_no_project_is_left(start_studio, root, queries, library, setting):
    with start_studio({name: value for name, value in NEEDED_SETTINGS.items() if name != setting}) as url:
        result = label("setup", root / setting, queries, "--db", library.directory, "--url", url, "--port", free_port())

        assert result.status == 1, result.stderr
        assert setting in result.stderr
        assert api(url).get("/api/projects/").json()["count"] == 0


@pytest.fixture(scope="module")
def studio(start_studio):
    with start_studio(NEEDED_SETTINGS) as url:
        yield url


@pytest.fixture(scope="module")
def page(studio):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1400, "height": 1000})
        page.route(
            lambda url: not url.startswith((studio, "blob:", "data:")) or "heidi" in url, lambda route: route.abort()
        )
        page.goto(f"{studio}/user/login/")
        page.fill("#email", EMAIL)
        page.fill("#password", PASSWORD)
        page.press("#password", "Enter")
        page.wait_for_url(lambda url: "login" not in url)
        yield page
        browser.close()


def test_the_whole_loop(studio, page, root, queries, library, tmp_path):
    work = root / "work"
    port = free_port()
    client = api(studio)
    made = label("setup", work, queries, "--db", library.directory, "--url", studio, "--port", port)
    assert made.status == 0, made.stderr
    project = json.loads((work / "project.json").read_text())["project"]

    def export():
        return client.get(f"/api/projects/{project}/export", params={"download_all_tasks": "true"}).json()

    def is_past_zero(clock, number):
        return page.locator(f"[data-testid=timebox-{clock}-time] input").nth(number).input_value().strip("0:")

    def predictions():
        return {each["task"]: each for each in client.get("/api/predictions/", params={"project": project}).json()}

    command = [sys.executable, "-m", "acd_core", "label", "serve", "--work", work]
    log = root / "backend.log"
    with serving(command, f"http://127.0.0.1:{port}", log):
        guesses = predictions()
        first, second, third = sorted(guesses, key=lambda task: guesses[task]["score"])[:3]
        titles = {task["id"]: task["data"]["a_title"] for task in export()}

        page.goto(f"{studio}/projects/{project}/data?labeling=1")
        for task, keys in ((first, ["1", "Control+Enter"]), (second, ["Control+Space"]), (third, ["Control+Enter"])):
            page.get_by_text(titles[task], exact=True).first.wait_for()
            # Two tasks may have the same title, so a new task is recognised by its not having been played.
            eventually(lambda: not is_past_zero("current", 1))
            for number, key in enumerate("ab"):
                eventually(partial(is_past_zero, "end", number))
                page.keyboard.press(key)
                eventually(partial(is_past_zero, "current", number))
                page.keyboard.press(key)
            page.screenshot(path=root / "labelling.png")
            for key in keys:
                page.keyboard.press(key)
            eventually(lambda id_=task: any(each["annotations"] for each in export() if each["id"] == id_))
            page.wait_for_load_state("networkidle")

        assert "2 labelled, 1 only skipped" in label("pull", work).stderr
        answers = {row["query"]: row["difficulty"] for row in csv.DictReader((work / "labels.csv").open())}
        assert "exact" in answers.values()

        # The other tasks are answered through the API, as by someone who knows the copies and finds every edit easy.
        for task in (each for each in export() if not each["annotations"]):
            result = guesses[task["id"]]["result"]
            name = Path(task["data"]["a_title"][3:]).stem
            is_copy = name.startswith("copy") and f"tune{int(name[4:]) // 6}" in task["data"]["b_title"]
            result[0]["value"]["choices"] = ["easy" if is_copy else "not_copy"]
            if task["id"] != max(guesses):
                client.post(f"/api/tasks/{task['id']}/annotations/", json={"result": result}).raise_for_status()
        (backend,) = client.get("/api/ml/", params={"project": project}).json()
        client.post(f"/api/ml/{backend['id']}/train").raise_for_status()
        eventually(lambda: "Wrote" in log.read_text() or "failed" in log.read_text())

        assert "boundary is refitted" in log.read_text()
        assert predictions()[max(guesses)]["id"] > guesses[max(guesses)]["id"]
        assert "boundary is kept" in label("refit", work).stderr

        # A task from elsewhere has no pre-annotation, so Label Studio asks the backend.
        data = {key: value for key, value in export()[0]["data"].items() if key != "acd_pair"}
        imported = client.post(f"/api/projects/{project}/import?return_task_ids=1", json=[{"data": data}])
        (task,) = imported.json()["task_ids"]
        action = {"id": "retrieve_tasks_predictions", "project": project}
        client.post("/api/dm/actions", params=action, json={"selectedItems": {"all": False, "included": [task]}})
        assert predictions()[task]["result"][0]["from_name"] == "verdict"

    assert TOKEN not in log.read_text() + "".join(path.read_text() for path in work.glob("*.json"))
    assert "Added 0 pairs" in label("setup", work, queries, "--db", library.directory).stderr
    rows = [row for row in csv.DictReader((work / "labels.csv").open()) if row["difficulty"] == "easy"]
    assert [float(row["query_start"]) for row in rows] == pytest.approx([4] * len(rows), abs=0.5)
    assert {is_held_back(row["query"]) for row in rows} == {False, True}

    assert acd("dataset", "build", "--pairs", work / "labels.csv", "--out", tmp_path / "set").status == 0
    acd("index", tmp_path / "set/references", "--db", tmp_path / "db", "--model", work / "model.onnx")
    found = acd("match", tmp_path / "set/queries", "--db", tmp_path / "db", "--threshold", 0, "--format", "jsonl")
    (tmp_path / "found.jsonl").write_text(found.stdout)
    report = json.loads(acd("score", tmp_path / "set", tmp_path / "found.jsonl", "--format", "json").stdout)
    assert report["micro_ap"] > 0.8
    assert report["n_copies"] >= 15
    assert "edited-hard" not in {record["kind"] for record in found.records if record["score"] > 0.99}


def test_the_countermeasure_asks_about_what_it_is_least_sure_of(studio, page, root, inside, tiny_encoder, monkeypatch):
    monkeypatch.setenv("LABEL_STUDIO_API_KEY", TOKEN)
    monkeypatch.chdir(root)
    for number in range(4):
        write(root / f"seed/real/{number}.wav", hiss(number))
        write(root / f"seed/fake/{number}.wav", hum(number))
        write(root / f"pool/{number}.wav", number / 3 * hiss(9) + (1 - number / 3) * hum(9))
    inside("spoof", "train", "seed", "--encoder", tiny_encoder, "--steps", 30)
    scores = {each["file"]: each["score"] for each in inside("spoof", "score", "pool", "--format", "jsonl").records}

    assert "Sent 3 files" in inside("spoof", "send", "pool", "--count", 3, "--url", studio).stderr
    assert "Sent 1 file " in inside("spoof", "send", "pool", "--count", 3).stderr
    project = json.loads((root / "spoof-labelling/spoof.json").read_text())["project"]
    page.goto(f"{studio}/projects/{project}/data?labeling=1")
    eventually(lambda: page.locator("[data-testid=timebox-end-time] input").input_value().strip("0:"))
    page.keyboard.press("2")
    page.keyboard.press("Control+Enter")

    eventually(lambda: "Wrote 1 label " in inside("spoof", "pull").stderr)
    labels = root / "spoof-labelling/spoof-labels.csv"
    rows = list(csv.DictReader(labels.open()))
    assert rows == [{"file": min(scores, key=lambda name: abs(scores[name] - 0.5)), "label": "spoof"}]
    assert "1 file read, 8 unchanged" in inside("spoof", "train", "seed", labels, "--encoder", tiny_encoder).stderr


def test_a_personal_token_and_a_password_work_and_wrong_tokens_are_explained(studio, page, root, queries, music):
    pairs = root / "pairs.csv"
    pairs.write_text(f"query,reference\nqueries/copy1.aiff,{music / 'tune0.flac'}\n")
    options = ("--pairs", pairs, "--url", studio, "--port", free_port(), "--password", "s3cret")
    assert "does not accept the token" in label("setup", root / "personal", *options, token="wrong").stderr
    personal = page.request.post(f"{studio}/api/token/").json()["token"]
    page.request.post(
        f"{studio}/api/jwt/settings", data={"api_tokens_enabled": True, "legacy_api_tokens_enabled": False}
    )

    assert "legacy_api_tokens_enabled" in label("setup", root / "personal", *options).stderr
    assert "Added 1 pair " in label("setup", root / "personal", *options, token=personal).stderr
