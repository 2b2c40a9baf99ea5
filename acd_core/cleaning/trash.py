"""The system's trash, as a place to move copies to. The file manager can put them back from there."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext

import platformdirs
from send2trash import send2trash

from acd_core.cleaning.plan import Plan
from acd_core.decoding.sources import File
from acd_core.duplicates.removal import Remover


class Trash:
    def __init__(self) -> None:
        self.remover = Remover(platformdirs.user_state_path("acd") / "removals")

    def receiving(self, plan: Plan) -> AbstractContextManager[None]:
        return nullcontext()

    def take(self, file: File) -> None:
        send2trash(file.name)
