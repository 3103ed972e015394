"""Builds the virtual environment in which the real tf.estimator 2.15 runs.

As a script it prints that environment's Python.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
_PACKAGES = ["tensorflow==2.15.1", "pandas<3", "tf-slim==1.1.0"]


def python_215() -> str:
    """Returns $TF215_PYTHON if it is set, and otherwise that of .venv-2.15, made on first use."""
    if chosen := os.environ.get("TF215_PYTHON"):
        return chosen
    folder = ROOT / ".venv-2.15"
    python = str(folder / "bin" / "python")
    if not (folder / "ready").exists():
        base = sys.executable if sys.version_info[:2] == (3, 11) else shutil.which("python3.11")
        if base is None:
            sys.exit(
                "TensorFlow 2.15 needs Python 3.11. Put python3.11 on PATH, or set TF215_PYTHON."
            )
        subprocess.run([base, "-m", "venv", "--clear", folder], check=True)
        uv = [sys.executable, "-m", "uv", "pip", "install", "-q", "-p", python, *_PACKAGES]
        if subprocess.run(uv, capture_output=True).returncode:  # It is quicker, where it is there.
            pip = [python, "-m", "pip", "install", "-q", *_PACKAGES]
            subprocess.run(pip, check=True, stdout=sys.stderr)
        (folder / "ready").touch()
    return python


if __name__ == "__main__":
    print(python_215())
