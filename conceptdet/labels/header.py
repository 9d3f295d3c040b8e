"""Telling a header from data, and which of its columns hold what."""

import re
from collections.abc import Sequence
from dataclasses import dataclass


def column_name(cell: str) -> str:
    """`Image ID`, `image_id` and `ImageId` are one name."""
    return re.sub(r"[\W_]+", "", cell.lower())


@dataclass(frozen=True)
class Column:
    """A column that a file must have, and its usual names as patterns, the most telling first."""

    holds: str
    usual: str
    patterns: tuple[str, ...]

    def places(self, row: Sequence[str]) -> list[int]:
        """Where the row has the most telling of the names."""
        # Quotes that are left after CSV's own mark a row of data, whatever it spells.
        names = [] if any('"' in cell for cell in row) else [*map(column_name, row)]
        for pattern in self.patterns:
            if found := [i for i, name in enumerate(names) if re.fullmatch(pattern, name)]:
                return found
        return []


IMAGE = Column(
    "images",
    "ID",
    (
        "(image|img|figure)?(file|path)(name|path|id)?",
        "(image|img|figure)(s|id|name|index)?",
        "ids?",
        "name",
    ),
)
CONCEPTS = Column(
    "concepts",
    "CUIs",
    (
        "(umls)?cuis?[0-9]*",
        "(umls)?concept(id)?s?[0-9]*",
        "(finding)?labels?[0-9]*",
        "tags?[0-9]*",
        "findings?|keywords?|class(es)?",
    ),
)
CONCEPT = Column("concepts", "CUI", ("(umls)?cuis?", "(concept)?(id|code)", "concept|label|tag"))
NAME = Column(
    "names",
    "Name",
    ("(canonical|preferred|concept|display)?(name|term)s?", "description|meaning|str", "label"),
)
GROUP = Column(
    "groups", "Group", ("groups?(id)?", "(patient|subject|article)(id)?", "(study|case)(id)?")
)


def named_columns(row: Sequence[str], key: Column, value: Column) -> tuple[list[int], list[int]]:
    keys = key.places(row)[:1]
    return keys, value.places(["" if i in keys else cell for i, cell in enumerate(row)])
