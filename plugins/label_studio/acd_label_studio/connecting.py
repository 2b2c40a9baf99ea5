"""Sets up a new project: its model, its storage and its backend."""

from __future__ import annotations

from dataclasses import dataclass

from acd_core import UsageError
from acd_core.support.files import replace_file
from acd_core.tuning import Tuning
from acd_label_studio.backend import standing_in
from acd_label_studio.studio import Studio
from acd_label_studio.tasks import CONFIG
from acd_label_studio.workspace import Settings, Workspace
from acd_learning.selection import Order


@dataclass(frozen=True)
class Backend:
    host: str
    port: int
    # Where Label Studio finds it, if not at the address that it listens on.
    url: str | None
    password: str | None


def adopt_model(workspace: Workspace, model: bytes | None) -> None:
    """Labels refit one network's scores, so a folder keeps to one."""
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


def connect(workspace: Workspace, studio: Studio, title: str, order: Order, backend: Backend) -> None:
    """Do all of it, or leave no project behind."""
    url = backend.url or f"http://{f'[{backend.host}]' if ':' in backend.host else backend.host}:{backend.port}"
    with (
        standing_in(workspace, backend.host, backend.port, backend.password),
        studio.creating_project(title, CONFIG) as project,
    ):
        (probe := workspace.audio / "acd-probe.txt").write_text("acd")
        try:
            prefix = studio.add_storage(project, workspace.audio, probe.name)
            studio.connect_backend(project, url, backend.password)
            workspace.save_settings(Settings(studio.url, project, prefix, order, backend.host, backend.port))
        finally:
            probe.unlink()
