"""How an id or a concept stands inside a cell, for the reader and the writer alike.

Nearly every value stands as it is. There are two exceptions, and the reader undoes both:

- A value that a spreadsheet would run as a formula gets a leading apostrophe: `'=1+1`.
- A value that would be split, trimmed or refused is written as a literal, which is a JSON string,
  inside the quotes that CSV puts around the cell: `C0040405;"pain; chronic"`.
"""

import json
import re
from collections.abc import Iterable

from conceptdet.labels.concepts import UMLS_ID

LITERAL = re.compile(r'"(?:[^"\\\x00-\x1f]|\\["\\bfnrt]|\\u00[01][0-9a-f]|\\ufeff)+"')
_FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r]")
_SPECIAL = re.compile(r"""[\s"'|,;]""")
_LINE_BREAK = re.compile(r"[\r\n]")
_UMLS_ID_AFTER_SEPARATOR = re.compile(rf"[\t|,;] *{UMLS_ID.pattern}")
_UMLS_ID_AFTER_SPACE = re.compile(rf"\s{UMLS_ID.pattern}")
_PRINTED_LIST = re.compile(r"""\[\s*(?:['"]|\]$)|[\[{(]\s*[Cc][0-9]{7}\b""")
_PIECE = {mark: re.compile(rf"\s*{LITERAL.pattern}\s*(?={mark}|\Z)|[^{mark}]+") for mark in ",;"}


def spreadsheet_cell(text: str) -> str:
    """The text, with a leading apostrophe if a spreadsheet would take it for a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def is_plain(written: str) -> bool:
    """Whether it stands for itself and can have no fault as an id: a quick test for most ids."""
    return not _SPECIAL.search(written)


def literal(value: str) -> str:
    return json.dumps(value, ensure_ascii=False).replace("\ufeff", "\\ufeff")


def value_of(written: str) -> str:
    """The id or concept that a trimmed cell, or a piece of one, stands for."""
    if written.startswith("'") and _FORMULA.match(written, 1):
        return written[1:]
    if LITERAL.fullmatch(written):
        return json.loads(written)
    return written


def split(cell: str, mark: str) -> list[str]:
    """The trimmed pieces of a cell between its commas or semicolons, without the empty ones."""
    pieces = _PIECE[mark].findall(cell) if '"' in cell else cell.split(mark)
    return [*filter(None, map(str.strip, pieces))]


def list_mark(cells: Iterable[str]) -> str:
    """What stands between the concepts of a file: `;` if any cell has one, else `,`."""
    for cell in cells:
        if ";" in cell and any(";" in p and not LITERAL.fullmatch(p) for p in split(cell, ",")):
            return ";"
    return ","


def id_fault(written: str, is_alone: bool) -> str | None:
    """Why this is more likely a misread line than an id, with the remedy."""
    if LITERAL.fullmatch(written):
        return None
    if fault := line_fault(written):
        return fault
    if _UMLS_ID_AFTER_SEPARATOR.search(written) or (
        is_alone and _UMLS_ID_AFTER_SPACE.search(written)
    ):
        return "joins an id to concepts; put the same separator, a comma or a tab, after every id"
    return None


def concept_fault(written: str) -> str | None:
    """Why this is more likely a misread cell than a concept, with the remedy."""
    if LITERAL.fullmatch(written):
        return None
    if fault := line_fault(written):
        return fault
    if _PRINTED_LIST.match(written):
        return "is part of a bracketed list; write the concepts alone, as in C0040405;C0817096"
    if len(UMLS_ID.findall(written)) > 1:
        return "holds several UMLS ids; put a semicolon between concepts throughout the file"
    return None


def line_fault(written: str) -> str | None:
    if _LINE_BREAK.search(written):
        return "runs over several lines; close its quote, or take out the line break"
    return None
