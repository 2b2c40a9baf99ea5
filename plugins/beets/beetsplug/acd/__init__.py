"""The beets plugin, which adds `beet acd-dupes`.

beets loads this module for every command, so it imports the other modules, and acd itself, only when they are needed.
"""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, ClassVar

from beets import ui
from beets.dbcore import types
from beets.dbcore.query import StringQuery
from beets.exceptions import UserError
from beets.plugins import BeetsPlugin

from .folders import journal_folder

if TYPE_CHECKING:
    from optparse import Values

    from beets.library import Album, Item, Library

_FLAGS = {
    "-c --count": "list one copy a line, with the number of copies",
    "-F --full": "list every member of a group, the keeper too",
    "-M --merge": "give the keeper the tags, fields, cover and album tracks that only its copies have",
    "-r --remove": "remove copies from the library",
    "-d --delete": "remove copies from the library and the disk",
    "-y --yes": "act without asking",
    "--pretend": "show what would be done, and change nothing",
    "--json": "list the groups as JSON",
    "--distinct": "remember that the two that match the query are not duplicates",
    "--undo-distinct": "take back a verdict that --distinct gave",
}
# Each option that takes a value has a name for the value, an optparse type and a line of help.
_OPTIONS = {
    "-t --tag": ("FIELD=VALUE", "string", "set a field on copies"),
    "-o --copy": ("DEST", "string", "copy the copies' files to DEST"),
    "-m --move": ("DEST", "string", "move copies to DEST"),
    "--kind": ("KIND", "string", "act on copies up to exact, near-exact (the default), edited-easy or edited-hard"),
    "--threshold": ("P", "float", "list matches at least this likely to be copies (0.9 by default)"),
    "--effort": ("EFFORT", "string", "low, normal or high: the last finds more of the hardest copies, far more slowly"),
    "-j --jobs": ("N", "int", "how many processes to use (all cores by default)"),
}


class _WholeWord(types.String):
    """A field that a query must match in full, so that `acd_kind:exact` leaves out `near-exact`."""

    query = StringQuery  # type: ignore[assignment]


class AcdPlugin(BeetsPlugin):
    item_types: ClassVar = {"acd_group": types.NullInteger(), "acd_kind": _WholeWord(), "acd_score": types.NullFloat(3)}

    def __init__(self) -> None:
        super().__init__("acd")
        # A section whose keys are all commented out is null, and confuse would refuse to look inside it.
        for value, source in list(self.config.resolve()):
            if value is None:
                source[self.name] = {}
        self.config.add(dict.fromkeys(("album", "auto", "count", "delete", "full", "merge", "path", "remove"), False))
        self.config.add(dict.fromkeys(("copy", "effort", "format", "move", "tag"), ""))
        self.config.add({"kind": "near-exact", "threshold": None, "jobs": None, "tiebreak": {}})
        self._imported_ids: set[int | None] = set()
        # The numbers of the groups from which this beets command has removed a track.
        self._broken_groups: set[int] = set()
        self.register_listener("library_opened", self._recover)
        self.register_listener("item_removed", self._note_removal)
        self.register_listener("cli_exit", self._clear_broken_groups)
        self.register_listener("item_imported", self._note_item)
        self.register_listener("album_imported", self._note_album)
        self.register_listener("import", self._check_imports)

    def commands(self) -> list[ui.Subcommand]:
        command = ui.Subcommand("acd-dupes", help="find copies of tracks or albums by their audio")
        command.parser.usage = "%prog [options] [QUERY]"
        command.parser.add_all_common_options()
        for flags, help_ in _FLAGS.items():
            command.parser.add_option(*flags.split(), action="store_true", help=help_)
        for flags, (metavar, type_, help_) in _OPTIONS.items():
            command.parser.add_option(*flags.split(), metavar=metavar, type=type_, help=help_)

        def run(lib: Library, options: Values, query: list[str]) -> None:
            from acd_core import AcdError, UsageError

            from .command import dupes

            try:
                status = dupes(lib, self.config, options, query)
            except UsageError as error:
                command.parser.error(str(error))
            except (AcdError, OSError) as error:
                raise UserError(str(error)) from error
            finally:
                self._clear_broken_groups(lib)
            if status:
                raise SystemExit(status)

        command.func = run
        return [command]

    def _recover(self, lib: Library) -> None:
        """Put right a removal that a killed run left half done.

        This runs before every command, because `beet update` would forget a track whose file is still set aside.
        """
        if any(journal_folder(lib).glob("*.json")):
            from .removing import remover

            # Forgetting a track calls another of this plugin's listeners, which beets allows only at this log level.
            self._log.setLevel(logging.NOTSET)
            try:
                for path in remover(lib).recover():
                    self._log.warning("{} cannot be put back yet: its name is taken, or its disk is away", path)
            except OSError as error:
                self._log.warning("an interrupted removal cannot be put right: {}", error)

    def _note_removal(self, item: Item) -> None:
        if group := item.get("acd_group", with_album=False):
            self._broken_groups.add(group)

    def _clear_broken_groups(self, lib: Library) -> None:
        """Clear the fields of the groups that removals have broken up.

        This waits for the end of the command, because a re-import removes each item only to add it again.
        """
        if self._broken_groups:
            from .fields import dissolve_broken

            dissolve_broken(lib, self._broken_groups)
            self._broken_groups.clear()

    def _note_item(self, lib: Library, item: Item) -> None:
        self._imported_ids.add(item.id)

    def _note_album(self, lib: Library, album: Album) -> None:
        self._imported_ids.update(item.id for item in album.items())

    def _check_imports(self, lib: Library, paths: list[bytes]) -> None:
        """Look for copies of the new tracks. The importer has finished by now, so no failure here can undo its work."""
        if self._imported_ids:
            try:
                if self.config["auto"].get(bool):
                    from .imports import check_imports

                    check_imports(lib, self.config, self._imported_ids)
            except Exception as error:
                self._log.warning("the import is done, but was not checked for duplicates: {}", error)
            self._imported_ids.clear()
