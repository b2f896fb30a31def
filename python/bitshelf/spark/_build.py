"""Builds shards from a DataFrame: one shuffle by user, and one import on an executor for each."""

from __future__ import annotations

import os
import pickle
import re
import tempfile
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Unpack

import pyarrow as pa
from pyarrow import fs
from pyspark import TaskContext
from pyspark.sql import Column, DataFrame, types
from pyspark.sql import functions as F

from .. import _native, database
from ..errors import InputError, InvalidError, NothingReadError
from ..importing import ImportSummary
from ..keywords import ImportKeywords
from ._store import Manifest, Store, executor_disk

_MOST_SHARDS = 100_000
# Every build of one path must agree on these. A shard that had no rows in one build would otherwise
# lack what the others keep.
_KEPT = ("property", "count", "sum", "days_only", "event_id", "guests", "tz", "ids")
# A database recalls how it read such rows before. The manifest does that for all shards alike.
_RECALLED = ("user", "event", "time", "source_tz", "time_format", "date_order")
# An import trims an id, and takes 7.0 and sometimes 007 for 7. Trimming more only puts a few
# different users into one shard.
_PADDING = "0." + "".join(c for c in map(chr, range(0x3001)) if c.isspace())


def build(
    frame: DataFrame,
    path: str | os.PathLike[str],
    shards: int | None = None,
    *,
    filesystem: fs.FileSystem | None = None,
    **keywords: Unpack[ImportKeywords],
) -> ImportSummary:
    """Adds the events of `frame` to the shards at `path`, all or nothing.

    The keywords are those of `import_events`. The first build fixes the number of shards, 8 by
    default, the zone, the id mode and what rows keep. Later ones may leave those keywords out.
    `path` is a folder that all machines share, a URL such as `s3://bucket/folder`, or a path in
    `filesystem`.
    """
    if keywords.get("replace"):
        raise InvalidError("shards cannot replace days; build the corrected log at a new path")
    store = Store(path, filesystem)
    before = store.latest()
    if before is None:
        store.check_is_ours()
    folders = _folders(before, shards)
    kept = _kept(before, dict(keywords))
    recalled = _recalled(before.keywords if before else {}, dict(keywords))
    frame, chosen = _choose_columns(frame, {**recalled, **kept})

    task = _Task(store, before.version + 1 if before else 1, folders, chosen)
    shard = F.pmod(F.xxhash64(_user_key(frame, chosen["user"])), F.lit(len(folders))).cast("int")
    rows = frame.repartitionById(len(folders), shard).mapInArrow(task, "built binary").collect()
    built: list[_Built] = [pickle.loads(row.built) for row in rows]

    summary = _add_up(built)
    load, loads = _describe(summary), before.loads if before else []
    is_repeat = summary.repeat and load in loads
    is_in_doubt = any(part.repeats_bare_dates for part in built) and not kept.get("event_id")
    if is_in_doubt and not is_repeat and kept.keys() & {"count", "sum", "property"}:
        # Those shards have left their rows out, where one database would have seen that only some
        # of the day's rows match, and asked.
        raise InputError(
            "some users have exactly the rows that an earlier build gave them, but the build as a"
            " whole is no repeat, so counts could double or be lost; nothing was added"
        )
    if any(part.folder for part in built):
        new = {part.shard: part.folder for part in built if part.folder}
        outlines = [part.outline for part in built if part.outline]
        outline = _native.Outline(outlines + ([before.outline] if before else []))
        folders = [new.get(shard, old) for shard, old in enumerate(folders)]
        lasting = {name: chosen[name] for name in _KEPT + _RECALLED if chosen.get(name)}
        manifest = Manifest(task.version, folders, lasting, outline.json(), sorted({*loads, load}))
        store.publish(manifest)
        try:
            store.tidy(manifest, before)
        except OSError as error:
            warnings.warn(f"the build is done, but old shards remain: {error}", stacklevel=2)
    return replace(summary, repeat=is_repeat)


def _describe(summary: ImportSummary) -> str:
    return f"{summary.first_day} to {summary.last_day}: {summary.rows} rows, {summary.users} users"


def _folders(before: Manifest | None, shards: int | None) -> list[str | None]:
    if before and shards not in (None, len(before.shards)):
        raise InvalidError(f"the first build made {len(before.shards)} shards, not {shards}")
    if shards is not None and not 1 <= shards <= _MOST_SHARDS:
        raise InvalidError(f"there may be 1 to {_MOST_SHARDS:,} shards")
    return before.shards if before else [None] * (shards or 8)


def _kept(before: Manifest | None, keywords: dict[str, Any]) -> dict[str, Any]:
    given = {name: keywords[name] for name in _KEPT if keywords.get(name)}
    for name in given.keys() & {"property", "sum"}:
        given[name] = sorted(_names(given[name]))
    if before is None:
        return {"tz": "UTC", "ids": "mapped", **given}
    first = {name: before.keywords[name] for name in _KEPT if name in before.keywords}
    for name, value in given.items():
        if value != first.get(name):
            raise InvalidError(f"the first build had {name}={first.get(name)!r}, not {value!r}")
    return first


def _recalled(earlier: dict[str, Any], keywords: dict[str, Any]) -> dict[str, Any]:
    given = {name: value for name, value in keywords.items() if value is not None}
    names = list(_RECALLED)
    if given.get("time") not in (None, earlier.get("time")):
        names = ["user", "event"]
    if "event_name" in given:
        names.remove("event")
    return {name: earlier[name] for name in names if name in earlier} | given


def _names(names: str | Iterable[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or [])


def _choose_columns(frame: DataFrame, keywords: dict[str, Any]) -> tuple[DataFrame, Any]:
    """Has an import of no rows choose the columns, so that only those are shuffled."""
    no_rows = frame.limit(0).toArrow()
    with (
        tempfile.TemporaryDirectory() as scratch,
        database.open(scratch) as db,
        warnings.catch_warnings(action="ignore"),
    ):
        try:
            chosen = db.import_events(no_rows, **keywords).files[0]
        except InputError as error:
            if "no row has a field" not in str(error):
                raise
            raise InvalidError(
                "shards cannot keep a field of a map or of JSON text, since one shard may lack it;"
                " select it into a column of its own"
            ) from error
    if chosen["anonymous"] or chosen["preset"]:
        raise InvalidError(
            "shards cannot join anonymous ids to their users, since the two may land in different"
            " shards; give each row its user in one column, and drop the others"
        )
    roles = {role: chosen[role] for role in ("user", "time", "event") if chosen[role]}
    naming = ("segment", "property", "sum", "filter", "event_id")
    others = (_names(keywords.get(name)) for name in naming)

    def simplified(name: str) -> str:
        return "".join(filter(str.isalnum, name.lower()))

    # A column is kept if its name is part of any that was given, which errs towards keeping it.
    wanted = [simplified(name) for names in (roles.values(), *others) for name in names]
    columns = [
        column
        for column in frame.columns
        # An import also keeps the currency of an amount, unasked.
        if any(simplified(column) in name for name in wanted)
        or re.search("currency|ccy", column, re.IGNORECASE)
    ]
    keeps_all = "*" in _names(keywords.get("property"))
    narrow = frame if keeps_all else frame.select(*map(_quoted, columns))
    keywords = {"source_tz": keywords["tz"], **keywords, **roles, "preset": "none"}
    _check_zone(narrow, keywords["time"], keywords["source_tz"])
    return narrow, keywords


def _check_zone(frame: DataFrame, time: str, zone: str) -> None:
    """Refuses times that Spark read from text in its session's zone, if that is not the log's."""
    session = frame.sparkSession.conf.get("spark.sql.session.timeZone") or "UTC"
    is_same = len({re.sub(r"^(Etc/)?(UTC|GMT|Z)$", "UTC", name) for name in (session, zone)}) == 1
    if is_same or dict(frame.dtypes).get(time) != "timestamp":
        return
    if any(re.search(r"\.(csv|tsv|txt|log|\w*json\w*)\b[^/]*$", it) for it in frame.inputFiles()):
        raise InvalidError(
            f"Spark has read the times of {time!r} in its session's zone, {session}, where an import"
            f" takes those without an offset to be in {zone}; read the column as a string, or, if"
            f" Spark is right, pass source_tz={session!r}"
        )


def _quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def _user_key(frame: DataFrame, user: str) -> Column:
    """A text that is the same for all ids that an import takes for one user, such as 7 and 7.0."""
    path, kind = [user] if user in frame.columns else user.split("."), frame.schema
    for name in path:
        if not isinstance(kind, types.StructType) or name not in kind.names:
            raise InvalidError(f"the user {user!r} must be a column, or a field of a struct")
        kind = kind[name].dataType  # type: ignore[assignment]
    column = F.col(".".join(map(_quoted, path)))
    if isinstance(kind, types.FractionalType):
        column = column.try_cast("decimal(38, 0)")
    return F.btrim(column.cast("string"), F.lit(_PADDING))


@dataclass
class _Built:
    """What became of one shard."""

    shard: int
    rows_given: int = 0
    summary: ImportSummary | None = None
    refusal: InvalidError | None = None
    warnings: list[str] = field(default_factory=list)
    folder: str | None = None
    outline: str | None = None
    repeats_bare_dates: bool = False


@dataclass(frozen=True)
class _Task:
    """Imports one partition into a private copy of its shard, and uploads that."""

    store: Store
    version: int
    folders: list[str | None]
    keywords: ImportKeywords

    def __call__(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        context, batches = TaskContext.get(), iter(batches)
        first = next(batches, None)
        if context is None or first is None:
            return
        built = _Built(context.partitionId())
        with tempfile.TemporaryDirectory(dir=executor_disk()) as scratch:
            path, old = Path(scratch, "shard"), self.folders[built.shard]
            if old:
                self.store.download(old, path)
            with database.open(path) as db:
                self._import(db, first, batches, built)
                summary = built.summary
                if summary and summary.repeat:
                    built.repeats_bare_dates = not _has_times(db, summary)
                if summary and summary.rows and not self.keywords.get("dry_run"):
                    built.outline = _native.Outline.of(db._handle).json()
            if built.outline:
                built.folder = self.store.upload(path, self.version, built.shard)
        yield pa.record_batch({"built": [pickle.dumps(built)]})

    def _import(
        self,
        db: database.Database,
        first: pa.RecordBatch,
        rest: Iterator[pa.RecordBatch],
        built: _Built,
    ) -> None:
        broken: list[BaseException] = []

        def batches() -> Iterator[pa.RecordBatch]:
            batch: pa.RecordBatch | None = first
            while batch is not None:
                built.rows_given += batch.num_rows
                yield batch
                try:
                    batch = next(rest, None)
                except BaseException as error:
                    broken.append(error)
                    raise

        with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
            try:
                rows = pa.RecordBatchReader.from_batches(first.schema, batches())
                built.summary = db.import_events(rows, progress=False, **self.keywords)
            except InvalidError as refusal:
                # Spark tries a task again after an exception, which helps unless the rows are bad.
                if broken:
                    raise broken[0] from None
                built.refusal = refusal
        built.warnings = [str(it.message) for it in caught if it.category is UserWarning]
        for _ in rest:
            pass


def _has_times(db: database.Database, summary: ImportSummary) -> bool:
    """Whether the imported days have times, which a funnel with a window in seconds needs."""
    try:
        for event in summary.events:
            db.funnel(event, window="1s", from_=summary.first_day, to=summary.last_day)
    except InvalidError:
        return False
    return True


def _add_up(built: list[_Built]) -> ImportSummary:
    parts = [part.summary for part in built if part.summary]
    refused = [(part.refusal, part.rows_given) for part in built if part.refusal]
    for refusal, _ in refused:
        # With `skip_bad_rows`, one shard may have been given only bad rows.
        if not isinstance(refusal, NothingReadError) or not any(part.rows for part in parts):
            raise refusal
    forms = {form for part in parts for form in part.date_forms}
    if {"day/month/year", "month/day/year"} <= forms:
        raise InputError("some dates have the day first, and others the month")
    messages = [message for part in built for message in part.warnings]
    messages += [f"skipped in one shard: {refusal}" for refusal, _ in refused]
    for message in dict.fromkeys(messages):
        warnings.warn(message, stacklevel=3)
    return ImportSummary(
        rows=sum(part.rows for part in parts),
        users=sum(part.users for part in parts),
        events=sorted({event for part in parts for event in part.events}),
        first_day=min((part.first_day for part in parts if part.first_day), default=None),
        last_day=max((part.last_day for part in parts if part.last_day), default=None),
        skipped=sum(part.skipped for part in parts) + sum(rows for _, rows in refused),
        filtered=sum(part.filtered for part in parts),
        joined=0,
        repeat=bool(parts) and all(part.repeat for part in parts),
        repeated=sum(part.repeated for part in parts),
        guests=sum(part.guests for part in parts),
        forgotten=sum(part.forgotten for part in parts),
        removed_rows=sum(part.removed_rows for part in parts),
        removed_users=sum(part.removed_users for part in parts),
        date_forms=sorted(forms),
        files=parts[0].files if parts else [],
        samples=parts[0].samples if parts else [],
    )
