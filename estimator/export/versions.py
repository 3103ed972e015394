"""A directory of exports: one folder for each, named by its time, as TensorFlow Serving expects."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterator

from estimator import files

_STALE_SECONDS = 3600


def versions(base: str) -> list[str]:
    """Returns the exports in `base`, oldest first."""
    names = [name for name in files.list_names(base) if len(name) == 10 and name.isdigit()]
    return [os.path.join(base, name) for name in names]


def prune(base: str, keep: int | None) -> None:
    for path in versions(base)[:-keep] if keep else ():
        # Renamed first, so that a kill never leaves half an export under a version's name.
        doomed = files.temporary_path(base) if files.is_local(base) else path
        if doomed != path:
            os.rename(path, doomed)
        files.remove(doomed)


class NewVersion:
    """Write the export into `staging`. `path` is where it lies once it is published."""

    def __init__(self, base: str) -> None:
        self.staging = files.temporary_path(base)
        self.path = ""


@contextlib.contextmanager
def new_version(base: str) -> Iterator[NewVersion]:
    """Publishes the export when the block ends, so that a server never sees half of one."""
    files.gfile.makedirs(base)
    _remove_stale(base)
    version = NewVersion(base)
    try:
        yield version
        # Two exports in one second get consecutive numbers.
        taken = [int(os.path.basename(path)) + 1 for path in versions(base)]
        version.path = os.path.join(base, str(max([int(time.time()), *taken])))
        _move_tree(version.staging, version.path)
    finally:
        files.remove(version.staging)


def _remove_stale(base: str) -> None:
    """Removes what a killed export left. A recent one may belong to a live process."""
    for name in files.list_names(base) if files.is_local(base) else ():
        path = os.path.join(base, name)
        with contextlib.suppress(FileNotFoundError):
            stale = time.time() - os.path.getmtime(path) > _STALE_SECONDS
            if name.startswith(files.TEMPORARY_PREFIX) and stale:
                files.remove(path)


def _move_tree(source: str, target: str) -> None:
    if files.is_local(source):
        os.rename(source, target)
        return
    # Other file systems cannot rename a folder. The graph, which readers look for, goes last.
    files.gfile.makedirs(target)
    for name in sorted(files.list_names(source), key=lambda name: name.startswith("saved_model.")):
        inner = os.path.join(source, name)
        move = _move_tree if files.gfile.isdir(inner) else files.gfile.rename
        move(inner, os.path.join(target, name))
