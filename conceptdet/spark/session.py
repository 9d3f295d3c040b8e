"""Starting Spark quietly, with the settings of conf/spark.toml, and telling its failures."""

import contextlib
import os
import re
import shutil
import sys
import tempfile
import tomllib
from collections.abc import Iterator
from pathlib import Path

from py4j.protocol import Py4JError
from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from conceptdet.config.presets import CONF
from conceptdet.errors import InputError, JobError
from conceptdet.spark.engine import Engine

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
                stack.callback(spark.stop)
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
        _launch_jvm(master)
    # Only once it is attached to the JVM does SparkConf show what the user gave spark-submit.
    SparkContext._ensure_initialized()
    conf = SparkConf()
    master = master or conf.get("spark.master", "local[*]")
    defaults = _SETTINGS["sql"] | _SETTINGS["session"]
    if local := re.fullmatch(r"local(?:\[(\d+|\*)(,\s*\d+)?\])?", master):
        master = f"local[{local[1] or 1}{local[2] or f',{_TASK_ATTEMPTS}'}]"
        defaults |= _SETTINGS["local"]
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    for key, value in defaults.items():
        conf.setIfMissing(key, value)
    return SparkSession.builder.config(conf=conf.setMaster(master)).getOrCreate()


def java_command() -> str | None:
    """The Java that Spark will run. One inside the Python environment, where `make` and conda put
    it, comes before the one on the PATH."""
    beside_python = Path(sys.prefix, "lib/jvm")
    if beside_python.is_dir():
        os.environ["JAVA_HOME"] = str(beside_python)
    home = os.environ.get("JAVA_HOME")
    return shutil.which("java", path=str(Path(home, "bin")) if home else None)


def _launch_jvm(master: str | None) -> None:
    if not java_command():
        raise InputError(
            "Spark needs Java 17 or later, and there is none in JAVA_HOME or on the PATH; "
            "install one, or run `make setup` in a checkout"
        )
    conf = SparkConf(loadDefaults=False)
    given = _given_at_launch()
    if (master or "local").startswith("local") and "master" not in given:
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        conf.setAll([item for item in _SETTINGS["launch"].items() if item[0] not in given])
    log_path = os.environ.get("CONCEPTDET_SPARK_LOG")
    with Path(log_path).open("a+b") if log_path else tempfile.TemporaryFile() as log:
        try:
            with _output_to(log.fileno()):
                SparkContext._ensure_initialized(conf=conf)
        except PySparkException:
            log.seek(0)
            said = log.read().decode(errors="replace").strip()
            raise JobError(f"Spark did not start; it needs Java 17 or later. {said}") from None


def _given_at_launch() -> str:
    """The text in which a user sets up a JVM that Python launches, less its comments."""
    home = Path(os.environ.get("SPARK_HOME", "/nonexistent"))
    file = Path(os.environ.get("SPARK_CONF_DIR", home / "conf"), "spark-defaults.conf")
    lines = re.sub(r"#.*", "", file.read_text()) if file.is_file() else ""
    return lines + os.environ.get("PYSPARK_SUBMIT_ARGS", "")


@contextlib.contextmanager
def _output_to(descriptor: int) -> Iterator[None]:
    """A process started in this block keeps `descriptor` as its standard output and error."""
    saved = {stream: os.dup(stream) for stream in (1, 2)}
    try:
        for stream in saved:
            os.dup2(descriptor, stream)
        yield
    finally:
        for stream, original in saved.items():
            os.dup2(original, stream)
            os.close(original)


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
