"""A test that takes `spark` runs in the driver process, where that is the SparkSession."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT, environment

# TensorFlow's servers listen on every interface, so they get a network that has only loopback.
DRIVER = """
import contextlib, runpy
from estimator.cli.launch import _isolate
with contextlib.suppress(AttributeError, OSError):
    _isolate()
runpy.run_module("tests.estimator.spark.driver_process", run_name="__main__")
"""


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    if not (shutil.which("java") or {"JAVA_HOME", "ESTIMATOR_REQUIRE_SPARK"} & set(os.environ)):
        pytest.skip("Spark needs Java")
    folder = tmp_path_factory.mktemp("spark")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, "-c", DRIVER, str(folder)]
    with subprocess.Popen(command, cwd=ROOT, env=environment(), **pipes) as driver:
        yield driver
        try:
            driver.communicate(timeout=30)
        except subprocess.TimeoutExpired:
            driver.kill()  # Spark ends with it.


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    given = pyfuncitem.funcargs
    if "spark" not in given:
        return None
    call = {
        "module": f"tests.estimator.spark.{pyfuncitem.path.stem}",
        "test": pyfuncitem.originalname,
        "tmp_path": str(given["tmp_path"]),
        "parameters": getattr(getattr(pyfuncitem, "callspec", None), "params", {}),
    }
    print(json.dumps(call), file=given["spark"].stdin, flush=True)
    if failure := json.loads(given["spark"].stdout.readline() or '"The driver has ended."'):
        pytest.fail(failure, pytrace=False)
    return True
