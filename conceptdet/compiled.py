"""The one way in which loops are compiled."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function | None = None, **options: Any) -> Any:
    """`numba.njit`, kept on disk between runs. Use it bare or with numba's options."""
    if function is None:
        return lambda function: compiled(function, **options)
    jit = numba.njit(cache=True, nogil=True, error_model="numpy", **options)
    try:
        return cast(Function, jit(function))
    except RuntimeError:
        # Numba found nowhere to write: a read-only install, run by a user without a home.
        numba.config.CACHE_DIR = _private_folder()  # type: ignore[attr-defined]
        return cast(Function, jit(function))


def _private_folder() -> str:
    folder = Path(tempfile.gettempdir(), f"conceptdet-numba-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    return str(folder) if folder.lstat().st_uid == os.getuid() else tempfile.mkdtemp()
