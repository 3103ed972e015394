"""Checks of the numbers that agents, memories and explorations are given."""

from __future__ import annotations

import math
import numbers
from typing import Any

from estimator import arguments


def whole(field: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise ValueError(f"{field} must be a whole number, {least} or more; got {value!r}.")
    return int(value)


def within(field: str, value: Any, least: float, most: float = math.inf) -> float:
    if not (arguments.is_number(value) and least <= value <= most and math.isfinite(value)):
        wanted = f"{least} or more" if math.isinf(most) else f"from {least} to {most}"
        raise ValueError(f"{field} must be a number, {wanted}; got {value!r}.")
    return float(value)
