"""From the text of a table, however it was saved, to rows of a key and its values.

Label, run, names, ids and groups files all come through here. The header, where there is one,
says what separates the columns; otherwise the lines vote.
"""

import csv
import io
import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from conceptdet.errors import InputError
from conceptdet.labels.concepts import UMLS_ID
from conceptdet.labels.header import CONCEPTS, Column, named_columns
from conceptdet.labels.wording import shown

log = logging.getLogger(__name__)

SEPARATORS = "\t|,;"
MAX_LINE_CHARACTERS = 1_000_000
MAX_TITLE_LINES = 100
MAX_HEADER_CHARACTERS = 20_000
VOTING_LINES = 10_000

_QUOTED_CELL = re.compile(rf'(?:^|(?<=[{SEPARATORS}])) *"[^"]*(?:""[^"]*)*"')
_CONCEPTS_AT_END = re.compile(rf'[{SEPARATORS}][ "]*{UMLS_ID.pattern}[\s"{SEPARATORS}]*$')


class Row(NamedTuple):
    line: int
    key: str
    values: list[str]
    """Trimmed, and without the empty ones."""


@dataclass(frozen=True)
class Layout:
    separator: str
    header: Sequence[str] = ()
    start: int = 0
    """How many lines the title and the header take."""
    key: int = 0
    values: Sequence[int] = ()


class Sheet:
    def __init__(self, text: str, source: str, key: Column, value: Column | None) -> None:
        """`value` is None where only the keys are wanted, so that any other columns will do."""
        self.source = source
        self._key, self._value = key, value
        # Files that were joined end to end have a byte order mark at the start of each part.
        self.lines = [line.removeprefix("\ufeff") for line in io.StringIO(text, newline="")]
        if max(map(len, self.lines), default=0) > MAX_LINE_CHARACTERS:
            line = next(n for n, s in enumerate(self.lines, 1) if len(s) > MAX_LINE_CHARACTERS)
            raise self.error(
                line,
                f"it is over the limit of {MAX_LINE_CHARACTERS:,} characters; "
                "give a table with one entry a line",
            )
        if self.lines and re.fullmatch(r'"?sep=.?"?\s*', self.lines[0]):  # a hint for Excel
            self.lines[0] = ""
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
        self.layout = self._usual_header() or self._other_header(_vote(self.lines))
        self._check_title()

    def error(self, line: int, problem: str) -> InputError:
        return InputError(f"{self.source} line {line}: {problem}")

    def rows(self) -> Iterator[Row]:
        layout = self.layout
        width, header = max(len(layout.header), 1), [cell.lower() for cell in layout.header]
        # Cells past the header's end carry on its last column, as in `id;C1;C2` under `ID;CUIs`.
        is_open_ended = not header or width - 1 in layout.values or self._value is None
        for line, cells in self._records():
            if len(cells) < width:
                cells += [""] * (width - len(cells))
            key, beyond = cells[layout.key], cells[width:]
            if header and key.lower() == header[layout.key] and _is_same(cells, header):
                continue
            if not is_open_ended and any(beyond):
                raise self.error(
                    line,
                    f"it has more cells than the header's {width}; "
                    f"put quotes around a cell that holds {shown(layout.separator)}",
                )
            values = [*filter(None, map(cells.__getitem__, layout.values)), *filter(None, beyond)]
            if key:
                yield Row(line, key, values)
            elif values:
                raise self.error(
                    line, f"{shown(values[0])} has no id beside it; fill in the id on every line"
                )

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        start = self.layout.start
        separator = self.layout.separator
        reader = csv.reader(self.lines[start:], delimiter=separator, skipinitialspace=True)
        line = start + 1
        try:
            for record in reader:
                end = start + reader.line_num
                if end > line:  # A lenient reader lets a stray quote swallow the lines below it.
                    spanned = self.lines[line - 1 : end]
                    next(csv.reader(spanned, reader.dialect, strict=True))
                yield line, [*map(str.strip, record)]
                line = end + 1
        except csv.Error:
            raise self.error(line, "a quote opens and is never closed; close it") from None

    def _top(self) -> Iterator[tuple[int, str]]:
        """The lines that could be a header, with their numbers."""
        filled = (pair for pair in enumerate(self.lines, 1) if pair[1].strip(SEPARATORS + ' \r\n"'))
        top = islice(filled, MAX_TITLE_LINES + 1)
        return ((number, line) for number, line in top if len(line) <= MAX_HEADER_CHARACTERS)

    def _usual_header(self) -> Layout | None:
        for number, line in self._top():
            for separator in filter(line.__contains__, SEPARATORS):
                row = _cells(line, separator)
                keys, values = named_columns(row, self._key, self._value or CONCEPTS)
                if keys and values:
                    return self._layout(separator, row, number, keys[0], values)
        return None

    def _other_header(self, separator: str) -> Layout:
        """A first row with one usual name is a header too, unless the rest of it reads as data."""
        for number, line in self._top():
            row = _cells(line, separator)
            filled = [i for i, cell in enumerate(row) if cell]
            if len(filled) < 2:
                continue
            keys, values = named_columns(row, self._key, self._value or CONCEPTS)
            unnamed = [i for i in filled if i not in keys + values]
            is_numbered = re.search("[0-9]", line) and not keys  # as in `scan_1,tag1`
            if not keys + values or not unnamed or is_numbered or UMLS_ID.search(line):
                break
            if self._recurs(row[unnamed[0] if keys else values[0]], separator, number):
                break
            if len(unnamed) > 1 and (self._value or not keys):
                lacking = self._value if self._value and keys else self._key
                raise self.error(
                    number,
                    f"the header does not say which column holds the {lacking.holds}; "
                    f"keep them in one column and call it {lacking.usual}",
                )
            log.info("%s: line %d is taken as the header", self.source, number)
            return Layout(separator, row, number, (keys or unnamed)[0], values or unnamed)
        return Layout(separator)

    def _recurs(self, cell: str, separator: str, start: int) -> bool:
        later = islice(self.lines, start, start + VOTING_LINES)
        return any(cell in _cells(line, separator) for line in later if cell in line)

    def _layout(
        self, separator: str, row: list[str], number: int, key: int, values: list[int]
    ) -> Layout:
        if sum(map(bool, row)) > 1 + len(values):
            used = ", ".join(shown(row[i]) for i in [key, *values])
            log.info("%s: reading the columns %s", self.source, used)
        return Layout(separator, row, number, key, values)

    def _check_title(self) -> None:
        for number, line in enumerate(self.lines[: max(self.layout.start - 1, 0)], 1):
            if _CONCEPTS_AT_END.search(line):
                raise self.error(
                    number,
                    f"it has concepts but stands above the header on line {self.layout.start}; "
                    "move the header to the top",
                )


def _cells(line: str, separator: str) -> list[str]:
    record = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    cells = [cell.strip() for cell in record]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _is_same(cells: Sequence[str], header: Sequence[str]) -> bool:
    return [cell.lower() for cell in cells if cell] == [name for name in header if name]


def _vote(lines: Sequence[str]) -> str:
    """The separator of a table without a header. Bare ids have no say."""
    outside_quotes = (_QUOTED_CELL.sub("_", line) for line in lines)
    has_separator = re.compile(f"[{SEPARATORS}]").search
    voters = list(islice(filter(has_separator, outside_quotes), VOTING_LINES))
    holding = {mark: sum(mark in line for line in voters) for mark in SEPARATORS}
    # Ids and concepts often hold commas, but seldom tabs or bars.
    for mark in "\t|":
        if 2 * holding[mark] >= len(voters) and any(mark in line.strip() for line in voters):
            return mark
    first = Counter(found[0] for line in voters if (found := re.search("[,;]", line)))
    return max(",;", key=lambda mark: (holding[mark], first[mark])) if first else "\t"
