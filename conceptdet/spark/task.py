"""What a Python worker does before a task: keep to the cores, memory and card that it was given."""

import gc
import os
import re
import sys
from collections.abc import Callable
from functools import cache

import pyarrow as pa
from pyspark import TaskContext

from conceptdet.blocks import MEMORY, Memory

_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
    "PJRT_NPROC",
)


_MEMORY_SETTINGS = ("pyspark.memory", "memoryOverhead", "memory")
"""Under spark.executor: the first that is set tells best what its Python workers may use."""


def task_bytes(setting: Callable[[str, None], str | None]) -> int:
    """A task's share of its executor's memory, given a way to read Spark's settings."""
    given = next(filter(None, (setting(f"spark.executor.{n}", None) for n in _MEMORY_SETTINGS)), "")
    if not (size := re.fullmatch(r"(\d+)([kmgt]?)b?", given.strip().lower())):
        return Memory().task_bytes
    cores, cpus = (
        int(setting(key, None) or 1) for key in ("spark.executor.cores", "spark.task.cpus")
    )
    return int(size[1]) * 1024 ** " kmgt".index(size[2] or "m") // max(1, cores // cpus)


def enter_task(memory: int) -> None:
    MEMORY.task_bytes = memory
    if context := TaskContext.get():
        gpus = context.resources().get("gpu")
        _confine(context.cpus(), tuple(gpus.addresses) if gpus else ())
        _spare_imports(len(sys.modules))


def is_retry() -> bool:
    context = TaskContext.get()
    return context is not None and context.attemptNumber() > 0


@cache
def _spare_imports(modules: int) -> None:
    """Spark collects garbage after every task, and would walk through all of numba and JAX."""
    gc.freeze()


@cache
def _confine(cores: int, cards: tuple[str, ...]) -> None:
    # The variables reach libraries that are yet to be imported, the calls those that already are.
    os.environ.update(dict.fromkeys(_THREAD_VARIABLES, str(cores)))
    pa.set_cpu_count(cores)
    if "cv2" in sys.modules:
        sys.modules["cv2"].setNumThreads(cores)
    from threadpoolctl import threadpool_limits

    threadpool_limits(cores)
    if cards:
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(cards)
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    else:
        os.environ["JAX_PLATFORMS"] = "cpu"
