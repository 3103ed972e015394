"""Python imports this first in each process of `estimator run`, which puts it on PYTHONPATH.

The program's children inherit it. One in another Python environment must be left as it is.
"""

import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))


def _install() -> None:
    dialect, _, prefix = os.environ.get("ESTIMATOR_RUN", "").partition(":")
    if prefix != os.path.realpath(sys.prefix):
        return
    sys.path.insert(0, os.path.dirname(os.path.dirname(os.path.dirname(_HERE))))
    try:
        from estimator import compat, shadowing
    finally:
        del sys.path[0]
    compat.install(tf1=dialect == "tf1")
    shadowing.step_aside()


def _run_the_one_that_we_hide() -> None:
    this = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this)


if __name__ == "sitecustomize":
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _HERE]
    _install()
    _run_the_one_that_we_hide()
