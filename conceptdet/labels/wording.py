"""Users' text inside a message: short, on one line, and harmless to a terminal."""

from collections.abc import Sequence

SHOWN_CHARACTERS = 120
SHOWN_ITEMS = 10


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def shown(text: str) -> str:
    dots = "..." if len(text) > SHOWN_CHARACTERS else ""
    return f'"{printable(text[:SHOWN_CHARACTERS])}{dots}"'


def listed(items: Sequence[str]) -> str:
    more = f" and {len(items) - SHOWN_ITEMS:,} more" if len(items) > SHOWN_ITEMS else ""
    return ", ".join(items[:SHOWN_ITEMS]) + more


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
