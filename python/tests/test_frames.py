"""DataFrames must import as the same rows in a CSV file do."""

import io
import sys
import uuid
from collections.abc import Callable, Iterator
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any
from unittest.mock import Mock

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pytest
from support import KEEP, QUESTIONS, ask, log

import bitshelf
from bitshelf import Database, InputError, _progress

DAY = date(2025, 1, 1)
FORMS: list[Callable[[pa.Table], Any]] = [
    lambda rows: rows.to_reader(max_chunksize=100),
    lambda rows: rows.to_pandas(),
    lambda rows: rows.to_pandas().astype({"user": float, "amount": float, "plan": "category"}),
    lambda rows: pl.DataFrame(rows).with_columns(pl.col("event", "country").cast(pl.Categorical)),
    lambda rows: duckdb.from_arrow(rows).select("* replace (user::varchar as user)"),
    lambda rows: [rows[:500], rows[500:]],
]


@pytest.mark.parametrize("form", FORMS)
def test_a_frame_imports_as_its_csv(
    db: Database, tmp_path: Path, form: Callable[[pa.Table], Any]
) -> None:
    rows, file = log(3), io.BytesIO()
    pyarrow.csv.write_csv(rows, file)
    file.seek(0)
    with bitshelf.open(tmp_path / "csv") as expected:
        assert (
            db.import_events(form(rows), **KEEP).rows == expected.import_events(file, **KEEP).rows
        )
        for question in QUESTIONS:
            assert ask(db, question) == ask(expected, question), question


@pytest.mark.parametrize(
    ("users", "id"),
    [
        (pa.array([2**64 - 1], pa.uint64()), str(2**64 - 1)),
        (pa.array([-7], pa.int8()), "-7"),
        (pa.array([Decimal("70.00")], pa.decimal128(9, 2)), "70"),
        (pa.array([Decimal("70.00")], pa.decimal256(50, 20)), "70"),
        (pa.array([uuid.UUID(int=7).bytes], pa.uuid()), str(uuid.UUID(int=7))),
        (pa.array([b" x "]), " x "),
        (pa.array([" x "], pa.string_view()), "x"),
        (pa.array([7]).dictionary_encode(), "7"),
    ],
)
def test_ids_of_each_type(db: Database, users: pa.Array, id: str) -> None:
    db.import_events(pa.table({"user": users, "day": [DAY]}), event_name="e")
    assert db.ids("e:2025-01-01").to_list() == [id]


def test_a_long_frame_with_many_categories(db: Database) -> None:
    users = pd.Series(np.arange(300_000) % 20_000).astype(str).astype("category")
    summary = db.import_events(pd.DataFrame({"user": users, "day": DAY, "event": "e"}))
    assert (summary.rows, summary.users, summary.first_day) == (300_000, 20_000, DAY)


def test_times_with_a_zone_are_converted(tmp_path: Path) -> None:
    late = datetime(2025, 1, 1, 23)
    with bitshelf.open(tmp_path, tz="Asia/Tokyo") as db:
        for event, time in [("local", late), ("instant", late.replace(tzinfo=UTC))]:
            db.import_events(pd.DataFrame({"user": [1], "time": [time]}), event_name=event)
        assert db.keys().to_list() == ["instant:2025-01-02", "local:2025-01-01"]
    bitshelf.open(tmp_path, read_only=True, tz="Asia/Tokyo").close()
    with pytest.raises(bitshelf.InvalidError, match="counts days in Asia/Tokyo"):
        bitshelf.open(tmp_path, read_only=True, tz="UTC")


def test_nested_columns(db: Database) -> None:
    rows = pa.table(
        {
            "who": [{"id": 0}, {"id": 1}, {"id": 2}, None],
            "day": [DAY] * 4,
            "tags": pa.array(
                [[("a", "no")], [("a", "x")], None, []], pa.map_(pa.utf8(), pa.utf8())
            ),
            "params": [[], [], [{"key": "b", "value": {"text": None, "number": 5}}], None],
        }
    )
    with pytest.warns(UserWarning, match="missing user id"):
        db.import_events(
            rows[1:],
            user="who.id",
            event_name="e",
            segment=["tags.a", "params.b"],
            skip_bad_rows=True,
        )
    found = {key: db.ids(bitshelf.key(key)).to_list() for key in db.keys("*")}
    assert found == {"e:2025-01-01": ["1", "2"], "params.b:5": ["2"], "tags.a:x": ["1"]}


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"user": [1, None], "day": [DAY] * 2}, "line 2.*missing user id.*skip_bad_rows=True"),
        ({"user": [1], "time": pd.Series([pd.NaT], dtype="datetime64[s]")}, 'column "time"'),
        ({"user": [2.0**60], "day": [DAY]}, "rounded"),
        ({"user": [[1]], "day": [DAY]}, "holds lists"),
        ({"user": [1], "time": [pd.Timedelta(1)]}, "Duration"),
        ({"name": ["ada"], "day": [DAY]}, "user=COL"),
    ],
)
def test_a_bad_frame_changes_nothing(db: Database, columns: dict[str, Any], message: str) -> None:
    with pytest.raises(InputError, match=message):
        db.import_events(pd.DataFrame(columns), event_name="e")
    assert len(db.keys()) == 0


def test_a_stream_that_fails_changes_nothing(db: Database) -> None:
    rows = log(4)

    def batches() -> Iterator[pa.RecordBatch]:
        yield from rows.to_batches()
        raise OSError("the connection broke")

    with pytest.raises(InputError, match="the connection broke"):
        db.import_events(pa.RecordBatchReader.from_batches(rows.schema, batches()))
    assert db.imports() == []


def test_users_and_anonymous_ids(db: Database) -> None:
    db.import_events(
        pl.DataFrame({"user": ["ada", None], "anonymous_id": [None, "d"], "day": DAY}),
        event_name="e",
    )
    assert db.alias(["d"], ["ada"]) == 1
    db.import_users(pl.DataFrame({"id": ["ada"], "plan": ["pro"]}))
    assert db.count("e:2025-01-01") == db.count("e:2025-01-01 & plan:pro") == 1


def test_a_notebook_gets_a_bar_that_goes_away(monkeypatch: pytest.MonkeyPatch) -> None:
    display = Mock()
    monkeypatch.setitem(sys.modules, "IPython", Mock())
    monkeypatch.setitem(sys.modules, "IPython.display", display)
    monkeypatch.setattr(_progress, "QUIET_SECONDS", 0)
    with _progress.Bar("Importing", is_wanted=True) as bar:
        bar.show(1_000_000, 4_000_000)
    assert display.display.call_args.args[0]["text/plain"] == "Importing 1 of 4 MB"
    assert display.display.return_value.update.call_args.args[0]["text/html"] == ""
