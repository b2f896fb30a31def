"""An import's keywords, its inputs and its summary."""

from __future__ import annotations

import io
import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import IO, Any, Protocol

from . import _native
from ._keywords import encode
from ._progress import Bar


class Frame(Protocol):
    """A pandas or Polars DataFrame, a pyarrow table or reader, a DuckDB result, or the like."""

    def __arrow_c_stream__(self) -> object: ...


Log = str | os.PathLike[str] | IO[bytes] | Frame
Progress = bool | Callable[[int, int | None], object]
Names = str | Sequence[str]


@dataclass(frozen=True)
class ImportSummary:
    """What an import read."""

    rows: int
    users: int
    events: list[str]
    first_day: date | None
    last_day: date | None
    skipped: int
    filtered: int
    joined: int
    """How many anonymous ids were newly joined to their users."""
    repeat: bool
    """Whether the same rows had all been imported before."""
    repeated: int
    """How many of the rows were there already, or came twice."""
    guests: int
    forgotten: int
    """How many rows were left out because their users have been forgotten since."""
    removed_rows: int
    """How many rows `replace` removed that the files do not have."""
    removed_users: int
    """How many users it removed, counted for each event and day."""
    date_forms: list[str] = field(repr=False)
    files: list[dict[str, Any]] = field(repr=False)
    """Each input's name, format and preset, and its columns of user, anonymous, time and event."""
    samples: list[list[str]] = field(repr=False)
    """In a dry run, the user, event and day of the first rows."""
    sample_columns: list[dict[str, str]] = field(repr=False, default_factory=list)
    """For each of those rows, its properties and amounts as they were understood."""


def run(
    handle: _native.Handle,
    logs: Log | Sequence[Log],
    keywords: Mapping[str, object],
    progress: Progress,
    *,
    of_users: bool,
) -> ImportSummary:
    inputs = [_input(log) for log in (logs if isinstance(logs, list | tuple) else [logs])]
    with Bar("Importing", is_wanted=progress is True) as bar:
        show = progress if callable(progress) else bar.show
        fields = json.loads(handle.run_import(inputs, encode(keywords), of_users, show))
    for name in ("first_day", "last_day"):
        fields[name] = fields[name] and date.fromisoformat(fields[name])
    return ImportSummary(**fields)


def _input(log: object) -> object:
    if isinstance(log, str | os.PathLike):
        return os.path.expanduser(log)
    if hasattr(log, "__arrow_c_stream__"):
        return log
    if hasattr(log, "read") and not isinstance(log, io.TextIOBase):
        return (str(getattr(log, "name", "the file")), log)
    wanted = "a path, a binary file, or a table that has __arrow_c_stream__"
    raise TypeError(f"expected {wanted}, not {type(log).__name__}")
