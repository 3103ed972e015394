"""Keeps one Spark cluster on loopback, and runs the tests that it is asked for."""

import importlib
import json
import os
import sys
import traceback
from pathlib import Path

import pyspark

import estimator

MASTER = "local-cluster[2,1,2048]"
SETTINGS = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.execution.arrow.maxRecordsPerBatch": "7",  # So that a batch spans several.
    "spark.sql.codegen.wholeStage": "false",
}


def serve(folder):
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    home = folder / "home"  # Executors write their logs in SPARK_HOME.
    home.mkdir()
    for name in ("bin", "jars", "python"):
        (home / name).symlink_to(Path(pyspark.__file__).parent / name)
    os.environ.update(
        SPARK_HOME=str(home),
        SPARK_LOCAL_IP="127.0.0.1",
        SPARK_LOCAL_DIRS=str(folder),
        # These JVMs do too little to earn back the time of an optimizing compiler.
        JAVA_TOOL_OPTIONS="-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    )
    spark = None
    for line in sys.stdin:
        call, failure = json.loads(line), None
        try:
            spark = estimator.spark.session(MASTER, SETTINGS)
            test = getattr(importlib.import_module(call["module"]), call["test"])
            test(spark=spark, tmp_path=Path(call["tmp_path"]), **call["parameters"])
        except BaseException:
            failure = traceback.format_exc()[-8000:]
        print(json.dumps(failure), file=replies, flush=True)
    if spark is not None:
        spark.stop()


if __name__ == "__main__":
    serve(Path(sys.argv[1]))
