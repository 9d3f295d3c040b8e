"""Reading a network's checkpoint from a folder, or from the Hugging Face hub."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from conceptdet.errors import InputError
from conceptdet.storage.location import Location

_HUB_NAME = re.compile(r"\w[\w.-]*/[\w.-]+")


def checkpoint_reader(weights: str, setting: str) -> Callable[[str], bytes]:
    """A way to read the checkpoint's files by name. A missing one raises `FileNotFoundError`."""
    folder = Location.of(weights)
    if folder.is_folder():
        return lambda name: (folder / name).read_bytes()
    if not _HUB_NAME.fullmatch(weights):
        raise InputError(f'{setting}: "{weights}" is neither a folder nor a name on the hub')
    return partial(_download, weights, setting)


def _download(repository: str, setting: str, name: str) -> bytes:
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(repository, name)).read_bytes()
    except errors.RemoteEntryNotFoundError:
        raise FileNotFoundError(name) from None
    except OSError as error:
        raise InputError(
            f'"{repository}" is no folder here and cannot be fetched from huggingface.co '
            f"({type(error).__name__}). Download it elsewhere and give its folder with "
            f"--set {setting}=FOLDER, or take --config from-scratch, which needs no weights"
        ) from None
