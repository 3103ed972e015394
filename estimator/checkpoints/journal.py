"""Changes several files in a directory as one, whenever the process is killed.

Files are written to a staging folder, and then a plan. The plan is the commit: after it only
renames and deletions remain, which `recover` finishes. A folder without a plan is thrown away.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator

from estimator import files
from estimator.checkpoints import layout

_PLAN = "plan.json"


class Transaction:
    """Write new files into `staging`, and add the names of files that must go to `deletions`."""

    def __init__(self, directory: str) -> None:
        self.staging = files.temporary_path(directory)
        self.deletions: set[str] = set()


@contextlib.contextmanager
def transaction(directory: str) -> Iterator[Transaction]:
    """Commits when the block ends. After an error the directory is as it was."""
    change = Transaction(directory)
    try:
        files.gfile.makedirs(change.staging)
        yield change
        staged = files.list_names(change.staging)
        for name in staged:
            files.sync(os.path.join(change.staging, name))
        # Readers go by the index and then by the listing, so those two arrive last.
        moves = sorted(staged, key=lambda name: (name == layout.LISTING, name.endswith(".index")))
        deletions = sorted(change.deletions - set(staged), key=lambda n: not n.endswith(".index"))
        plan = files.to_json({"move": moves, "delete": deletions})
        files.replace_bytes(os.path.join(change.staging, _PLAN), plan)
        files.sync(change.staging)
    except BaseException:
        files.remove(change.staging)
        raise
    _apply(directory, change.staging)


@contextlib.contextmanager
def explained(
    directory: str, what: str, safe: str = "the earlier ones are whole"
) -> Iterator[Transaction]:
    """A transaction whose disk errors say what was being saved, and what is `safe`."""
    try:
        with transaction(directory) as change:
            yield change
    except files.RETRIED_ERRORS:
        raise
    except files.DISK_ERRORS as error:
        # Left as it is, "File too large" is an OutOfRangeError and passes for the end of input.
        raise OSError(
            f"Could not save {what} in {directory}: {files.describe(error)}.\n"
            f"  If the disk is full or limits file size, fix that and run again; {safe}."
        ) from error


def _apply(directory: str, staging: str) -> None:
    plan = files.read_json(os.path.join(staging, _PLAN))
    if plan is not None:
        present = set(files.list_names(staging))
        for name in filter(present.__contains__, plan["move"]):
            source, target = os.path.join(staging, name), os.path.join(directory, name)
            files.gfile.rename(source, target, overwrite=True)
        files.sync(directory)
        for name in plan["delete"]:
            if layout.is_inside(name) and name.strip("."):
                files.remove(os.path.join(directory, name))
        files.remove(os.path.join(staging, _PLAN))
    files.remove(staging)


def recover(directory: str) -> None:
    """Finishes or discards what a killed writer left. Only the one writer may call it."""
    for name in files.list_names(directory):
        if not name.startswith(files.TEMPORARY_PREFIX):
            continue
        path = os.path.join(directory, name)
        if files.gfile.isdir(path):
            _apply(directory, path)
        else:
            files.remove(path)
