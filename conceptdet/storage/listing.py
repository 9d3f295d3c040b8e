"""The files under an archive's root, one folder at a time, so that executors can share the work."""

import logging
import os
import posixpath
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pyarrow import fs

from conceptdet.errors import InputError
from conceptdet.images.naming import is_skipped
from conceptdet.storage.location import Location

log = logging.getLogger(__name__)

ARCHIVE_ENDINGS = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz", ".7z", ".rar")


class ImageFile(NamedTuple):
    path: str
    """Relative to the root, with `/`."""
    size: int
    modified: int
    """In nanoseconds since 1970."""


class Subfolder(NamedTuple):
    path: str


class Unlistable(NamedTuple):
    """A folder that cannot be listed or an entry that cannot be examined: unknown, not absent."""

    path: str
    reason: str


Entry = ImageFile | Subfolder | Unlistable


def check_root(root: Location) -> None:
    kind = root.info().type
    if kind == fs.FileType.NotFound:
        raise InputError(f"{root} does not exist; give the folder that holds the images")
    if kind == fs.FileType.Directory:
        if root.is_local and not os.access(root.path, os.R_OK | os.X_OK):
            raise InputError(f"{root} cannot be listed; give this user permission to read it")
        return
    if root.name.lower().endswith(ARCHIVE_ENDINGS):
        raise InputError(f"{root} is a packed archive; unpack it first, and give the folder")
    raise InputError(f"{root} is a file; give the folder that holds the images")


def list_folder(root: Location, folder: str) -> Iterator[Entry]:
    """One level, in no order. `folder` is relative to the root, which itself is ""."""
    return _list_disk(root, folder) if root.is_local else _list_store(root, folder)


def walk_images(root: Location) -> Iterator[ImageFile]:
    """The whole tree by path, without skipped names, warning of what cannot be listed."""
    check_root(root)
    pending: list[Entry] = [Subfolder("")]
    while pending:
        entry = pending.pop()
        if isinstance(entry, Subfolder):
            pending += sorted(list_folder(root, entry.path), key=_place_in_tree, reverse=True)
        elif isinstance(entry, Unlistable):
            log.warning("%s is left out: %s", root / entry.path, entry.reason)
        elif not is_skipped(entry.path):
            yield entry


def _place_in_tree(entry: Entry) -> str:
    return f"{entry.path}/" if isinstance(entry, Subfolder) else entry.path


def _list_store(root: Location, folder: str) -> Iterator[Entry]:
    prefix = f"{root.path}/"
    # A folder in a store is gone with its last file. Any other failure is an outage, and raises.
    selector = fs.FileSelector(prefix + folder, allow_not_found=bool(folder))
    for info in root.filesystem.get_file_info(selector):
        path = info.path.removeprefix(prefix)
        if info.is_file:
            yield ImageFile(path, info.size, info.mtime_ns)
        elif path.rstrip("/") != folder:
            yield Subfolder(path)
        else:
            yield Unlistable(f"{folder}/", "keys that hold // cannot be read; rename them")


def _list_disk(root: Location, folder: str) -> Iterator[Entry]:
    try:
        with os.scandir((root / folder).path) as entries:
            for entry in entries:
                if found := _examine(entry, root, folder):
                    yield found
    except OSError as error:
        yield Unlistable(folder, _reason(error))


def _examine(entry: os.DirEntry[str], root: Location, folder: str) -> Entry | None:
    path = posixpath.join(folder, entry.name)
    # Arrow holds only UTF-8, and an id with other bytes could be written to no run file.
    printable = os.fsencode(path).decode(errors="backslashreplace")
    if printable != path:
        return Unlistable(printable, "the name is not UTF-8; rename it")
    try:
        status = entry.stat()
        if stat.S_ISDIR(status.st_mode):
            is_loop = entry.is_symlink() and _leads_back(Path(entry.path), root, folder)
            return None if is_loop else Subfolder(path)
    except OSError as error:
        if isinstance(error, FileNotFoundError):
            # Unless it is a link, it was deleted a moment ago.
            return Unlistable(path, "a link to nothing") if entry.is_symlink() else None
        return Unlistable(path, _reason(error))
    is_file = stat.S_ISREG(status.st_mode)
    return ImageFile(path, status.st_size, status.st_mtime_ns) if is_file else None


def _leads_back(link: Path, root: Location, folder: str) -> bool:
    """Whether a link points at or above any folder on the way to it, known from its path alone."""
    target = link.resolve()
    way = (Path(folder), *Path(folder).parents)
    return any(Path(root.path, step).resolve().is_relative_to(target) for step in way)


def _reason(error: OSError) -> str:
    return (error.strerror or "cannot be listed").lower()
