"""The `estimator` command."""

from __future__ import annotations

import argparse
from collections.abc import Sequence

from estimator.cli import inspect


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="estimator", description="Tools for training runs.")
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")
    inspect.add_command(commands)
    options = parser.parse_args(argv)
    return int(options.run(options))
