"""Spark's daemon of Python workers, with the driver's import path. For local mode.

Spark puts its own zip and jar files first. Python then compiles pyspark from source in every
process, and reads the directory of each archive again for every task.
"""

import os
import sys

_PATH_VARIABLE = "CONCEPTDET_WORKER_PATH"


def settings() -> dict[str, str]:
    """Those that make a session use this daemon."""
    return {
        "spark.python.daemon.module": __name__,
        f"spark.executorEnv.{_PATH_VARIABLE}": os.pathsep.join(map(str, sys.path)),
    }


if __name__ == "__main__":
    sys.path[:] = os.environ[_PATH_VARIABLE].split(os.pathsep)
    sys.path_importer_cache.clear()

    from pyspark.daemon import manager

    manager()
