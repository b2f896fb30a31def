"""Times properties, counts, sums and keys of values beside DuckDB and ClickHouse.

Answers are checked to be equal. In `reports`, bitshelf is timed as a whole process, DuckDB from
opening its database file to closing it, and ClickHouse (chdb) in a session that is already open.
In `column`, all three are running and have the data in memory.
"""

import argparse
import csv
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import duckdb
from benchmark import Rows, bitshelf, duck, timed, warm

# The checks of types run without chdb, which is large and has few of them.
session = import_module("chdb.session")

PURCHASES = "FROM log WHERE event = 'purchase'"
IN_GERMANY = f"{PURCHASES} AND country = 'DE'"
COUNT_USERS = "SELECT count(*) FROM (SELECT id {} GROUP BY id HAVING {})"


@dataclass
class Question:
    words: list[str]
    # The columns of bitshelf's answer that the query gives.
    columns: list[int]
    query: str
    # ClickHouse's time is the best of `query` and these.
    on_states: tuple[str, ...] = ()


def audience(condition: str) -> list[str]:
    return ["active", "purchase", "--by", "total", "--where", condition]


QUESTIONS = {
    "Users with 3 or more purchases": Question(
        audience("times(purchase) >= 3"),
        [1],
        COUNT_USERS.format(PURCHASES, "count(*) >= 3"),
    ),
    "Users who spent over 300": Question(
        audience("sum(purchase, amount) > 300"),
        [1],
        COUNT_USERS.format(PURCHASES, "sum(amount) > 300"),
        (
            """SELECT numericIndexedVectorCardinality(numericIndexedVectorPointwiseGreater(v, 30000))
               FROM spent""",
        ),
    ),
    "The top 100": Question(
        ["top", "purchase", "--sum", "amount", "--limit", "100"],
        [1],
        f"SELECT sum(amount) {PURCHASES} GROUP BY id ORDER BY 1 DESC LIMIT 100",
    ),
    "Revenue by first-day cohort": Question(
        ["retention", "purchase", "--sum", "amount"],
        [0, 2, 5],
        f"""SELECT cohort, day - cohort, sum(amount)
            FROM (SELECT id, day, amount {PURCHASES}) AS bought
            JOIN (SELECT id, min(day) AS cohort {PURCHASES} GROUP BY id) AS cohorts USING (id)
            GROUP BY 1, 2 ORDER BY 1, 2""",
    ),
    "Daily purchasers in one country": Question(
        ["active", "purchase[country=DE]"],
        [0, 1],
        f"SELECT day, count(DISTINCT id) {IN_GERMANY} GROUP BY 1 ORDER BY 1",
        (
            """SELECT day, bitmapCardinality(users) FROM days
               WHERE event = 'purchase' AND country = 'DE' ORDER BY 1""",
        ),
    ),
    "Daily revenue there": Question(
        ["total", "purchase[country=DE]", "--sum", "amount"],
        [0, 2],
        f"SELECT day, sum(amount) {IN_GERMANY} GROUP BY 1 ORDER BY 1",
    ),
}


def make_log(path: Path, rows: int, users: int) -> None:
    """31 days in no order. Low ids are the most active, and a fifth of the rows are purchases."""
    draws = ", ".join(f"hash(i::VARCHAR || '{n}') AS r{n}" for n in range(5))
    select = f"""SELECT (pow(r0 / 2.0 ** 64, 2) * {users})::UINTEGER AS user_id,
        TIMESTAMP '2025-01-01' + to_seconds(r1 % (31 * 86400)) AS time,
        CASE WHEN r2 % 10 < 5 THEN 'login' WHEN r2 % 10 < 8 THEN 'view' ELSE 'purchase' END AS event,
        ['US', 'DE', 'FR', 'IN', 'BR', 'JP'][1 + (r3 % 6)::INT] AS country,
        ((100 + r4 % 19900) * 0.01)::DECIMAL(9, 2) AS amount
        FROM (SELECT {draws} FROM range({rows}) AS t(i))"""
    duckdb.execute(f"COPY ({select}) TO '{path}' (FORMAT csv, USE_TMP_FILE true)")


def click(house: Any, query: str) -> Rows:
    answer = house.query(query, "CSV").bytes().decode()
    return list(csv.reader(answer.splitlines()))


def open_house(folder: Path) -> Any:
    house = session.Session(str(folder))
    house.query("SET output_format_decimal_trailing_zeros = 1")
    return house


def load_house(house: Any, log: Path) -> None:
    """The rows in their best order, a bitmap for each day, and the month's spending as bit slices."""
    columns = "id UInt32, time DateTime('UTC'), event String, country String, amount Decimal(9, 2)"
    for statement in (
        f"""CREATE OR REPLACE TABLE log ENGINE MergeTree ORDER BY (event, country, day, id) AS
            SELECT id, toDate(time) AS day, toLowCardinality(event) AS event,
                toLowCardinality(country) AS country, amount
            FROM file('{log}', CSV, $${columns}$$) SETTINGS input_format_csv_skip_first_lines = 1""",
        "OPTIMIZE TABLE log FINAL",
        """CREATE OR REPLACE TABLE days ENGINE MergeTree ORDER BY (event, country, day) AS
            SELECT event, country, day, groupBitmapState(id) AS users FROM log GROUP BY ALL""",
        f"""CREATE OR REPLACE TABLE spent ENGINE MergeTree ORDER BY () AS
            SELECT groupNumericIndexedVectorState('BSI', 32, 0)(id, cents) AS v
            FROM (SELECT id, toUInt32(sum(amount) * 100) AS cents {PURCHASES} GROUP BY id)""",
    ):
        house.query(statement)


def show(job: str, ours: float, *theirs: float) -> None:
    peers = "".join(f" {it * 1e3:,.0f} ms ({it / ours:.1f}×) |" for it in theirs)
    print(f"| {job} | {ours * 1e3:,.1f} ms |{peers}", flush=True)


def agreeing(runs: int, job: str, expected: Rows, work: Callable[[], Rows]) -> float:
    seconds, found = timed(runs, work)
    if found != expected:
        raise SystemExit(f"{job}: the answers differ: {found[:3]}, {expected[:3]}")
    return seconds


def reports(args: argparse.Namespace) -> None:
    folder = args.folder / f"{args.rows}-rows-{args.users}-users"
    log, shelf, pond = folder / "log.csv", folder / args.ids, folder / "duckdb/log.db"
    if not log.exists():
        folder.mkdir(parents=True, exist_ok=True)
        make_log(log, args.rows, args.users)
    if args.job == "reports" and not (folder / "clickhouse").exists():
        load_house(open_house(folder / "clickhouse"), log)
    if args.runs == 0:
        return
    run = partial(bitshelf, args.bitshelf, shelf)
    if args.job == "import":
        details = ["--property", "country", "--count", "--sum", "amount"]
        load = partial(run, "import", str(log), "--ids", args.ids, *details)
        types = """{id: 'UINTEGER', time: 'TIMESTAMP', event: 'VARCHAR', country: 'VARCHAR',
            amount: 'DECIMAL(9, 2)'}"""
        create = f"""CREATE TABLE log AS SELECT id, time::DATE AS day, event, country, amount
            FROM read_csv('{log}', header = true, auto_detect = false, columns = {types})"""
        warm(log)
        ours, _ = timed(args.runs, load, shelf)
        theirs, _ = timed(args.runs, partial(duck, pond, create, False), pond.parent)
        show("Import with one property, counts and one sum", ours, theirs)
        size = sum(file.stat().st_size for file in shelf.iterdir())
        print(
            f"On disk: {size / 1e6:,.0f} MB; DuckDB {pond.stat().st_size / 1e6:,.0f} MB"
        )
        return
    house = open_house(folder / "clickhouse")
    for job, question in QUESTIONS.items():
        ours, rows = timed(args.runs, partial(run, *question.words))
        rows = [[row[column] for column in question.columns] for row in rows]
        # SQL has no rows for cells without users.
        check = partial(agreeing, args.runs, job, [r for r in rows if r[-1] != "0.00"])
        queries = (question.query, *question.on_states)
        best = min(check(partial(click, house, query)) for query in queries)
        show(job, ours, check(partial(duck, pond, question.query)), best)


@contextmanager
def served(program: str, shelf: Path) -> Iterator[Callable[[str], Rows]]:
    """A function that sends one command to a server of this database, and returns its number."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    command = [program, "--db", str(shelf), "--cache", "1GiB", "serve"]
    with subprocess.Popen(
        [*command, "--port", str(port)], stderr=subprocess.DEVNULL
    ) as server:
        try:
            time.sleep(1)
            with socket.create_connection(("127.0.0.1", port)) as connection:

                def ask(line: str) -> Rows:
                    connection.sendall(f"{line}\r\n".encode())
                    return [[connection.recv(4096).decode()[1:].strip()]]

                yield ask
        finally:
            server.terminate()


def column(args: argparse.Namespace) -> None:
    """20-bit values for every offset, of which a random tenth are chosen."""
    folder = args.folder / f"column-{args.offsets}"
    rows, shelf = folder / "rows.parquet", folder / "bitshelf.db"
    pond = duckdb.connect()
    pond.execute("SET enable_progress_bar = false")
    if not rows.exists():
        folder.mkdir(parents=True, exist_ok=True)
        pond.execute(f"""COPY (SELECT i::UINTEGER AS id, (hash(i) % 1048576)::INT AS v,
            hash(hash(i), 1) % 10 = 0 AS chosen FROM range({args.offsets}) AS t(i)) TO '{rows}'""")
        lines = folder / "lines.csv"
        for words, select in (
            (["values", "set", "v"], f"SELECT id, v FROM '{rows}'"),
            (["set", "chosen"], f"SELECT id FROM '{rows}' WHERE chosen"),
        ):
            pond.execute(f"COPY ({select}) TO '{lines}' (HEADER false)")
            with lines.open() as stdin:
                load = [args.bitshelf, "--db", str(shelf), *words, "-"]
                subprocess.run(load, stdin=stdin, check=True)
        lines.unlink()
    if args.runs == 0:
        return
    pond.execute(f"CREATE TABLE t AS SELECT v, chosen FROM '{rows}'")
    house = open_house(folder / "clickhouse")
    house.query(f"""CREATE OR REPLACE TABLE t (v Int32, chosen Bool) ENGINE Memory
        AS SELECT v, chosen FROM file('{rows}')""")

    def in_pond(query: str) -> Rows:
        return [[str(pond.execute(query).fetchall()[0][0])]]

    with served(args.bitshelf, shelf) as ask:
        for job, command, queries in (
            (
                "Sum under a 10% filter",
                "SHELF.VALUES SUM v WHERE chosen",
                ("sum(v) FROM t WHERE chosen", "sum(v * chosen::INT) FROM t"),
            ),
            (
                "Comparison under it",
                'SHELF.COUNT "value(v) >= 500000 & chosen"',
                (
                    "count(*) FROM t WHERE chosen AND v >= 500000",
                    "sum((chosen AND v >= 500000)::INT) FROM t",
                ),
            ),
        ):
            ours, rows_found = timed(args.runs, partial(ask, command))
            check = partial(agreeing, args.runs, job, rows_found)
            peers = (in_pond, partial(click, house))
            best = [
                min(check(partial(peer, f"SELECT {q}")) for q in queries)
                for peer in peers
            ]
            show(job, ours, *best)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bitshelf", help="a release build of the command")
    parser.add_argument("folder", type=Path, help="where to keep the data")
    parser.add_argument(
        "job",
        choices=["import", "reports", "column"],
        help="import comes before reports",
    )
    parser.add_argument("--ids", choices=["mapped", "direct"], default="mapped")
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--users", type=int, default=4_000_000)
    parser.add_argument("--offsets", type=int, default=100_000_000)
    parser.add_argument("--runs", type=int, default=5, help="0 only makes the data")
    args = parser.parse_args()
    print("| Job | bitshelf | DuckDB | ClickHouse |\n|---|--:|--:|--:|")
    (column if args.job == "column" else reports)(args)


if __name__ == "__main__":
    main()
