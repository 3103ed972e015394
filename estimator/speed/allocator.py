"""Sets glibc's allocator up for threads that take and free the same memory at every step."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import platform

_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -2, -3, -8
_MEGABYTE = 1 << 20


@functools.cache
def tune() -> None:
    """Call it before TensorFlow starts its threads: glibc fixes its number of arenas early."""
    chosen = any(name.startswith("MALLOC_") or name == "GLIBC_TUNABLES" for name in os.environ)
    is_glibc = platform.libc_ver()[0] == "glibc"
    if not is_glibc or chosen:
        return
    with contextlib.suppress(AttributeError, OSError):
        set_option = ctypes.CDLL(None).mallopt
        # Taking the same pages again at each step costs a small convolution a fifth of its time.
        set_option(_MMAP_THRESHOLD, 32 * _MEGABYTE)  # The most that it allows.
        set_option(_TOP_PAD, 64 * _MEGABYTE)
        set_option(_TRIM_THRESHOLD, 256 * _MEGABYTE)
        # Idle threads use up the usual 8 a core. The input's thread then shares the step's arena,
        # and waiting for its lock takes a fifth of a short step.
        set_option(_ARENA_MAX, 8 * (os.cpu_count() or 1) + 64)
