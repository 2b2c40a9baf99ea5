"""The HTTP server that Label Studio calls an ML backend. It pre-annotates tasks, and answers the Train button."""

import secrets
import socket
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import uvicorn
from fastapi import BackgroundTasks, Depends, FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBasic, HTTPBasicCredentials
from pydantic import BaseModel

from acd_core import AcdError, DecodeError, UsageError
from acd_core.cli.console import complain, say
from acd_label_studio import choosing, loop, tasks
from acd_label_studio.client import LabelStudioClient, is_loopback
from acd_label_studio.workspace import Workspace

# A request of this size has room for about 50,000 tasks.
MAX_REQUEST_BYTES = 1 << 26

_basic = HTTPBasic(auto_error=False)


class Setup(BaseModel):
    access_token: str | None = None


class Task(BaseModel):
    data: dict[str, Any] = {}


class Predict(BaseModel):
    tasks: list[Task]


class Webhook(BaseModel):
    action: str = ""


def make_app(workspace: Workspace, *, password: str | None = None, token: str | None = None) -> FastAPI:
    """Return the backend. With a `password` every caller must give it, and without one only loopback is admitted.

    `token` is used to call Label Studio back. Without it, the token that Label Studio offers at set-up is used.
    """

    def admit(request: Request, given: Annotated[HTTPBasicCredentials | None, Depends(_basic)]) -> None:
        if password and not (given and secrets.compare_digest(given.password.encode(), password.encode())):
            raise HTTPException(401, headers={"WWW-Authenticate": "Basic"})
        # A web page in a browser on this machine also reaches loopback, but it sends an Origin or a foreign Host.
        if not password and (not is_loopback(request.url.hostname) or "origin" in request.headers):
            raise HTTPException(403)

    app = FastAPI(dependencies=[Depends(admit)], openapi_url=None)
    training = threading.Lock()
    offered_token = None

    @app.middleware("http")
    async def limit(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        """Refuse a large request before its body is read, which FastAPI would do even for a caller that it rejects."""
        if "transfer-encoding" in request.headers:
            return JSONResponse({"detail": "a request must state its length"}, 411)
        if int(request.headers.get("content-length", 0)) > MAX_REQUEST_BYTES:
            return JSONResponse({"detail": f"the limit on a request is {MAX_REQUEST_BYTES:,} bytes"}, 413)
        return await answer(request)

    @app.exception_handler(RequestValidationError)
    async def refuse(request: Request, error: RequestValidationError) -> JSONResponse:
        """Replace FastAPI's usual answer, which repeats the request with its token, and which Label Studio logs."""
        return JSONResponse({"detail": "that is not a request of Label Studio's"}, 422)

    # Label Studio calls /health and /setup before every prediction and waits only a second for each. They are
    # coroutines so that they never queue for a thread.
    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "UP"}

    @app.post("/setup")
    async def setup(body: Setup) -> dict[str, str]:
        nonlocal offered_token
        offered_token = body.access_token
        return {"model_version": tasks.MODEL_VERSION}

    @app.get("/versions")
    async def versions() -> dict[str, list[str]]:
        return {"versions": [tasks.MODEL_VERSION]}

    @app.post("/predict")
    def predict(body: Predict) -> dict[str, list[dict[str, Any]]]:
        settings = workspace.settings()
        tuning = workspace.tuning()
        known = workspace.candidates()

        def guess(task: Task) -> dict[str, Any]:
            if candidate := known.get(str(task.data.get("acd_pair"))):
                return tasks.prediction(candidate, tuning, settings.order)
            query, reference = (workspace.locate(task.data.get(side), settings.audio_prefix) for side in "ab")
            try:
                if not query or not reference:
                    raise DecodeError(f"its audio is not below {workspace.audio}")
                candidate = choosing.examine(str(query), str(reference), workspace.current_model())
            except DecodeError as error:
                complain(f"a task gets no pre-annotation: {error}")
                return {"model_version": tasks.MODEL_VERSION, "score": 1.0, "result": []}
            return tasks.prediction(candidate, tuning, settings.order)

        return {"results": list(map(guess, body.tasks))}

    def train() -> None:
        with training:
            try:
                for line in loop.learn(workspace, LabelStudioClient(workspace.settings().url, token or offered_token)):
                    say(line)
            except (AcdError, OSError) as error:
                complain(f"training failed: {error}")

    @app.post("/webhook", status_code=201)
    async def webhook(body: Webhook, later: BackgroundTasks) -> dict[str, str]:
        if body.action == "START_TRAINING":
            later.add_task(train)
        return {"status": "ok"}

    return app


def listen(host: str, port: int, password: str | None) -> socket.socket:
    """Open the backend's socket. Raise UsageError if other machines could reach it and there is no password."""
    if not password and not is_loopback(host):
        raise UsageError(f"a backend that others can reach on {host} needs ACD_LABEL_PASSWORD or --password")
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise AcdError(f"cannot listen on {host}, port {port}: {error.strerror}") from error


def server(app: FastAPI) -> uvicorn.Server:
    return uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False))


@contextmanager
def serving_temporarily(workspace: Workspace, host: str, port: int, password: str | None) -> Iterator[None]:
    """Run the backend in a thread during set-up, because Label Studio connects only to a backend that answers."""
    with listen(host, port, password) as bound:
        running = server(make_app(workspace, password=password))
        thread = threading.Thread(target=running.run, args=([bound],), daemon=True)
        thread.start()
        try:
            yield
        finally:
            running.should_exit = True
            thread.join()
