"""Reading the text files that users name: labels, runs, names, ids and configurations."""

import io
import os
import stat
import zipfile
import zlib
from pathlib import Path, PurePosixPath

from conceptdet.errors import InputError
from conceptdet.labels.runs import SUBMISSION_NAME
from conceptdet.storage.location import Location

MAX_TEXT_BYTES = 2**30

_ZIP = b"PK\x03\x04"
_NOT_TEXT = {
    _ZIP: "is a workbook or a zip; save the sheet as CSV UTF-8, or unpack it first",
    b"\xd0\xcf\x11\xe0": "is a workbook; save the sheet as CSV UTF-8",
    b"\x1f\x8b": "is compressed with gzip; unpack it first",
    b"\xff\xfe": "is UTF-16 or UTF-32 text; save it as UTF-8",
    b"\xfe\xff": "is UTF-16 text; save it as UTF-8",
}


def read_text(file: str | Location) -> str:
    return _decode(_read(file), str(file))


def read_run_text(file: str | Location) -> str:
    """The text of a run file, or of the run inside a submission zip."""
    data = _read(file)
    return _decode(_unpack(data, str(file)) if data.startswith(_ZIP) else data, str(file))


def _read(file: str | Location) -> bytes:
    location = Location.of(file)
    if location.is_local and _is_pipe(location.path):  # as in `--ids <(head ids.txt)`
        with Path(location.path).open("rb") as pipe:
            data = pipe.read(MAX_TEXT_BYTES + 1)
        _check_size(len(data), file)
        return data
    info = location.info()
    if not info.is_file:
        problem = "is a folder" if location.is_folder() else "does not exist"
        raise InputError(f"{file} {problem}; give the path of a file")
    _check_size(info.size, file)
    return location.read_bytes()


def _is_pipe(path: str) -> bool:
    return os.access(path, os.R_OK) and stat.S_ISFIFO(Path(path).stat().st_mode)


def _check_size(size: int, file: str | Location) -> None:
    if size > MAX_TEXT_BYTES:
        raise InputError(f"{file} is over the limit of 1 GiB for a text file; split it")


def _unpack(data: bytes, file: str) -> bytes:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            runs = [e for e in archive.infolist() if e.filename == SUBMISSION_NAME]
            if not runs:
                deeper = [n for n in archive.namelist() if PurePosixPath(n).name == SUBMISSION_NAME]
                raise InputError(
                    f"{file} holds {SUBMISSION_NAME} inside a folder; zip the file alone"
                    if deeper
                    else f"{file} is a zip or a workbook without {SUBMISSION_NAME}; "
                    "give the run as CSV UTF-8"
                )
            _check_size(runs[-1].file_size, file)
            with archive.open(runs[-1]) as run:
                return run.read(runs[-1].file_size)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError):
        raise InputError(f"{file} is a damaged or encrypted zip; make it again") from None


def _decode(data: bytes, file: str) -> str:
    for start, problem in _NOT_TEXT.items():
        if data.startswith(start):
            raise InputError(f"{file} {problem}")
    if b"\0" in data:
        line = data.count(b"\n", 0, data.index(b"\0")) + 1
        raise InputError(
            f"{file} line {line} has a zero byte, so it is UTF-16 or not text; save it as UTF-8"
        )
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{file} line {line} is not UTF-8 text; save it as UTF-8") from None
