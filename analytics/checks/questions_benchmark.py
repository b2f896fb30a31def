"""Checks exact funnels and paths against ClickHouse and DuckDB on the click log, and times them.

bitshelf is timed as a whole process, DuckDB from opening its database file to closing it, and
ClickHouse (chdb) in a session that is already open, on tables sorted for each question.
`windowFunnel` lets every row of the first step start an attempt, as `--entry any` does.
"""

import argparse
import csv
import subprocess
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from benchmark import Rows, bitshelf, duck, timed
from rows_benchmark import EVERY_COLUMN, TYPES, make_clicks
from values_benchmark import agreeing, click, open_house, show

STEPS = ["search", "cart", "pay"]
IN_STEPS = f"event IN {tuple(STEPS)}"
# ClickHouse's tables, by the order of their rows.
ORDERS = {
    "by_user": "id, time, event",
    "by_event": "event, id, time",
    "by_filter": "event, country, platform, toDate(time), id",
}
HOUR, WEEK = 3600, 7 * 86_400


@dataclass
class Question:
    words: list[str]
    # The columns of bitshelf's answer that the queries give.
    columns: list[str]
    # ClickHouse's time is the best of these.
    in_house: list[str]
    in_pond: str | None = None


def reached(levels: str) -> str:
    """A row for each step with its users, from a query that gives each user's `level`."""
    counts = ", ".join(f"countIf(level > {step})" for step in range(len(STEPS)))
    return f"SELECT arrayJoin([{counts}]) FROM ({levels})"


def any_entry(window: str, seconds: int) -> Question:
    conditions = ", ".join(f"event = '{step}'" for step in STEPS)
    queries = [
        reached(f"""SELECT windowFunnel({seconds})(time, {conditions}) AS level
            FROM {table} WHERE {IN_STEPS} GROUP BY id""")
        + f" SETTINGS optimize_aggregation_in_order = {in_order}"
        for table, in_order in (("by_user", 0), ("by_user", 1), ("by_event", 0))
    ]
    words = ["funnel", *STEPS, "--window", window, "--entry", "any"]
    return Question(words, ["users"], queries)


def first_entry(window: str, seconds: int) -> Question:
    first, second, third = STEPS
    queries = [
        reached(f"""SELECT minIf(time, event = '{first}') AS a,
                arrayMin(arrayFilter(t -> t >= a AND t <= a + {seconds},
                    groupArrayIf(time, event = '{second}'))) AS b,
                arrayMin(arrayFilter(t -> t >= b AND t <= a + {seconds},
                    groupArrayIf(time, event = '{third}'))) AS c,
                multiIf(a = 0, 0, b = 0, 1, c = 0, 2, 3) AS level
            FROM {table} WHERE {IN_STEPS} GROUP BY id""")
        for table in ("by_user", "by_event")
    ]
    fits = f"time BETWEEN last AND entry + INTERVAL {seconds} SECOND GROUP BY id, entry"
    later = "SELECT id, entry, min(time) AS last FROM {} JOIN log USING (id) WHERE event = '{}' AND "
    in_pond = f"""WITH a AS MATERIALIZED (SELECT id, min(time) AS entry, entry AS last FROM log
            WHERE event = '{first}' GROUP BY id),
        b AS MATERIALIZED ({later.format("a", second)} {fits}),
        c AS ({later.format("b", third)} {fits})
        SELECT unnest([(SELECT count(*) FROM a), (SELECT count(*) FROM b), (SELECT count(*) FROM c)])"""
    return Question(["funnel", *STEPS, "--window", window], ["users"], queries, in_pond)


def next_event(event: str) -> Question:
    counted = "GROUP BY 1 ORDER BY 3 DESC, 1"
    in_house = [
        f"""SELECT path, uniqExact(id), count() FROM (
            SELECT id, arraySort(groupArray((time, event))) AS rows FROM by_user GROUP BY id)
            ARRAY JOIN arrayMap(i -> if(i < length(rows) AND rows[i + 1].1 - rows[i].1 <= 1800,
                    toString(rows[i + 1].2), '(end)'),
                arrayFilter(i -> rows[i].2 = '{event}', arrayEnumerate(rows))) AS path
            {counted} SETTINGS optimize_aggregation_in_order = {in_order}"""
        for in_order in (0, 1)
    ]
    in_house.append(f"""SELECT if(later >= time AND later - time <= 1800, toString(following), '(end)'),
            uniqExact(id), count()
        FROM (SELECT id, time, event, leadInFrame(time) OVER ahead AS later,
                leadInFrame(event) OVER ahead AS following FROM by_user
            WINDOW ahead AS (PARTITION BY id ORDER BY time, event
                ROWS BETWEEN CURRENT ROW AND 1 FOLLOWING))
        WHERE event = '{event}' {counted}""")
    in_pond = f"""SELECT if(later - time <= INTERVAL 30 MINUTE, following, '(end)'),
            count(DISTINCT id), count(*)
        FROM (SELECT id, time, event, lead(time) OVER ahead AS later,
                lead(event) OVER ahead AS following FROM log
            WINDOW ahead AS (PARTITION BY id ORDER BY time, event))
        WHERE event = '{event}' {counted}"""
    return Question(["paths", event], ["path", "users", "times"], in_house, in_pond)


def filtered_users() -> Question:
    rest = "WHERE event = 'view' AND country = 'DE' AND platform = 'ios' GROUP BY 1 ORDER BY 1"
    in_house = [
        f"SELECT toDate(time), {count}(id) FROM by_filter {rest}"
        for count in ("uniqExact", "groupBitmap")
    ]
    in_pond = f"SELECT time::DATE, count(DISTINCT id) FROM log {rest}"
    words = ["active", "view[country=DE][platform=ios]"]
    return Question(words, ["period", "users"], in_house, in_pond)


def users_by_page() -> Question:
    rest = "WHERE event = 'view' GROUP BY 1, 2 ORDER BY 1, 2"
    in_house = [
        f"SELECT page, toDate(time), {count}(id) FROM by_filter {rest}"
        for count in ("uniqExact", "groupBitmap")
    ]
    in_pond = f"SELECT page, time::DATE, count(DISTINCT id) FROM log {rest}"
    words = ["active", "view", "--split", "page"]
    return Question(words, ["segment", "period", "users"], in_house, in_pond)


def funnel_by_page() -> Question:
    """Two steps within an hour, by the page of each user's first search."""
    queries = [
        f"""SELECT entry.2, arrayJoin([count(), countIf(goes_on)]) FROM (
            SELECT minIf((time, toString(page)), event = 'search') AS entry,
                arrayExists(t -> t >= entry.1 AND t <= entry.1 + {HOUR},
                    groupArrayIf(time, event = 'cart')) AS goes_on
            FROM {table} WHERE event IN ('search', 'cart') GROUP BY id
            HAVING countIf(event = 'search') > 0) GROUP BY 1 ORDER BY 1, 2 DESC"""
        for table in ("by_user", "by_event")
    ]
    words = ["funnel", "search", "cart", "--window", "1h", "--split", "page"]
    return Question(words, ["segment", "users"], queries)


QUESTIONS = {
    "Three steps within an hour": first_entry("1h", HOUR),
    "Three steps within 7 days": first_entry("7d", WEEK),
    "Three steps within an hour, from any entry": any_entry("1h", HOUR),
    "Three steps within 7 days, from any entry": any_entry("7d", WEEK),
    "The next event after one event": next_event("cart"),
    "Daily users under a filter on two columns": filtered_users(),
    "Daily users of each of 300 pages": users_by_page(),
    "Two steps, by each of 300 pages of entry": funnel_by_page(),
}


def answer(program: str, shelf: Path, question: Question) -> Rows:
    command = [program, "--db", str(shelf), *question.words, "--format", "csv"]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True)
    rows = csv.DictReader(output.stdout.splitlines())
    return [[row[column] for column in question.columns] for row in rows]


def load_house(house: Any, log: Path) -> None:
    events = ["cart", "checkout", "open", "pay", "search", "view"]
    numbered = ", ".join(f"'{event}' = {number}" for number, event in enumerate(events))
    columns = f"""id UInt32, time DateTime('UTC'), event Enum8({numbered}),
        country LowCardinality(String), platform LowCardinality(String),
        page LowCardinality(String), amount Nullable(Decimal(9, 2))"""
    for table, order in ORDERS.items():
        house.query(f"""CREATE OR REPLACE TABLE {table} ENGINE MergeTree ORDER BY ({order}) AS
            SELECT * FROM file('{log}', CSV, $${columns}$$)
            SETTINGS input_format_csv_skip_first_lines = 1""")
        house.query(f"OPTIMIZE TABLE {table} FINAL")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bitshelf", help="a release build of the command")
    parser.add_argument("folder", type=Path, help="where to keep the data")
    parser.add_argument("--visits", type=int, default=4_000_000)
    parser.add_argument("--only", default="", help="part of a question's name")
    parser.add_argument("--runs", type=int, default=3, help="0 only loads the log")
    args = parser.parse_args()
    log, folder = (
        args.folder / f"clicks-{args.visits}.csv",
        args.folder / f"questions-{args.visits}",
    )
    shelf, pond, tables = (
        folder / "bitshelf.db",
        folder / "duckdb.db",
        folder / "clickhouse",
    )
    folder.mkdir(parents=True, exist_ok=True)
    if not log.exists():
        make_clicks(log, args.visits)
    if not pond.exists():
        read = (
            f"read_csv('{log}', header = true, auto_detect = false, columns = {TYPES})"
        )
        duck(pond, f"CREATE TABLE log AS FROM {read}", read_only=False)
    is_new, house = not tables.exists(), open_house(tables)
    if is_new:
        load_house(house, log)
    if args.runs == 0:
        return
    if not shelf.exists():
        bitshelf(args.bitshelf, shelf, "import", str(log), *EVERY_COLUMN)

    print("| Job | bitshelf | ClickHouse | DuckDB |\n|---|--:|--:|--:|")
    for job, question in QUESTIONS.items():
        if args.only not in job:
            continue
        ours, rows = timed(args.runs, partial(answer, args.bitshelf, shelf, question))
        check = partial(agreeing, args.runs, job, rows)
        theirs = [min(check(partial(click, house, it)) for it in question.in_house)]
        theirs += [check(partial(duck, pond, it)) for it in [question.in_pond] if it]
        show(job, ours, *theirs)


if __name__ == "__main__":
    main()
