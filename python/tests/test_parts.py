"""The sum over shards, which needs no Spark: it must be the report of one database."""

import json
import time
from pathlib import Path

import pyarrow as pa
import pytest
from support import KEEP, QUESTIONS, ask, log

import bitshelf
from bitshelf import _native
from bitshelf.reports import Reports


class Parts(Reports):
    def __init__(self, folder: Path, rows: pa.Table, shards: int) -> None:
        self.parts = [bitshelf.open(folder / str(shard)) for shard in range(shards)]
        for shard, db in enumerate(self.parts):
            db.import_events(
                rows.filter([u % shards == shard for u in rows["user"].to_pylist()]), **KEEP
            )
        self.whole = _native.Outline([_native.Outline.of(db._handle).json() for db in self.parts])

    def _run(self, keywords: str) -> bitshelf.Table:
        now = int(time.time())
        shares = [self.whole.partial(db._handle, keywords, now) for db in self.parts]
        assert all(json.loads(share) for share in shares)
        return _native.add_up(keywords, shares)


@pytest.mark.parametrize(("seed", "users", "rows", "shards"), [(1, 60, 900, 3), (2, 24, 90, 12)])
def test_parts_add_up(
    db: bitshelf.Database, tmp_path: Path, seed: int, users: int, rows: int, shards: int
) -> None:
    whole = log(seed, users, rows)
    db.import_events(whole, **KEEP)
    parts = Parts(tmp_path, whole, shards)
    for question in QUESTIONS:
        assert ask(parts, question) == ask(db, question), question
    for event, where in [("logn", None), ("buy[country=XX]", None), ("login", "plan:none")]:
        with pytest.raises(bitshelf.NotFoundError):
            parts.active(event, where=where)
    with pytest.raises(bitshelf.InvalidError, match="name the keys"):
        parts.active("login", where="ALL (login:*)")
