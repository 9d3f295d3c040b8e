"""The failures that a user can mend, as opposed to faults of the program."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(Exception):
    """A wrong call or input. The message names the cause and the remedy; commands exit 2."""


class JobError(Exception):
    """A job that could not finish, though it was called rightly; commands exit 1."""


def nearest(word: str, choices: Iterable[str]) -> str:
    """A hint to append to a message, such as ` (nearest: img_7)`, or nothing."""
    matches = get_close_matches(word, list(choices), n=1, cutoff=0.5)
    return f" (nearest: {matches[0]})" if matches else ""
