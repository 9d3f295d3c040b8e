"""Which image an id in a label file means.

The id may carry the image's extension, leave out folders, use backslashes, or encode its accents
in another way. The closest reading wins; if that one fits two images, it is an error.
"""

import logging
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import islice

from conceptdet.errors import InputError, nearest
from conceptdet.images.naming import image_id
from conceptdet.labels.concepts import Spellings
from conceptdet.labels.reader import LabelTable
from conceptdet.labels.wording import counted, listed, printable, shown

log = logging.getLogger(__name__)

HINT_CANDIDATES = 5_000


def match_key(image: str) -> str:
    """A label can only match an image with the same key: the name without folders or extensions."""
    name = _plain(image).rpartition("/")[2].strip()
    while (shorter := image_id(name).strip()) != name:
        name = shorter
    return name


class Matcher:
    def __init__(self, image_ids: Iterable[str]) -> None:
        self._exact = dict.fromkeys(image_ids)

    @cached_property
    def _by_key(self) -> dict[str, dict[str, list[str]]]:
        """Built on the first id that is not spelt exactly, which for most files is never."""
        return {"whole": self._index(whole=True), "end": self._index(whole=False)}

    def _index(self, whole: bool) -> dict[str, list[str]]:
        index: dict[str, list[str]] = {}
        for image in self._exact:
            parts = _plain(image).split("/")
            for start in range(1) if whole else range(1, len(parts)):
                index.setdefault("/".join(parts[start:]), []).append(image)
        return index

    def find(self, wanted: str, source: str, line: int | None = None) -> str | None:
        if wanted in self._exact:
            return wanted
        plain = _plain(wanted)
        for index in self._by_key.values():
            found = index.get(plain) or index.get(image_id(plain).strip())
            if found and len(found) > 1:
                place = f"{source} line {line}" if line else source
                raise InputError(
                    f"{place}: {shown(wanted)} could be {shown(found[0])} or {shown(found[1])}; "
                    "write the id with its folder"
                )
            if found:
                return found[0]
        return None


def match_labels(
    tables: Sequence[LabelTable], image_ids: Sequence[str], where: str
) -> dict[str, tuple[str, ...]]:
    """The concepts of each image that has a label, in the order of `image_ids`."""
    matcher, spellings = Matcher(image_ids), Spellings()
    labels: dict[str, tuple[str, ...]] = {}
    for table in tables:
        lost = []
        for label, concepts in table.concepts.items():
            image = matcher.find(label, table.source, table.lines[label])
            if image is None:
                lost.append(label)
            else:
                respelt = map(spellings.__getitem__, concepts)
                labels[image] = tuple(dict.fromkeys([*labels.get(image, ()), *respelt]))
        _account_for(table, lost, image_ids, where)
    log.info("%s matched to labels under %s", counted(len(labels), "image"), where)
    return {image: labels[image] for image in image_ids if image in labels}


def match_ids(wanted: Sequence[str], image_ids: Sequence[str], source: str) -> list[str | None]:
    """The image that each id means, or None. If most have none, that is an error."""
    matcher = Matcher(image_ids)
    found = [matcher.find(one, source) for one in wanted]
    lost = [one for one, image in zip(wanted, found, strict=True) if image is None]
    if 2 * len(lost) > len(wanted):
        raise InputError(
            f"{source}: {len(lost):,} of its {counted(len(wanted), 'id')} have no image: "
            + _both_sides(lost[0], image_ids)
        )
    if lost:
        names = listed([shown(one) for one in lost])
        log.warning("%s: no image for %s: %s", source, counted(len(lost), "id"), names)
    return found


def _account_for(table: LabelTable, lost: list[str], image_ids: Sequence[str], where: str) -> None:
    if 2 * len(lost) > len(table.concepts):
        raise InputError(
            f"{table.source}: {len(lost):,} of its {counted(len(table.concepts), 'label')} have no "
            f"image under {where}: on line {table.lines[lost[0]]}, "
            + _both_sides(lost[0], image_ids)
        )
    if lost:
        names = listed([f"{shown(label)} (line {table.lines[label]})" for label in lost])
        count = counted(len(lost), "label")
        log.warning("%s: no image under %s for %s: %s", table.source, where, count, names)


def _both_sides(wanted: str, image_ids: Sequence[str]) -> str:
    if not image_ids:
        return f"it has {shown(wanted)}, and no image was found; check the folder"
    hint = printable(nearest(wanted[:200], islice(image_ids, HINT_CANDIDATES)))
    return (
        f"it has {shown(wanted)}{hint}, while the images have ids like {shown(image_ids[0])}; "
        "an id is the image's path under the folder, so check the folder and the ids"
    )


def _plain(image: str) -> str:
    return unicodedata.normalize("NFC", image).replace("\\", "/").strip().removeprefix("./")
