"""Reads an algorithm's params into its dataclass of settings."""

from __future__ import annotations

import dataclasses
import math
import numbers
from collections.abc import Mapping
from typing import Any, TypeVar

Settings = TypeVar("Settings")

_FRACTIONS = ("discount", "gae_lambda", "target_rate", "backtrack_ratio")
_MAY_BE_ZERO = ("discount", "gae_lambda", "entropy_bonus", "damping", "baseline_epochs")


def read(kind: type[Settings], params: Mapping[str, Any]) -> Settings:
    """Raises ValueError for a name that `kind` lacks, or a number that is out of range."""
    defaults = dataclasses.asdict(kind())  # type: ignore[call-overload]
    if unknown := sorted(set(params) - set(defaults)):
        raise ValueError(f"params has {unknown}, but this algorithm takes {list(defaults)}.")
    for name, value in params.items():
        if type(defaults[name]) in (int, float):
            _check_number(name, value, whole=isinstance(defaults[name], int))
        elif isinstance(defaults[name], bool) and not isinstance(value, bool):
            raise ValueError(f"params[{name!r}] must be True or False; got {value!r}.")
        elif isinstance(defaults[name], tuple) and not _are_widths(value):
            raise ValueError(
                f"params[{name!r}] must be a list of whole numbers above 0, such as "
                f"{list(defaults[name])}; got {value!r}."
            )
    return kind(**params)


def _are_widths(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(
        isinstance(width, numbers.Integral) and int(width) > 0 for width in value
    )


def _check_number(name: str, value: Any, *, whole: bool) -> None:
    zero_allowed, fraction = name in _MAY_BE_ZERO, name in _FRACTIONS
    is_number = isinstance(value, numbers.Integral if whole else numbers.Real)
    if is_number and math.isfinite(value):
        high_enough = value >= 0 if zero_allowed else value > 0
        if high_enough and (value <= 1 or not fraction):
            return
    wanted = ("0 or more" if zero_allowed else "above 0") + ", and at most 1" * fraction
    raise ValueError(
        f"params[{name!r}] must be a {'whole ' * whole}number, {wanted}; got {value!r}."
    )
