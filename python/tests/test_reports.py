"""Reports, against the command line and as other libraries see them."""

from collections.abc import Iterator
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import KEEP, QUESTIONS, Question, ask, ask_command, command, log

import bitshelf
from bitshelf import Database, InvalidError, NotFoundError


@pytest.fixture(scope="module")
def shop(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Database]:
    with bitshelf.open(tmp_path_factory.mktemp("shop")) as db:
        db.import_events(log(1), **KEEP)
        yield db


def as_in_csv(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:.6f}"
    return "" if cell is None else str(cell).lower() if isinstance(cell, bool) else str(cell)


@pytest.mark.parametrize("question", QUESTIONS, ids=str)
def test_a_table_is_the_commands_csv(shop: Database, question: Question) -> None:
    rows = [[(name, as_in_csv(cell)) for name, cell in row.items()] for row in ask(shop, question)]
    assert rows
    assert rows == [list(row.items()) for row in ask_command(shop.path, question)]


def test_totals_agree_with_sql(shop: Database) -> None:
    rows, ours = log(1), shop.total("buy", sum="amount", from_=pd.Timestamp("2025-01-03"))
    sql = "select time::date, count(distinct user), sum(amount) from rows where event = 'buy'"
    expected = duckdb.execute(sql + " group by 1 order by 1").fetchall()
    assert (
        duckdb.execute("select period, users, total from ours where users > 0").fetchall()
        == expected
    )
    assert len(rows) > len(ours) > 30


def test_libraries_accept_a_table(shop: Database) -> None:
    table = shop.total("buy", sum="amount", by="month")
    assert pa.table(table).schema.types == [
        pa.date32(),
        pa.int64(),
        pa.decimal128(38, 3),
        pa.bool_(),
    ]
    assert pl.DataFrame(table).to_dicts() == table.to_polars().to_dicts() == table.to_dicts()
    assert pd.DataFrame(table).to_dict("records") == table.to_dicts()
    assert table.to_pandas()["period"].dt.month.tolist() == [1, 2]
    nothing = shop.retention("login", where="arm:a & arm:b")
    assert pa.table(nothing).column_names == nothing.columns and len(nothing) == 0


def test_users_are_listed_and_stored(db: Database) -> None:
    db.import_events(log(2))
    pick: dict[str, Any] = {"by": "week", "period": date(2025, 1, 6), "offset": 1}
    words = ["--by", "week", "--period", "2025-01-06", "--offset", "1", "--list"]
    listed = db.retention("buy", list=True, **pick)["user"].to_list()
    assert listed == command(db.path, "retention", "buy", *words).split() != []
    assert db.retention("buy", store="back", **pick).to_dicts() == [{"users": len(listed)}]
    assert db.ids("back").to_list() == listed
    with db.snapshot() as snapshot, pytest.raises(bitshelf.MisuseError):
        snapshot.streaks("buy", store="k")


@pytest.mark.parametrize(
    ("question", "error", "message"),
    [
        (("active", ["logn"], {}), NotFoundError, 'did you mean "login"'),
        (("active", ["login"], {"by": "year"}), InvalidError, "one of day, week"),
        (("active", ["login"], {"form": "2025-01-01"}), InvalidError, '"form" is not an option'),
        (
            ("active", ["login"], {"period": "2025-01-06"}),
            InvalidError,
            "period needs list or store",
        ),
        (("active", ["login"], {"window": 3, "by": "week"}), InvalidError, "takes no other by"),
        (("active", ["login"], {"to": datetime(2025, 1, 5, 9)}), InvalidError, "without a time"),
        (("active", ["login"], {"from_": "2025-01-01", "last": "1d"}), InvalidError, "both"),
        (("streaks", ["login"], {"last": "1h"}), InvalidError, "days, weeks or months"),
        (("lifecycle", ["login"], {"list": True}), InvalidError, "list needs period"),
        (("total", ["buy"], {"sum": "tax"}), InvalidError, 'import with sum="tax"'),
    ],
)
def test_a_refusal_names_its_cause(
    shop: Database, question: Question, error: type[Exception], message: str
) -> None:
    with pytest.raises(error, match=message):
        ask(shop, question)


def test_tracking_keeps_details_and_policies(db: Database) -> None:
    assert db.keep("buy", buckets="hour")["buckets"][0] == "hour"
    for amount in (Decimal("0.10"), 0.2, "1"):
        db.track("buy", 7, datetime(2025, 1, 1, 9), sum={"price": amount}, property={"to": "DE"})
    assert db.total("buy[to=DE]", sum="price")["total"][0] == Decimal("1.3")
    assert db.active("buy", by="hour")["period"][0] == "2025-01-01T09:00+00:00"
    with pytest.raises(InvalidError):
        db.track_many([("view", "ada"), ("view", "")])
    assert db.events()["event"].to_list() == ["buy"]


def test_a_refused_event_leaves_nothing_in_its_transaction(db: Database) -> None:
    ada, bo = (("buy", user, "2025-01-01") for user in ("ada", "bo"))
    db.track_many([ada] * 102, sum={"price": 9 * 10**16})
    with db.transaction() as tx, pytest.raises(InvalidError):
        tx.track_many([bo, ada], sum={"price": 9 * 10**16})
    assert db.ids("buy:2025-01-01").to_list() == ["ada"]


def test_users_text_stays_text(db: Database, tmp_path: Path) -> None:
    hostile = "<script>\x1b[2J"
    db.track_many([("e", 1, "2025-01-01"), ("e", 1, "2025-01-02")], property={"p": hostile})
    table = db.retention("e", split="p")
    assert 'class="heat' in table._repr_html_() and "<script>" not in table._repr_html_()
    assert "\x1b" not in repr(table)
    db.report(title=hostile, output=tmp_path / "page.html")
    assert "&lt;script&gt;" in (tmp_path / "page.html").read_text()
