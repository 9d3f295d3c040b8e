"""Finding a preset or a user's TOML file, and laying `--set` over it."""

import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from conceptdet.errors import InputError, nearest

# The wheel carries conf/ inside the package; a checkout has it beside the package.
_PACKAGE = Path(__file__).parent.parent
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


def read_table(source: str, shelf: str, read_text: Callable[[str], str]) -> dict[str, Any]:
    """The preset `source` from conf/`shelf`, or else the TOML file of that name.

    Keys are taken in any letter case, and `-` in a key of a plain value stands for `_`.
    """
    presets = {path.stem: path for path in (CONF / shelf).glob("*.toml")}
    if source.lower() in presets:
        text = presets[source.lower()].read_text(encoding="utf-8")
    elif "." in source or "/" in source:
        text = read_text(source)
    else:
        raise InputError(
            f'there is no preset "{source}"{nearest(source, presets)}; '
            f"give a TOML file or one of: {', '.join(sorted(presets))}"
        )
    try:
        return _with_plain_keys(tomllib.loads(text), source)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{source} is not valid TOML: {error}") from None


def parse_assignment(assignment: str) -> tuple[str, Any]:
    """`KEY=VALUE` from the command line. The value stays text for its setting's type to read,
    unless it is a TOML list."""
    key, equals, text = (part.strip() for part in assignment.partition("="))
    if not (key and equals):
        raise InputError(f'--set "{assignment}" is not of the form KEY=VALUE')
    try:
        value = tomllib.loads(f"value = {text}")["value"] if text.startswith("[") else text
    except tomllib.TOMLDecodeError as error:
        raise InputError(f'--set "{assignment}" is not a valid list: {error}') from None
    table, dot, name = key.rpartition(".")
    return table.lower() + dot + _plain_key(name), value


def _plain_key(key: str) -> str:
    return key.lower().replace("-", "_")


def _with_plain_keys(value: Any, source: str) -> Any:
    if isinstance(value, list):
        return [_with_plain_keys(item, source) for item in value]
    if not isinstance(value, dict):
        return value
    table = {}
    for key, item in value.items():
        plain = key.lower() if isinstance(item, dict) else _plain_key(key)
        if plain in table:
            raise InputError(f'{source} sets "{plain}" twice; keep one')
        table[plain] = _with_plain_keys(item, source)
    return table
