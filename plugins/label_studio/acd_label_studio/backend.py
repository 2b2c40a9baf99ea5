"""The ML backend: pre-annotations for tasks that have none, and the Train button."""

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
from acd_label_studio.studio import Studio, is_loopback
from acd_label_studio.workspace import Workspace

# Room for some 50,000 tasks.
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
    def admit(request: Request, given: Annotated[HTTPBasicCredentials | None, Depends(_basic)]) -> None:
        if password and not (given and secrets.compare_digest(given.password.encode(), password.encode())):
            raise HTTPException(401, headers={"WWW-Authenticate": "Basic"})
        # With no password, a web page in a browser on this machine must not get through.
        if not password and (not is_loopback(request.url.hostname) or "origin" in request.headers):
            raise HTTPException(403)

    app = FastAPI(dependencies=[Depends(admit)], openapi_url=None)
    training, offered_token = threading.Lock(), None

    @app.middleware("http")
    async def limit(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        """Before the body is read, which FastAPI does even for a caller that it will not admit."""
        if "transfer-encoding" in request.headers:
            return JSONResponse({"detail": "a request must state its length"}, 411)
        if int(request.headers.get("content-length", 0)) > MAX_REQUEST_BYTES:
            return JSONResponse({"detail": f"the limit on a request is {MAX_REQUEST_BYTES:,} bytes"}, 413)
        return await answer(request)

    @app.exception_handler(RequestValidationError)
    async def refuse(request: Request, error: RequestValidationError) -> JSONResponse:
        """The usual answer repeats the request, token and all, and Label Studio logs it."""
        return JSONResponse({"detail": "that is not a request of Label Studio's"}, 422)

    # These two come before every prediction and are given a second, so they never wait for a thread.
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
        settings, tuning, known = workspace.settings(), workspace.tuning(), workspace.candidates()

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
                for line in loop.learn(workspace, Studio(workspace.settings().url, token or offered_token)):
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
    if not password and not is_loopback(host):
        raise UsageError(f"a backend that others can reach on {host} needs ACD_LABEL_PASSWORD or --password")
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise AcdError(f"cannot listen on {host}, port {port}: {error.strerror}") from error


def server(app: FastAPI) -> uvicorn.Server:
    return uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False))


@contextmanager
def standing_in(workspace: Workspace, host: str, port: int, password: str | None) -> Iterator[None]:
    """Answer for a moment, because Label Studio connects only to a backend that is up."""
    with listen(host, port, password) as bound:
        running = server(make_app(workspace, password=password))
        (thread := threading.Thread(target=running.run, args=([bound],), daemon=True)).start()
        try:
            yield
        finally:
            running.should_exit = True
            thread.join()
