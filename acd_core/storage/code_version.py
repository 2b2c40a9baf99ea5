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

# These folders of the core only show results or make models, and a library carries its own model. Everything else
# counts, data files too, so that a new module is covered without anyone having to list it.
_IRRELEVANT_FOLDERS = frozenset({"cli", "dataset", "edits", "models", "report", "scoring", "training"})
_MATCHING_HOOKS = ("acd_engine", "acd_descriptor", "acd_index")
# Plugins share code through packages that register nothing, so imports of those are followed.
_IMPORTED_PACKAGE = re.compile(rb"^\s*(?:from|import) (acd_\w+)", re.MULTILINE)


def code_version(plugins: pluggy.PluginManager) -> str:
    """Hash the core, and the plugins that can take part in matching. Where they are installed makes no difference."""
    hooks = [each.function for name in _MATCHING_HOOKS for each in getattr(plugins.hook, name).get_hookimpls()]
    return _hash_packages(frozenset(hook.__module__.partition(".")[0] for hook in hooks))


@cache
def _hash_packages(names: Iterable[str]) -> str:
    files: dict[str, bytes] = {}
    waiting, seen = set(names), set()
    while waiting:
        seen.add(package := waiting.pop())
        for name, path in _files(package):
            content = path.read_bytes()
            files[name] = xxhash.xxh3_64_digest(content)
            waiting |= {each.decode() for each in _IMPORTED_PACKAGE.findall(content)} - seen
    return xxhash.xxh3_64_hexdigest(repr(sorted(files.items())).encode())


def _files(package: str) -> Iterator[tuple[str, Path]]:
    """Yield the files of a package or a lone module, each with a name that does not depend on where it is."""
    if module := sys.modules.get(package):
        folders, origin = getattr(module, "__path__", None), getattr(module, "__file__", None)
    else:
        spec = find_spec(package)
        folders, origin = (spec.submodule_search_locations, spec.origin) if spec else (None, None)
    if not folders and origin and Path(origin).is_file():
        yield package, Path(origin)
    for folder in map(Path, folders or ()):
        for path in folder.rglob("*"):
            parts = path.relative_to(folder).parts
            is_irrelevant = package == "acd_core" and parts[0] in _IRRELEVANT_FOLDERS
            is_by_product = any(part == "__pycache__" or part.startswith(".") for part in parts)
            if not is_irrelevant and not is_by_product and path.is_file():
                yield "/".join((package, *parts)), path
