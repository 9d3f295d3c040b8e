"""When two spellings are one concept."""

import re
import unicodedata

UMLS_ID = re.compile(r"\b[Cc][0-9]{7}\b")


def concept_key(concept: str) -> str:
    """Equal for concepts that differ only in case, or in how accents and spaces are encoded."""
    if concept.isascii():
        return concept.lower()
    return unicodedata.normalize("NFC", concept.casefold().replace("\N{NO-BREAK SPACE}", " "))


class Spellings(dict[str, str]):
    """From any spelling of a concept to its one spelling: the first, or capitals for a UMLS id."""

    def __init__(self) -> None:
        self._first: dict[str, str] = {}

    def __missing__(self, concept: str) -> str:
        spelling = concept.upper() if UMLS_ID.fullmatch(concept) else concept
        self[concept] = self._first.setdefault(concept_key(concept), spelling)
        return self[concept]
