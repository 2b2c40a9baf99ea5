"""A client for Label Studio's HTTP API, whose errors name the setting that is in the way."""

from __future__ import annotations

import ipaddress
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx

from acd_core import AcdError, UsageError
from acd_label_studio.tasks import MODEL_VERSION
from acd_label_studio.workspace import clip_url

DEFAULT_URL = "http://localhost:8080"
BACKEND_USER = "acd"
# A large import is split into requests of this size, which was set by hand.
_TASKS_PER_REQUEST = 500
_RESTART = "in its environment, and restart it"


class ErrorResponse(AcdError):
    """Label Studio answered a request with an error other than a bad token."""

    def __init__(self, response: httpx.Response, detail: str) -> None:
        super().__init__(f"Label Studio answered {response.status_code} to {response.url.path}: {detail[:300]}")
        self.status = response.status_code


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


class LabelStudioClient:
    """Calls one instance of Label Studio, with a personal access token or a legacy token."""

    def __init__(self, url: str, token: str | None) -> None:
        try:
            parts = httpx.URL(url)
        except httpx.InvalidURL:
            parts = httpx.URL()
        if parts.scheme not in ("http", "https") or not parts.host or parts.username:
            raise UsageError(f"Label Studio's URL looks like {DEFAULT_URL}")
        self._token = (token or "").strip()
        if not self._token or not (self._token.isascii() and self._token.isprintable()):
            raise UsageError("set LABEL_STUDIO_API_KEY, or pass --token: Label Studio has it under Account & Settings")
        self.url = url.rstrip("/")
        self._client = httpx.Client(base_url=self.url, timeout=300, trust_env=not is_loopback(parts.host))
        # A personal access token is a JWT, which cannot be sent itself but is exchanged for short-lived tokens.
        self._is_personal = self._token.count(".") == 2
        self._authorisation = "" if self._is_personal else f"Token {self._token}"

    def check_access(self) -> None:
        """Raise AcdError if the address or the token is wrong, so that this is found before any long work."""
        self._call("GET", "/api/current-user/whoami")

    @contextmanager
    def creating_project(self, title: str, config: str) -> Iterator[int]:
        """Create a project and yield its number. The project is deleted again if the block raises an error."""
        settings = {"title": title, "label_config": config, "sampling": "Uncertainty sampling"}
        project = int(self._call("POST", "/api/projects/", json=settings).json()["id"])
        try:
            yield project
        except BaseException:
            with suppress(AcdError):
                self._call("DELETE", f"/api/projects/{project}/")
            raise

    def add_storage(self, project: int, folder: Path, clip_name: str) -> str:
        """Have Label Studio serve `folder`, and return the folder's path from Label Studio's document root.

        The root is a setting of the server, so each parent folder is tried until the file `clip_name` is served.
        """
        advice = (
            f"set LOCAL_FILES_SERVING_ENABLED=true and LOCAL_FILES_DOCUMENT_ROOT={folder.parent} (or a folder above)"
        )
        try:
            self._call(
                "POST", "/api/storages/localfiles/", json={"project": project, "path": str(folder), "title": "acd"}
            )
        except ErrorResponse as error:
            raise AcdError(f"Label Studio may not serve {folder}: {advice} {_RESTART}. {error}") from error
        for root in folder.parents:
            prefix = folder.relative_to(root).as_posix()
            try:
                self._call("GET", clip_url(prefix, clip_name), headers={"Range": "bytes=0-3"})
            except ErrorResponse:
                continue
            return prefix
        raise AcdError(f"Label Studio does not serve {folder}: {advice} {_RESTART}")

    def connect_backend(self, project: int, url: str, password: str | None) -> None:
        backend = {"project": project, "url": url, "title": MODEL_VERSION}
        if password:
            backend |= {"auth_method": "BASIC_AUTH", "basic_auth_user": BACKEND_USER, "basic_auth_pass": password}
        try:
            self._call("POST", "/api/ml/", json=backend)
        except ErrorResponse as error:
            if error.status == 403:
                advice = "on a private instance, set ML_BLOCK_LOCAL_IP=false and SSRF_PROTECTION_ENABLED=false"
                raise AcdError(f"Label Studio may not call {url}: {advice} {_RESTART}") from error
            raise AcdError(f"Label Studio cannot reach the backend at {url}: see --backend-url. {error}") from error

    def import_tasks(self, project: int, tasks: Sequence[dict[str, Any]]) -> None:
        self._post_all(f"/api/projects/{project}/import", tasks)
        self._use_scores(project)

    def export(self, project: int) -> list[dict[str, Any]]:
        """Return all of a project's tasks, with their annotations."""
        query = {"exportType": "JSON", "download_all_tasks": "true"}
        return list(self._call("GET", f"/api/projects/{project}/export", params=query).json())

    def replace_predictions(self, project: int, predictions: dict[int, dict[str, Any]]) -> None:
        """Replace the pre-annotations of the tasks whose numbers are the keys of `predictions`."""
        if predictions:
            action = {"id": "delete_tasks_predictions", "project": project}
            chosen = {"selectedItems": {"all": False, "included": list(predictions)}}
            self._call("POST", "/api/dm/actions", params=action, json=chosen)
            rows = [{"task": task, **prediction} for task, prediction in predictions.items()]
            self._post_all(f"/api/projects/{project}/import/predictions", rows)
            self._use_scores(project)

    def _use_scores(self, project: int) -> None:
        """Make Label Studio show acd's pre-annotations, and order the tasks by their scores."""
        self._call("PATCH", f"/api/projects/{project}/", json={"model_version": MODEL_VERSION})

    def _post_all(self, path: str, rows: Sequence[dict[str, Any]]) -> None:
        for start in range(0, len(rows), _TASKS_PER_REQUEST):
            self._call("POST", path, json=rows[start : start + _TASKS_PER_REQUEST])

    def _call(self, method: str, path: str, headers: dict[str, str] | None = None, **options: Any) -> httpx.Response:
        """Send a request. A personal token is exchanged first, and again whenever its short-lived token has expired."""

        def send() -> httpx.Response:
            return self._send(
                method, path, headers={"Authorization": self._authorisation, **(headers or {})}, **options
            )

        response = send() if self._authorisation else None
        if response is None or (response.status_code == 401 and self._is_personal):
            refreshed = self._checked(self._send("POST", "/api/token/refresh/", json={"refresh": self._token}))
            self._authorisation = f"Bearer {refreshed.json()['access']}"
            response = send()
        return self._checked(response)

    def _send(self, method: str, path: str, **options: Any) -> httpx.Response:
        try:
            return self._client.request(method, path, **options)
        except httpx.HTTPError as error:
            raise AcdError(f"cannot reach Label Studio at {self.url}: {self._without_secrets([str(error)])}") from error

    def _checked(self, response: httpx.Response) -> httpx.Response:
        content_type = response.headers.get("content-type", "")
        # The API never answers with a web page, so a page must come from a proxy or from some other site.
        if response.is_success and not (response.content and "html" in content_type):
            return response
        body = response.json() if "json" in content_type else {}
        detail = self._without_secrets(str(body[key]) for key in ("detail", "validation_errors") if key in body)
        if response.status_code != 401:
            raise ErrorResponse(response, detail or "is that Label Studio's address?")
        if "legacy" in detail.lower():
            raise AcdError(
                "Label Studio has legacy tokens turned off: use a personal access token, or turn them on under "
                "Organization, API Tokens Settings (legacy_api_tokens_enabled)"
            )
        raise AcdError(f"Label Studio does not accept the token: {detail}")

    def _without_secrets(self, texts: Iterable[str]) -> str:
        return " ".join(texts).replace(self._token, "[token]")
