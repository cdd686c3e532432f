"""Spark, set up for a few rows. Planning and compiling a query then take far longer than running it."""

import json

_JAVA = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:ReservedCodeCacheSize=256m -Xms1g"
_CONFIG = {
    "spark.ui.enabled": "false",
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    "spark.sql.constraintPropagation.enabled": "false",
    # Spark describes every plan, though nobody reads it.
    "spark.sql.ui.explainMode": "simple",
    "spark.sql.maxPlanStringLength": "100",
    # With classes of its own, each session would compile the same code again.
    "spark.sql.artifact.isolation.enabled": "false",
    "spark.sql.lightweightPlanChangeValidation": "false",
    "spark.python.sql.dataFrameDebugging.enabled": "false",
    "spark.broadcast.compress": "false",
    "spark.shuffle.compress": "false",
    "spark.shuffle.checksum.enabled": "false",
    "spark.locality.wait": "0",
    "spark.driver.extraJavaOptions": _JAVA,
    "spark.executor.extraJavaOptions": _JAVA,
}


def configure(monkeypatch, *, two_executors):
    from pyspark import SparkContext

    master = "local-cluster[2,1,1024]" if two_executors else "local[1]"
    # A process has one application at a time.
    running = SparkContext._active_spark_context
    if running and running.master != master:
        running.stop()
    partitions = {"spark.sql.shuffle.partitions": "2" if two_executors else "1"}
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    monkeypatch.setenv("PUSULA_SPARK_MASTER", master)
    monkeypatch.setenv("PUSULA_SPARK_CONFIG", json.dumps(_CONFIG | partitions))
