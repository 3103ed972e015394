"""Divides a step's gradients, so that workers exchange one part while they compute the next."""

from __future__ import annotations

import tensorflow as tf

_MOST_PARTS, _LEAST_PART_BYTES, _MOST_PADDING = 4, 2 << 20, 1.1


def split(dense: list[tf.Tensor]) -> list[list[tf.Tensor]]:
    """Every exchange is as long as the longest, so only parts of about one size will do."""
    if not all(tensor.shape.is_fully_defined() for tensor in dense):
        return [dense]
    sizes = [tensor.shape.num_elements() * tensor.dtype.size for tensor in dense]
    for count in range(min(_MOST_PARTS, sum(sizes) // _LEAST_PART_BYTES), 1, -1):
        parts: list[list[tf.Tensor]] = []
        room, left = _MOST_PADDING * sum(sizes) / count, -1.0
        for tensor, size in zip(dense, sizes, strict=True):
            if size > left:
                parts.append([])
                left = room
            parts[-1].append(tensor)
            left -= size
        if len(parts) == count and max(sizes) <= room:
            return parts
    return [dense]
