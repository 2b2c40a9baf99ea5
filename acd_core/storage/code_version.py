"""A hash of the code that decides results. Results that are cached under another hash are worked out again."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import pluggy
import xxhash

# These folders of the core are left out of the hash. They cache nothing, or only make or hold models, and
# a library carries its own model. Everything else is hashed, data files too, so nobody has to list a new module.
_IRRELEVANT_FOLDERS = frozenset(
    {"cleaning", "cli", "dataset", "edits", "models", "recurring", "report", "scoring", "syncing", "training"}
)
_MATCHING_HOOKS = ("acd_engine", "acd_descriptor", "acd_index")
# Plugins share code through packages that register nothing, so the packages that they import are hashed too.
_IMPORTED_PACKAGE = re.compile(rb"^\s*(?:from|import) (acd_\w+)", re.MULTILINE)


def code_version(plugins: pluggy.PluginManager) -> str:
    """Hash the core, and the plugins that can take part in matching. Where they are installed makes no difference."""
    implementations = [each for name in _MATCHING_HOOKS for each in getattr(plugins.hook, name).get_hookimpls()]
    return _hash_packages(frozenset(each.function.__module__.partition(".")[0] for each in implementations))


@cache
def _hash_packages(names: Iterable[str]) -> str:
    digests: dict[str, bytes] = {}
    waiting = set(names)
    seen = set()
    while waiting:
        package = waiting.pop()
        seen.add(package)
        for name, path in _files(package):
            content = path.read_bytes()
            digests[name] = xxhash.xxh3_64_digest(content)
            waiting |= {each.decode() for each in _IMPORTED_PACKAGE.findall(content)} - seen
    return xxhash.xxh3_64_hexdigest(repr(sorted(digests.items())).encode())


def _files(package: str) -> Iterator[tuple[str, Path]]:
    """Yield the files of a package or a lone module, each with its path from the package's parent folder."""
    if module := sys.modules.get(package):
        folders = getattr(module, "__path__", None)
        origin = getattr(module, "__file__", None)
    elif spec := find_spec(package):
        folders = spec.submodule_search_locations
        origin = spec.origin
    else:
        return
    if not folders and origin and Path(origin).is_file():
        yield package, Path(origin)
    for folder in map(Path, folders or ()):
        for path in folder.rglob("*"):
            parts = path.relative_to(folder).parts
            is_irrelevant = package == "acd_core" and parts[0] in _IRRELEVANT_FOLDERS
            is_cache_or_hidden = any(part == "__pycache__" or part.startswith(".") for part in parts)
            if not is_irrelevant and not is_cache_or_hidden and path.is_file():
                yield "/".join((package, *parts)), path
