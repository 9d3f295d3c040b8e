"""Spark's daemon of Python workers, with the driver's import path. For local mode.

Spark puts its own zip and jar files first. Python then compiles pyspark from source in every
process, and reads the directory of each archive again for every task.
"""

import os
import sys

PATH_VARIABLE = "CONCEPTDET_WORKER_PATH"

if __name__ == "__main__":
    sys.path[:] = os.environ[PATH_VARIABLE].split(os.pathsep)
    sys.path_importer_cache.clear()

    from pyspark.daemon import manager

    manager()
