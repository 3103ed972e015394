"""Reads the IDX files that MNIST and Fashion-MNIST come in."""

from __future__ import annotations

import gzip
import math
import struct
import zlib

import numpy as np
import tensorflow as tf

_GZIP_MAGIC = b"\x1f\x8b"


def read_idx(path: str, dimensions: int) -> np.ndarray:
    """Returns a file's array of bytes. It may be compressed, whatever its name says."""
    with tf.io.gfile.GFile(path, "rb") as file:
        data = file.read()
    try:
        while data.startswith(_GZIP_MAGIC):  # A browser may compress a download a second time.
            data = gzip.decompress(data)
    except (EOFError, OSError, zlib.error) as error:
        raise ValueError(f"{path} is damaged or cut short ({error}). Download it again.") from None
    header = struct.Struct(f">4s{dimensions}I")
    if len(data) < header.size or data[:4] != bytes([0, 0, 8, dimensions]):
        raise ValueError(
            f"{path} is not an IDX file of bytes in {dimensions} dimension(s): it starts with "
            f"{data[:16]!r}. Check that it has the right name, or download it again."
        )
    shape = header.unpack_from(data)[1:]
    if len(data) - header.size != math.prod(shape):
        raise ValueError(
            f"{path} should hold {math.prod(shape):,} values for the shape {shape}, but it holds "
            f"{len(data) - header.size:,}. Download it again."
        )
    return np.frombuffer(data, np.uint8, offset=header.size).reshape(shape)
