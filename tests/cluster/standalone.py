"""A Spark standalone cluster on loopback, whose workers share no folder with the driver.

Each worker runs in a mount namespace of its own. There the checkout, the hub's cache and the
tests' folder are empty, and it sees only its own folder, Spark, Java and an installed conceptdet.
"""

import json
import os
import re
import shlex
import shutil
import sys
import uuid
from pathlib import Path

import pyspark
from huggingface_hub.constants import HF_HUB_CACHE

from conceptdet.spark.jvm import java_command
from tests.cluster.offline import unshare
from tests.cluster.processes import Process, free_port

CHECKOUT = Path(__file__).parents[2]
SPARK = Path(pyspark.__file__).parent
PACKED = CHECKOUT / "build/environment.tar.gz"
_LIGHT_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"


class Cluster:
    """Everything under `folder` is hidden from the workers, but their own folders."""

    def __init__(self, folder, store):
        self.folder = folder
        self.workers = {}
        self._port = free_port()
        self.url = f"spark://127.0.0.1:{self._port}"
        self._started = []
        self._drivers = []
        self._java = Path(java_command()).resolve().parents[1]
        self._environment = store.environment | {
            "PATH": os.defpath,
            "JAVA_HOME": self._java,
            "SPARK_HOME": SPARK,
            "SPARK_LOCAL_IP": "127.0.0.1",
            "SPARK_DAEMON_JAVA_OPTS": _LIGHT_JVM,
        }
        # A processor that needs these gets wrong sums without them.
        self._environment |= {k: v for k, v in os.environ.items() if k.startswith("OPENBLAS_")}

    def start(self, workers=("a", "b")):
        command = [SPARK / "bin/spark-class", "org.apache.spark.deploy.master.Master"]
        options = ["--host", "127.0.0.1", "--port", self._port, "--webui-port", 0]
        rest = {"SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false"}
        master = self._run([*command, *options], self.folder / "master/log", rest)
        master.wait_until(lambda: "ALIVE" in master.output)
        for name in workers:
            self.start_worker(name)
        self.await_workers()

    def start_worker(self, name):
        home = self.folder / f"worker-{name}"
        (home / "log").unlink(missing_ok=True)
        command = [home / "spark/bin/spark-class", "org.apache.spark.deploy.worker.Worker"]
        options = [
            "--host",
            "127.0.0.1",
            "--webui-port",
            0,
            "-c",
            1,
            "-m",
            "2g",
            "-d",
            home / "work",
        ]
        self.workers[name] = self._run(
            [*self._isolation(home), *command, *options, self.url],
            home / "log",
            {
                "HOME": home,
                "JAVA_HOME": home / "java",
                "SPARK_HOME": home / "spark",
                "SPARK_LOCAL_DIRS": home / "local",
                "PATH": f"{home}/installed/bin:{os.defpath}",
            },
        )

    def await_workers(self):
        for worker in self.workers.values():
            worker.wait_until(lambda worker=worker: "Successfully registered" in worker.output)

    def submit(self, *arguments, packed=False, settings=()):
        """spark-submit. The executors get the packed environment, or use their installed one."""
        home = self.folder / f"driver-{uuid.uuid4().hex[:8]}"
        (home / "events").mkdir(parents=True)
        settings = {
            "spark.driver.host": "127.0.0.1",
            "spark.ui.enabled": "false",
            "spark.executor.extraJavaOptions": _LIGHT_JVM,
            "spark.pyspark.python": "./environment/bin/python" if packed else "python3",
            "spark.pyspark.driver.python": sys.executable,
            # Spark would take one address for one disk, and read the other worker's files.
            "spark.shuffle.readHostLocalDisk": "false",
            "spark.local.dir": home / "local",
            "spark.eventLog.enabled": "true",
            "spark.eventLog.dir": (home / "events").as_uri(),
            "spark.eventLog.compress": "false",
            "spark.eventLog.rolling.enabled": "false",
        } | dict(settings)
        command = [SPARK / "bin/spark-submit", "--master", self.url]
        command += ["--driver-java-options", _LIGHT_JVM]
        command += ["--archives", f"{PACKED}#environment"] if packed else []
        command += [part for item in settings.items() for part in ("--conf", "%s=%s" % item)]  # noqa: UP031
        hub = {"HOME": home, "HF_HUB_CACHE": HF_HUB_CACHE, "HF_HUB_OFFLINE": "1"}
        self._drivers.append(self._run([*command, *arguments], home / "log", hub))
        return self._drivers[-1]

    def serve_connect(self):
        """Start a Spark Connect server on this cluster, and return its URL."""
        port = free_port()
        server = self.submit(
            *("--class", "org.apache.spark.sql.connect.service.SparkConnectServer"),
            "spark-internal",
            settings={
                "spark.connect.grpc.binding.address": "127.0.0.1",
                "spark.connect.grpc.binding.port": port,
            },
        )
        server.wait_until(lambda: re.search(r"Spark Connect server started", server.output))
        return f"sc://127.0.0.1:{port}"

    def client(self, *arguments):
        """`conceptdet` where there is neither Java nor a cache of the hub."""
        home = self.folder / f"client-{uuid.uuid4().hex[:8]}"
        command = [sys.executable, "-m", "conceptdet", *arguments]
        self._drivers.append(self._run(command, home / "log", {"HOME": home, "JAVA_HOME": home}))
        return self._drivers[-1]

    def end_applications(self):
        while self._drivers:
            self._drivers.pop().kill()

    def stop(self):
        for process in reversed(self._started):
            process.kill()
        for bulk in ("*/local", "worker-*/work/*/*/environment"):
            for folder in self.folder.glob(bulk):
                shutil.rmtree(folder, ignore_errors=True)

    def _run(self, command, log, environment):
        self._started.append(Process(command, log, self._environment | environment))
        return self._started[-1]

    def _isolation(self, home):
        seen = {"spark": SPARK, "java": self._java, "installed": PACKED.with_name("environment")}
        home.mkdir(exist_ok=True)
        if not unshare("--mount"):
            for name, source in seen.items():
                (home / name).unlink(missing_ok=True)
                (home / name).symlink_to(source)
            return []
        steps = []
        for name, source in seen.items():
            (home / name).mkdir(exist_ok=True)
            steps.append(["mount", "--bind", source, home / name])
        hidden = [folder for folder in (CHECKOUT, Path(HF_HUB_CACHE)) if folder.is_dir()]
        steps += [["mount", "-t", "tmpfs", "none", folder] for folder in (*hidden, self.folder)]
        # The current folder is still the worker's own, under what now covers it.
        steps += [["mkdir", home], ["mount", "--no-canonicalize", "--rbind", ".", home]]
        steps += [["cd", home]]
        script = " && ".join(shlex.join(map(str, step)) for step in steps)
        return [*unshare("--mount"), "sh", "-c", f'{script} && exec "$@"', "sh"]


def events(driver):
    """What Spark has so far written to the application's event log."""
    texts = [file.read_text() for file in (driver.log.parent / "events").glob("app-*")]
    return [json.loads(line) for text in texts for line in text.split("\n")[:-1]]


def stages_of(driver, label):
    """The stages of the jobs that ran under this label of the progress bar."""
    jobs = (event for event in events(driver) if event["Event"] == "SparkListenerJobStart")
    chosen = (job for job in jobs if job["Properties"].get("spark.job.description") == label)
    return [stage for job in chosen for stage in job["Stage IDs"]]


def tasks_of(driver, label):
    stages = stages_of(driver, label)
    ended = (event for event in events(driver) if event["Event"] == "SparkListenerTaskEnd")
    return [task for task in ended if task["Stage ID"] in stages]
