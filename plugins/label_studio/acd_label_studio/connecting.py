"""Sets up a new project: its model, its storage and its backend."""

from __future__ import annotations

from dataclasses import dataclass

from acd_core import UsageError
from acd_core.support.files import replace_file
from acd_core.tuning import Tuning
from acd_label_studio.backend import serving_temporarily
from acd_label_studio.client import LabelStudioClient
from acd_label_studio.tasks import CONFIG
from acd_label_studio.workspace import Settings, Workspace
from acd_learning.selection import Order


@dataclass(frozen=True)
class Backend:
    host: str
    port: int
    # The address at which Label Studio finds the backend, if that differs from the one that the backend listens on.
    url: str | None
    password: str | None


def adopt_model(workspace: Workspace, model: bytes | None) -> None:
    """Store a new workspace's base model, or check that an existing workspace has the same network as `model`.

    Labels refit the scores of one particular network, so a workspace cannot change to another.
    """
    tuning = Tuning.of(model)
    assert model
    if workspace.is_set_up:
        if tuning.into(model) != tuning.into(workspace.base_model.read_bytes()):
            raise UsageError(f"{workspace.folder} was set up with another network: choose a new folder with --work")
    elif workspace.labels.exists() or workspace.model.exists():
        raise UsageError(f"{workspace.folder} holds files that would be overwritten: choose a new folder with --work")
    else:
        workspace.audio.mkdir(parents=True, exist_ok=True)
        replace_file(workspace.base_model, model)


def connect(workspace: Workspace, studio: LabelStudioClient, title: str, order: Order, backend: Backend) -> None:
    """Create the project with its storage and its backend. If any step fails, no project is left behind."""
    host = f"[{backend.host}]" if ":" in backend.host else backend.host
    url = backend.url or f"http://{host}:{backend.port}"
    with (
        serving_temporarily(workspace, backend.host, backend.port, backend.password),
        studio.creating_project(title, CONFIG) as project,
    ):
        # No clip has been cut yet, so this file is used to test that Label Studio serves the folder.
        probe = workspace.audio / "acd-probe.txt"
        probe.write_text("acd")
        try:
            prefix = studio.add_storage(project, workspace.audio, probe.name)
            studio.connect_backend(project, url, backend.password)
            workspace.save_settings(Settings(studio.url, project, prefix, order, backend.host, backend.port))
        finally:
            probe.unlink()
