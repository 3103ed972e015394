"""Says so when a user's own file hides one of our packages."""

from __future__ import annotations

import importlib.util
import os


def require_our_hooks() -> None:
    """Raises ImportError, without running that file, if `import hooks` would find another."""
    spec = importlib.util.find_spec("hooks")
    origin = spec.origin if spec else None
    if origin and os.path.exists(os.path.join(os.path.dirname(origin), "tf_private.py")):
        return
    found = origin or (spec and ", ".join(spec.submodule_search_locations or ()))
    if not found:
        raise ImportError("The `hooks` package is missing. Install estimator-runner again.")
    raise ImportError(
        f"{found} hides the `hooks` package that `estimator` needs. "
        "Rename it (to my_hooks, say) and change your imports to match."
    )
