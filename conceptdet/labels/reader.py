"""The one reader of label and run files, in every form."""

import logging
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from conceptdet.errors import InputError
from conceptdet.labels import cells
from conceptdet.labels.concepts import UMLS_ID, Spellings
from conceptdet.labels.header import CONCEPTS, IMAGE
from conceptdet.labels.sheet import Row, Sheet
from conceptdet.labels.wording import counted, listed, shown

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LabelTable:
    source: str
    concepts: dict[str, tuple[str, ...]]
    """By id, in the file's order."""
    lines: dict[str, int]
    """Where each id first stands."""
    repeated_ids: list[tuple[int, str]] = field(default_factory=list)
    """(line, id). Repeats are merged, which is right for labels but makes a run invalid."""
    repeated_concepts: list[tuple[int, str]] = field(default_factory=list)
    """(line, concept), for a concept that stands more than once on that line."""


class _Concepts(dict[str, str]):
    """From a concept as written to the concept, so that each is examined once at most."""

    def __init__(self, text: str) -> None:
        plain = re.findall("C[0-9]{7}", text)
        super().__init__(zip(plain, plain, strict=True))
        self.spellings = Spellings()

    def __missing__(self, written: str) -> str:
        if fault := cells.concept_fault(written):
            raise InputError(f"{shown(written)} {fault}")
        self[written] = self.spellings[cells.value_of(written)]
        return self[written]

    def of(self, cell: str, mark: str) -> Iterator[str]:
        return map(self.__getitem__, cells.split(cell, mark))


def parse_labels(text: str, source: str) -> LabelTable:
    sheet = Sheet(text, source, IMAGE, CONCEPTS)
    rows = list(sheet.rows())
    if not rows:
        raise InputError(f"{source} names no image; write one a line, as in img_1,C0040405")
    _check_order(sheet, rows)
    mark = cells.list_mark(cell for row in rows for cell in row.values)
    table = LabelTable(source, {}, {})
    known = _Concepts(text)
    further: dict[str, list[str]] = {}
    for row in rows:
        if len(row.values) > 1 and (sheet.layout.separator, mark) == (",", ";"):
            _check_commas(sheet, row)
        written: list[str] = []
        try:
            for cell in row.values:
                written += known.of(cell, mark)
        except InputError as fault:
            raise sheet.error(row.line, str(fault)) from None
        concepts = tuple(dict.fromkeys(written))
        if len(concepts) < len(written):
            table.repeated_concepts.extend(
                (row.line, concept) for concept, count in Counter(written).items() if count > 1
            )
        image = row_id(sheet, row)
        if image in table.concepts:
            table.repeated_ids.append((row.line, image))
            further.setdefault(image, []).extend(concepts)
        else:
            table.concepts[image], table.lines[image] = concepts, row.line
    for image, more in further.items():
        table.concepts[image] = tuple(dict.fromkeys([*table.concepts[image], *more]))
    _warn_of_strays(source, known)
    return table


def row_id(sheet: Sheet, row: Row) -> str:
    if cells.is_plain(row.key):
        return row.key
    if fault := cells.id_fault(row.key, is_alone=not row.values):
        raise sheet.error(row.line, f"{shown(row.key)} {fault}")
    return cells.value_of(row.key)


def _check_order(sheet: Sheet, rows: list[Row]) -> None:
    if sheet.layout.header or not all(UMLS_ID.match(row.key) for row in rows):
        return
    labelled = [row for row in rows if row.values]
    if labelled and not any(UMLS_ID.match(row.values[-1]) for row in labelled):
        raise sheet.error(
            labelled[0].line,
            f"{shown(labelled[0].key)} stands where an id should; "
            "put the ids first, or name the columns ID and CUIs in a header",
        )


def _check_commas(sheet: Sheet, row: Row) -> None:
    """In `a,b,C1;C2` the b may end the id, begin a concept or be one."""
    if len(sheet.layout.values) <= 1:
        raise sheet.error(
            row.line,
            "it has a second comma, though semicolons separate the concepts; "
            "put quotes around a cell that holds a comma, or name every column in a header",
        )


def _warn_of_strays(source: str, known: _Concepts) -> None:
    """Any text can be a concept, but these are more often a total, a NULL or an unsplit list."""
    others = [c for c in dict.fromkeys(known.spellings.values()) if not UMLS_ID.fullmatch(c)]
    if others and 2 * len(others) <= len(set(known.values())):
        log.warning(
            "%s: besides UMLS ids, it has %s, kept as written: %s",
            source,
            counted(len(others), "other concept"),
            listed([shown(concept) for concept in others]),
        )
    elif barred := [concept for concept in others if "|" in concept]:
        log.warning(
            "%s: %s is read as one concept; if it is several, put semicolons between them",
            source,
            shown(barred[0]),
        )
