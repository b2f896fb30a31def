"""Databases, snapshots and transactions."""

from __future__ import annotations

import atexit
import contextlib
import json
import os
import warnings
import weakref
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal, Self, TypedDict, Unpack

from . import _native, importing
from ._keywords import encode
from .errors import MisuseError
from .importing import ImportSummary, Log, Names, Progress
from .keywords import ImportKeywords, ImportUsersKeywords, ReportKeywords
from .reports import Id, Reports
from .table import Table

Time = date | str | int | float

# Databases that sync late, and so may have writes to flush when the interpreter exits.
_unsynced: weakref.WeakSet[Database] = weakref.WeakSet()


class Details(TypedDict, total=False):
    """The flags of `bitshelf track`, apart from the time."""

    property: Mapping[str, str | int | None]
    together: Names
    count: bool
    sum: Mapping[str, Decimal | int | float | str | None]


class _Reading(Reports):
    """What all three kinds of handle can read, besides the calls of `View`."""

    _handle: _native.Handle

    def _run(self, keywords: str) -> Table:
        return self._handle.report(keywords)

    def report(
        self,
        *events: str,
        output: str | os.PathLike[str] | None = None,
        **keywords: Unpack[ReportKeywords],
    ) -> str | None:
        """All reports as one HTML page, which is written to `output` or else returned.

        >>> shop.report(funnel="view,purchase", output="report.html")
        """
        page = self._handle.page(encode({"events": events, **keywords}))
        if output is None:
            return page
        Path(output).write_text(page, encoding="utf-8")
        return None

    def imports(self) -> list[dict[str, Any]]:
        """What was imported when, oldest first."""
        return list(json.loads(self._handle.imports()))


class _Writing(_native.Writer, _Reading):
    """What a database and a transaction can write, besides the calls of `Writer`."""

    def track(
        self, event: str, user: Id, at: Time | None = None, **details: Unpack[Details]
    ) -> bool:
        """Records that a user did an event, and returns whether it was their first that day.

        >>> shop.track("purchase", "di", property={"country": "DE"}, sum={"amount": "19.90"})
        True
        """
        return bool(self.track_many([(event, user, at)], **details)[0])

    def track_many(
        self,
        events: Iterable[tuple[str, Id] | tuple[str, Id, Time | None]],
        **details: Unpack[Details],
    ) -> _native.Array:
        """Records all of `(event, user)` or `(event, user, time)`, or none. It is one write.

        >>> shop.track_many([("view", "di", "2025-04-01"), ("view", "di", "2025-04-01 09:30")])
        Array([True, False])
        """
        now = encode(details)
        return self._track(
            [
                (event, user, now if at in ([], [None]) else encode({**details, "at": at[0]}))
                for event, user, *at in events
            ]
        )

    def keep(
        self,
        event: str,
        *,
        days: int | None = None,
        forever: bool = False,
        totals: bool | None = None,
        buckets: Literal["hour", "5min", "none"] | None = None,
    ) -> Table:
        """Changes how long an event's days are kept, and whether it has shorter buckets.

        What is not named stays as it is. Days past their time are dropped at once.
        """
        changes = {"days": days, "forever": forever, "totals": totals, "buckets": buckets}
        return self._keep(event, encode(changes))


class Snapshot(_native.View, _Reading):
    """The database at one moment. It makes no writer wait, and any thread can read it."""

    def close(self) -> None:
        """Lets the disk space of what it sees be reused."""
        self._handle.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Transaction(_Writing):
    """Writes that take effect together or not at all. It belongs to the thread that began it."""

    def commit(self) -> None:
        """Makes the writes durable, and then visible."""
        self._handle.commit()

    def rollback(self) -> None:
        """Drops the writes."""
        self._handle.rollback()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if self._handle.is_pending():
            (self.rollback if failure else self.commit)()

    def __del__(self) -> None:
        if self._handle.is_pending():
            warnings.warn("a transaction was dropped without a commit", RuntimeWarning, 2)


class Database(_Writing):
    """An open database; see `open`. Threads can share it, and so can forked or spawned workers."""

    _keywords: dict[str, object]

    @property
    def path(self) -> Path:
        """Its directory."""
        return self._handle.path

    def snapshot(self) -> Snapshot:
        """The database as it is now, for several reads that must agree.

        >>> with db.snapshot() as before:
        ...     db.set("paid", 7), before.get("paid", 7)
        (True, False)
        """
        return Snapshot(self._handle.snapshot())

    def transaction(self) -> Transaction:
        """Starts a transaction. Its `with` block commits, or after an exception rolls back.

        >>> with db.transaction() as tx:
        ...     if tx.set("rewarded", 7):
        ...         tx.add_value("points", 7, 100)
        100
        """
        return Transaction(self._handle.begin())

    def import_events(
        self,
        logs: Log | Sequence[Log],
        *,
        progress: Progress = True,
        **keywords: Unpack[ImportKeywords],
    ) -> ImportSummary:
        """Records the events of files, folders or DataFrames, all or nothing.

        `progress` is whether a long import shows a bar, or a function that is given the bytes read
        and, if that is known, their total.

        >>> shop.import_events("orders.csv", property="country", count=True, sum="amount").repeat
        True
        """
        return importing.run(self._handle, logs, keywords, progress, of_users=False)

    def import_users(
        self,
        tables: Log | Sequence[Log],
        *,
        progress: Progress = True,
        **keywords: Unpack[ImportUsersKeywords],
    ) -> ImportSummary:
        """Gives each listed user their present value of each column, and takes away the old one."""
        return importing.run(self._handle, tables, keywords, progress, of_users=True)

    def merge(
        self,
        sources: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
        *,
        segment: str | None = None,
        raw_keys: Literal["skip", "or"] | None = None,
        copies: Literal["same", "separate"] | None = None,
        memory: int | str | None = None,
    ) -> dict[str, int]:
        """Adds other databases, matching their users by id, and returns what it counted.

        It is one atomic write. Merging a source again counts nothing twice.

        >>> with bitshelf.open("office.db") as office:
        ...     office.merge([shop.path], segment="till")["new_ids"]
        4
        """
        paths = [sources] if isinstance(sources, str | os.PathLike) else list(sources)
        keywords = {"segment": segment, "raw_keys": raw_keys, "copies": copies, "memory": memory}
        return dict(self._handle.merge(paths, encode(keywords)))

    def backup(self, to: str | os.PathLike[str]) -> None:
        """Makes a directory a copy of the database, or brings an earlier copy up to date."""
        self._handle.backup(to)

    def rollup(self, *events: str) -> None:
        """Refreshes the roll-ups of events or key patterns, by default of every event."""
        self._handle.rollup(events)

    def compact(self) -> None:
        """Makes the files as small as they can be, now."""
        self._handle.compact()

    def verify(self) -> None:
        """Checks every stored byte, and raises `DamagedError` with all that is wrong."""
        self._handle.verify()

    def stats(self) -> dict[str, int]:
        """The number of ids, the sizes on disk, and the figures of the cache."""
        return dict(self._handle.stats())

    def flush(self) -> None:
        """Makes every write so far survive power loss, under a weaker `durability`."""
        self._handle.flush()

    def release_memory(self) -> None:
        """Gives back as much memory as it can. Later reads fill the cache again."""
        self._handle.release_memory()

    def close(self) -> None:
        """Closes the database. Closing it again does nothing."""
        self._handle.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[object, ...]:
        if str(self.path) == ":memory:":
            raise MisuseError("a database in memory belongs to the process that opened it")
        return _reopen, (self.path, self._keywords)

    def __repr__(self) -> str:
        return f"bitshelf.open({str(self.path)!r})"


def open(
    path: str | os.PathLike[str],
    *,
    read_only: bool = False,
    create: bool = True,
    cache: int | str | None = None,
    durability: Literal["power_loss", "process_crash", "close"] | None = None,
    threads: int | None = None,
    timeout: float | None = None,
    exclusive: bool = False,
    tz: str | None = None,
    ids: Literal["mapped", "direct"] | None = None,
) -> Database:
    """Opens the database in the directory `path`, creating it if there is none.

    The path `":memory:"` gives a new database that has no files; `backup` can save it.
    `cache` is the memory budget, such as `"64MiB"`. `timeout` is how many seconds a write waits for
    another process. `tz` and `ids` are fixed in a new database, and checked in an old one.
    """
    access = {"read_only": read_only, "create": create, "exclusive": exclusive, "timeout": timeout}
    tuning = {"cache": cache, "durability": durability, "threads": threads}
    return _reopen(os.path.expanduser(path), {**access, **tuning, "tz": tz, "ids": ids})


def _reopen(path: str | Path, keywords: dict[str, object]) -> Database:
    db = Database(_native.Handle(path, encode(keywords)))
    db._keywords = keywords
    if keywords["durability"] not in (None, "power_loss"):
        _unsynced.add(db)
    return db


@atexit.register
def _flush_all() -> None:
    for db in list(_unsynced):
        with contextlib.suppress(MisuseError):
            db.flush()
