"""DICOM: the picture as a viewer shows it, and the tags that a user asks to keep."""

import io
from collections.abc import Sequence

from conceptdet.errors import InputError, nearest


def read_tags(data: bytes, keywords: Sequence[str]) -> dict[str, str | None]:
    if not keywords or data[128:132] != b"DICM":
        return dict.fromkeys(keywords)
    import pydicom

    header = pydicom.dcmread(io.BytesIO(data), stop_before_pixels=True)
    return {word: str(header.get(word, "")) or None for word in keywords}


def check_keywords(keywords: Sequence[str]) -> None:
    from pydicom.datadict import keyword_dict

    for word in keywords:
        if word not in keyword_dict:
            raise InputError(f"{word} is not a DICOM keyword{nearest(word, keyword_dict)}")
