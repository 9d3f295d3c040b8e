"""Starting Spark quietly, with the settings of conf/spark.toml, and telling its failures."""

import contextlib
import os
import re
import sys
import threading
import tomllib
from collections.abc import Iterator

from py4j.protocol import Py4JError
from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from conceptdet.config.presets import CONF
from conceptdet.errors import InputError, JobError
from conceptdet.spark import daemon
from conceptdet.spark.engine import Engine
from conceptdet.spark.jvm import launch_jvm
from conceptdet.spark.progress import is_connect

_SETTINGS = tomllib.loads((CONF / "spark.toml").read_text(encoding="utf-8"))
_TASK_ATTEMPTS = 4
"""Spark's default on a cluster. Local mode has one, but a crashed decoder needs a second."""
_UNFIT_EXECUTOR = (
    r"No module named '[\w.]+'|Cannot run program \"[^\"]+\"|Python in worker has different version"
)


@contextlib.contextmanager
def open_engine(master: str | None = None, cache: str | None = None) -> Iterator[Engine]:
    """An engine on the session that is already running, or else on one that ends with it."""
    with contextlib.ExitStack() as stack:
        try:
            spark = SparkSession.getActiveSession()
            if spark is None:
                spark = start_session(master)
                stack.callback(_stop, spark)
            with Engine(spark, cache) as engine:
                yield engine
        except (PySparkException, Py4JError) as error:
            raise _plainly(error) from error


def start_session(master: str | None = None) -> SparkSession:
    master = master or os.environ.get("SPARK_REMOTE")
    if master and master.startswith("sc://"):
        spark = SparkSession.builder.remote(master).getOrCreate()
        given = spark.conf.getAll
        for key, value in _SETTINGS["sql"].items():
            if key not in given:
                spark.conf.set(key, value)
        return spark
    if "PYSPARK_GATEWAY_PORT" not in os.environ:
        launch_jvm(master, _SETTINGS["launch"])
    # Only once it is attached to the JVM does SparkConf show what the user gave spark-submit.
    SparkContext._ensure_initialized()
    conf = SparkConf()
    master = master or conf.get("spark.master", "local[*]")
    defaults = _SETTINGS["sql"] | _SETTINGS["session"]
    if local := re.fullmatch(r"local(?:\[(\d+|\*)(,\s*\d+)?\])?", master):
        master = f"local[{local[1] or 1}{local[2] or f',{_TASK_ATTEMPTS}'}]"
        defaults |= _SETTINGS["local"]
        if os.environ.setdefault("PYSPARK_PYTHON", sys.executable) == sys.executable:
            defaults |= daemon.settings()
    for key, value in defaults.items():
        conf.setIfMissing(key, value)
    return SparkSession.builder.config(conf=conf.setMaster(master)).getOrCreate()


def _stop(spark: SparkSession) -> None:
    if not is_connect(spark) and (server := spark.sparkContext._accumulatorServer):
        # pyspark would end by waiting up to a second for this idle server to notice.
        spark.sparkContext._accumulatorServer = None  # type: ignore[assignment]
        spark.stop()
        threading.Thread(target=server.shutdown, daemon=True).start()
    else:
        spark.stop()


def _plainly(error: Exception) -> Exception:
    """The cause of a failed job, out of the page of Java and Python frames that Spark gives."""
    text = str(error)
    if ours := re.search(r"conceptdet\.errors\.InputError: (.+)", text):
        return InputError(ours[1])
    if unknown_master := re.search(r"Could not parse Master URL: '.*'", text):
        return InputError(f"--master: {unknown_master[0]}; give local[N], spark://, yarn or sc://")
    if unfit := re.search(_UNFIT_EXECUTOR, text):
        return InputError(
            f"the executors cannot run conceptdet ({unfit[0]}); install it there and name that "
            "Python in spark.pyspark.python, or ship the environment of `make pack` with --archives"
        )
    causes = re.findall(r"^[\w.: ]*?\b(\w*(?:Error|Exception): .+)", text, re.MULTILINE)
    return JobError(
        f"the Spark job failed: {causes[-1] if causes else text}\n"
        "Run it again to go on from the cache; CONCEPTDET_SPARK_LOG=FILE keeps Spark's log."
    )
