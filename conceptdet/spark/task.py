"""What a Python worker does before a task: keep to the cores and the card that Spark gave it."""

import os
import sys
from functools import cache

import pyarrow as pa
from pyspark import TaskContext

_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
    "PJRT_NPROC",
)


def enter_task() -> None:
    if context := TaskContext.get():
        gpus = context.resources().get("gpu")
        _confine(context.cpus(), tuple(gpus.addresses) if gpus else ())


def is_retry() -> bool:
    context = TaskContext.get()
    return context is not None and context.attemptNumber() > 0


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
