"""Keywords on their way to Rust, which checks them and knows their defaults."""

import json
from collections.abc import Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from .errors import InvalidError
from .expr import Expr


def _plain(value: Any) -> object:
    if isinstance(value, Expr | date | Decimal | UUID):
        return str(value)
    if isinstance(value, timedelta):
        return f"{value.total_seconds():f}s"
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, set | frozenset | range):
        return list(value)
    if hasattr(value, "dtype"):
        # NumPy's times, unlike its numbers, have no exact match in Python.
        return str(value) if value.dtype.kind == "M" else value.tolist()
    raise TypeError(f"{type(value).__name__} cannot be the value of a keyword")


def encode(keywords: Mapping[str, object]) -> str:
    plain = dict(keywords)
    for name in ("from_", "to", "period"):
        # pandas has no days, only their midnights.
        day = plain.get(name)
        if isinstance(day, datetime) and day.timetz() == time():
            plain[name] = day.date()
    try:
        return json.dumps(plain, default=_plain, allow_nan=False)
    except ValueError as error:
        raise InvalidError(f"a keyword's value cannot be used: {error}") from None
