"""Changes modules as they are imported, so that we need not import them ourselves."""

from __future__ import annotations

import re
import sys
import types
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader

Change = Callable[[types.ModuleType], None]

_changes: dict[str, list[Change]] = {}


def _changes_for(name: str) -> list[Change]:
    return [c for pattern, group in _changes.items() if re.fullmatch(pattern, name) for c in group]


class _Loader(SourceFileLoader):
    def exec_module(self, module: types.ModuleType) -> None:
        super().exec_module(module)
        for change in _changes_for(self.name):
            change(sys.modules[self.name])  # TensorFlow's modules put wrappers in their place.


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        if not name.startswith(("tensorflow", "tf_keras")) or not _changes_for(name):
            return None
        spec = PathFinder.find_spec(name, path)
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec


_finder = _Finder()


def register(pattern: str, change: Change) -> None:
    """Calls `change` once on each of TensorFlow's modules whose name matches, now or later."""
    if change in _changes.setdefault(pattern, []):
        return
    _changes[pattern].append(change)
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)
    for name, module in list(sys.modules.items()):
        if module is not None and re.fullmatch(pattern, name):
            change(module)
