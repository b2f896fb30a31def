"""Reports, against the command line and as other libraries see them."""

from collections.abc import Iterator
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import stats
from support import GROUPS, KEEP, QUESTIONS, Question, ask, ask_command, command, log

import bitshelf
from bitshelf import Database, InvalidError, NotFoundError


@pytest.fixture(scope="module")
def shop(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Database]:
    with bitshelf.open(tmp_path_factory.mktemp("shop")) as db:
        db.import_events(log(1), **KEEP)
        yield db


def as_in_csv(name: str, cell: object) -> str:
    if isinstance(cell, float):
        return str(cell).removesuffix(".0") if name == "median_seconds" else f"{cell:.6f}"
    return "" if cell is None else str(cell).lower() if isinstance(cell, bool) else str(cell)


@pytest.mark.parametrize("question", QUESTIONS, ids=str)
def test_a_table_is_the_commands_csv(shop: Database, question: Question) -> None:
    rows = [
        [(name, as_in_csv(name, cell)) for name, cell in row.items()] for row in ask(shop, question)
    ]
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


def test_pandas_gets_columns_that_plot_and_join(shop: Database, db: Database) -> None:
    rows, best = log(1).to_pandas(), shop.top("buy", sum="amount", limit=None).to_pandas()
    assert best["total"].dtype == float
    assert best["total"].sum() == pytest.approx(float(rows["amount"].sum()))
    assert len(best) == rows[rows["event"] == "buy"]["user"].nunique() > 10
    assert best["user"].isin(rows["user"]).all()
    assert shop.top("buy").to_pandas(ids=str)["user"].str.isdigit().all()
    db.track_many([("e", "007"), ("e", "8")])
    assert db.active("e", list=True).to_pandas()["user"].tolist() == ["007", "8"]


@pytest.mark.parametrize("confidence", [90, 95, 99])
@pytest.mark.parametrize(("users", "rows"), [(4, 12), (9, 25), (60, 100), (400, 900)])
def test_welchs_interval_is_scipys(db: Database, users: int, rows: int, confidence: Any) -> None:
    events = log(users, users, rows)
    db.import_events(events, **KEEP)
    frame = events.to_pandas()
    buys = frame[frame["event"] == "buy"].groupby("user")["amount"]
    measures: list[tuple[dict[str, Any], Any]] = [
        ({"sum": "amount"}, buys.sum().astype(float)),
        ({"count": True}, buys.size()),
    ]
    for measure, totals in measures:
        totals = totals.reindex(frame["user"].unique(), fill_value=0)
        a, b = (totals[totals.index % 2 == arm] for arm in (0, 1))
        expected = stats.ttest_ind(b, a, equal_var=False).confidence_interval(confidence / 100)
        (found,) = db.compare("buy", confidence=confidence, **GROUPS, **measure)
        assert (found.low, found.high) == pytest.approx(tuple(expected), rel=1e-8)
        assert (found.control_mean, found.variant_users) == pytest.approx((a.mean(), len(b)))


def test_running_totals_and_chosen_offsets_are_those_of_the_whole_table(shop: Database) -> None:
    whole = shop.retention("buy", sum="amount").to_pandas()
    whole["total"] = whole.groupby("cohort")["total"].cumsum()
    whole["per_user"] = whole["total"] / whole["size"]
    some = shop.retention("buy", sum="amount", cumulative=True, offsets=[1, 7, 30]).to_pandas()
    pd.testing.assert_frame_equal(
        some, whole[whole["offset"].isin([1, 7, 30])].reset_index(drop=True)
    )


def test_a_window_may_be_a_timedelta(shop: Database) -> None:
    hours = [shop.funnel("login", "buy", window=it) for it in ("30h", timedelta(hours=30), "9h")]
    assert hours[0].to_dicts() == hours[1].to_dicts() != hours[2].to_dicts()


def test_a_funnel_without_times_says_so(db: Database) -> None:
    db.import_events(log(1), days_only=True)
    with pytest.warns(UserWarning, match="counted by days.*count=True"):
        table = db.funnel("login", "buy")
    assert table["users"].to_list() == [None, None] and "two readings" in table._repr_html_()
    with pytest.warns(UserWarning, match="counted by days"):
        assert (
            db.compare(
                "login",
                "buy",
                control="buy:2025-01-05",
                variant="login:2025-01-06 - buy:2025-01-05",
            )["exact"][0]
            is False
        )
    with pytest.raises(InvalidError, match="count=True"):
        db.funnel("login", "buy", window="1h")


@pytest.mark.parametrize(
    ("question", "shown", "left_out"),
    [
        (("retention", ["login"], {"periods": 20}), "Day 20<", "Day 21<"),
        (("retention", ["login"], {"offsets": [1, 30]}), "Day 30<", "Day 7<"),
        (("retention", ["login"], {"unbounded": True}), "or later", "Day 0<"),
        (("retention", ["buy"], {"sum": "amount"}), "Total amount", "Cumulative"),
        (("retention", ["buy"], {"sum": "amount", "cumulative": True}), "a cohort of", "Total"),
        (("active", ["login"], {"window": 7}), "the 7 days up to", "in each day"),
        (("active", ["login"], {"by": "week", "split": "plan"}), "plan: pro", "Daily"),
        (("funnel", ["login", "buy"], {"window": "30h"}), "within 1d 6h", "two readings"),
        (("funnel", ["login", "buy"], {"by": "week"}), "Week of 6 Jan", "Of previous"),
        (("paths", ["buy"], {"before": True, "gap": "1d"}), "paths before", "after buy"),
        (("compare", ["buy"], {**GROUPS, "count": True}), "95% interval", "points"),
        (("lifecycle", ["buy"], {"by": "month"}), "February 2025", "Week of"),
        (("top", ["buy"], {"sum": "amount"}), "Total amount of buy", "Events of"),
    ],
)
def test_a_chart_honours_its_arguments(
    shop: Database, question: Question, shown: str, left_out: str
) -> None:
    report, events, keywords = question
    chart = getattr(shop, report)(*events, **keywords)._repr_html_().split("</style>")[1]
    assert shown in chart and left_out not in chart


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
        (("funnel", ["buy"], {"window": "1 go"}), InvalidError, '^window cannot be "1 go"'),
        (("retention", ["buy"], {"cumulative": True}), InvalidError, "^cumulative needs sum$"),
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
    ada, bo, nobody = (("buy", user, "2025-01-01") for user in ("ada", "bo", ""))
    db.track_many([ada], sum={"price": 9})
    with db.transaction() as tx, pytest.raises(InvalidError):
        tx.track_many([bo, nobody], sum={"price": 9})
    assert db.ids("buy:2025-01-01").to_list() == ["ada"]


def test_users_text_stays_text(db: Database, tmp_path: Path) -> None:
    hostile = "<script>\x1b[2J"
    db.track_many([("e", 1, "2025-01-01"), ("e", 1, "2025-01-02")], property={"p": hostile})
    table = db.retention("e", split="p")
    assert 'class="heat' in table._repr_html_() and "<script>" not in table._repr_html_()
    assert "\x1b" not in repr(table)
    db.report(title=hostile, output=tmp_path / "page.html")
    assert "&lt;script&gt;" in (tmp_path / "page.html").read_text()
