"""Reading the text files that users name: labels, runs, names, ids and configurations."""

from conceptdet.errors import InputError
from conceptdet.storage.location import Location

MAX_TEXT_BYTES = 2**30


def read_text(file: str | Location) -> str:
    location = Location.of(file)
    info = location.info()
    if not info.is_file:
        problem = "is a folder" if location.is_folder() else "does not exist"
        raise InputError(f"{file} {problem}; give the path of a file")
    if info.size > MAX_TEXT_BYTES:
        raise InputError(f"{file} is over the limit of 1 GiB for a text file; split it")
    try:
        return location.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{file} line {line} is not UTF-8 text; save it as UTF-8") from None
