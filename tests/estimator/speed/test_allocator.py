"""What glibc does once it is tuned. Each case needs a process that has started no threads."""

import platform
import subprocess
import sys

import pytest

from estimator.speed import allocator

PROGRAM = """
import ctypes, os, runpy, sys, threading
runpy.run_path(sys.argv[1])["tune"]()
libc, count = ctypes.CDLL(None), 8 * os.cpu_count() + 8
everyone = threading.Barrier(count)
work = lambda: (libc.malloc(99), everyone.wait())
threads = [threading.Thread(target=work) for _ in range(count)]
[each.start() for each in threads], [each.join() for each in threads]
libc.malloc_stats()
print(count)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc is tuned")
@pytest.mark.parametrize(("variables", "own"), [({}, True), ({"MALLOC_PERTURB_": "0"}, False)])
def test_each_thread_gets_its_own_arena_unless_the_user_has_set_the_allocator(variables, own):
    command = [sys.executable, "-c", PROGRAM, allocator.__file__]
    done = subprocess.run(command, env=variables, capture_output=True, text=True, check=True)
    assert (done.stderr.count("Arena ") > int(done.stdout)) == own
