"""Typed, frozen settings, and how a table of plain values becomes one."""

from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

import msgspec

from conceptdet.errors import InputError, nearest

Count = Annotated[int, msgspec.Meta(ge=1, le=10**9)]
Natural = Annotated[int, msgspec.Meta(ge=0, le=2**32 - 1)]
Positive = Annotated[float, msgspec.Meta(gt=0, le=1e30)]
NonNegative = Annotated[float, msgspec.Meta(ge=0, le=1e30)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Subclass with `frozen=True`. A `ValueError` in `__post_init__` reaches the user."""


Schema = TypeVar("Schema", bound=Settings)


def parse_settings(schema: type[Schema], table: Mapping[str, Any], where: str) -> Schema:
    """Check `table` against `schema`. `where` opens any error message."""
    known = schema.__struct_fields__
    for key in table:
        if key not in known:
            raise InputError(
                f'{where}: unknown setting "{key}"{nearest(key, known)}; '
                f"the settings are: {', '.join(known) or 'none'}"
            )
    try:
        return msgspec.convert(table, schema, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{where}: {str(error).replace('$.', '')}") from None
