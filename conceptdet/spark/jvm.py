"""Launching Spark's JVM from Python: which Java, its output kept quiet, and a quick start."""

import contextlib
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkException
from pyspark.find_spark_home import _find_spark_home

from conceptdet.errors import InputError, JobError

_BUSY_JARS = (
    *("spark-catalyst_", "spark-core_", "spark-sql", "spark-config_", "spark-network-common_"),
    *("scala-library-", "scala-reflect-", "log4j-core-", "jackson-databind-", "arrow-vector-"),
    *("janino-", "hadoop-client-", "netty-common-"),
)
"""These hold most of the 16,000 classes that a job loads, and Java tries some 280 jars in turn."""


def java_command() -> str | None:
    """The Java that Spark will run. One inside the Python environment, where `make` and conda put
    it, comes before the one on the PATH."""
    beside_python = Path(sys.prefix, "lib/jvm")
    if beside_python.is_dir():
        os.environ["JAVA_HOME"] = str(beside_python)
    home = os.environ.get("JAVA_HOME")
    return shutil.which("java", path=str(Path(home, "bin")) if home else None)


def launch_jvm(master: str | None, local_settings: Mapping[str, str]) -> None:
    if not java_command():
        raise InputError(
            "Spark needs Java 17 or later, and there is none in JAVA_HOME or on the PATH; "
            "install one, or run `make setup` in a checkout"
        )
    conf = SparkConf(loadDefaults=False)
    given = _given_at_launch()
    if (master or "local").startswith("local") and "master" not in given:
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        settings = {**local_settings, "spark.driver.defaultExtraClassPath": _busy_jars()}
        conf.setAll([item for item in settings.items() if item[0] not in given])
    log_path = os.environ.get("CONCEPTDET_SPARK_LOG")
    with Path(log_path).open("a+b") if log_path else tempfile.TemporaryFile() as log:
        try:
            with _output_to(log.fileno()):
                SparkContext._ensure_initialized(conf=conf)
        except PySparkException:
            log.seek(0)
            said = log.read().decode(errors="replace").strip()
            raise JobError(f"Spark did not start; it needs Java 17 or later. {said}") from None


def _busy_jars() -> str:
    jars = Path(_find_spark_home(), "jars")
    return os.pathsep.join(str(jar) for name in _BUSY_JARS for jar in jars.glob(f"{name}*.jar"))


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
