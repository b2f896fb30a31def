"""Reports on shards: each runs on an executor, and the driver adds up their small tables."""

from __future__ import annotations

import json
import os
import tempfile
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
from pyarrow import fs
from pyspark.sql import DataFrame, SparkSession

from .. import _native
from .._keywords import encode
from ..database import Database
from ..errors import InvalidError, NotFoundError
from ..reports import Reports
from ..table import Table
from ._store import Manifest, Store, executor_disk


class Shards(Reports):
    """Every report, with the result that one database of all users would give; see `open`."""

    def __init__(self, spark: SparkSession, store: Store) -> None:
        self._spark, self._store = spark, store
        self._manifest()

    def _manifest(self) -> Manifest:
        manifest = self._store.latest()
        if manifest is None:
            raise NotFoundError(f"there are no shards at {self._store.root}")
        return manifest

    def _question(self, keywords: str) -> _Question:
        # This refuses bad keywords before any task starts.
        _native.add_up(keywords, [])
        manifest = self._manifest()
        folders = [folder for folder in manifest.shards if folder]
        return _Question(self._store, folders, manifest.outline, keywords, int(time.time()))

    def _run(self, keywords: str) -> Table:
        if json.loads(keywords).get("list"):
            raise InvalidError("the users of shards may be too many for a table; call `users`")
        question = self._question(keywords)
        # A task costs more than a small shard's report, so each core gets just one.
        context = self._spark.sparkContext
        tasks = min(len(question.folders), context.defaultParallelism)
        shares = context.parallelize(question.folders, tasks).map(question.share).collect()
        for share in shares:
            if isinstance(share, Exception):
                raise share
        return _native.add_up(keywords, [str(share) for share in shares])

    def users(self, report: str, **keywords: object) -> DataFrame:
        """The ids that a report gives with `list=True`, as a DataFrame with the column `user`.

        For example, `users("streaks", event="login", min=7)`. A funnel's events are its `steps`.
        """
        question = self._question(encode({**keywords, "report": report, "list": True}))
        numbers = self._spark.range(len(question.folders), numPartitions=len(question.folders))
        return numbers.mapInArrow(question.users, "user string")

    def merge_into(self, db: Database) -> None:
        """Folds all shards into one database. Repeating it counts nothing twice."""
        with tempfile.TemporaryDirectory() as cache:
            folders = filter(None, self._manifest().shards)
            paths = [self._store.readable(folder, Path(cache)) for folder in folders]
            # Only two versions of one shard have a past in common.
            db.merge(paths, copies="same")


def open(
    spark: SparkSession, path: str | os.PathLike[str], *, filesystem: fs.FileSystem | None = None
) -> Shards:
    """The shards that `build` made at `path`. Each report reads the latest build."""
    return Shards(spark, Store(path, filesystem))


@dataclass(frozen=True)
class _Question:
    """One report on one build, as the executors get it."""

    store: Store
    folders: list[str]
    outline: str
    keywords: str
    now: int

    def _open(self, folder: str) -> _native.Handle:
        path = self.store.readable(folder, executor_disk())
        return _native.Handle(path, encode({"read_only": True}))

    def share(self, folder: str) -> str | Exception:
        """A refusal is returned and not raised, since Spark would only try the task again."""
        shard = self._open(folder)
        try:
            return _native.Outline([self.outline]).partial(shard, self.keywords, self.now)
        except (InvalidError, NotFoundError) as refusal:
            return refusal

    def users(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            for number in batch["id"].to_pylist():
                shard = self._open(self.folders[number])
                ids = _native.Outline([self.outline]).users(shard, self.keywords, self.now)
                for some in ids.to_arrow().to_batches(max_chunksize=1 << 16):
                    yield some.cast(pa.schema({"user": pa.string()}))
