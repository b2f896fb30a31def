"""Times import and reports beside DuckDB on a generated log, and checks that the answers are equal.

bitshelf is timed as a whole process. DuckDB is timed from opening its database file to closing it,
without the start of Python, and is told the type of each column.
"""

import argparse
import csv
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import duckdb

Rows = list[list[str]]

REPORTS = {
    "Monthly uniques": (
        "active login --by month",
        """SELECT date_trunc('month', day)::DATE, count(DISTINCT id), 'false' FROM log
           WHERE event = 'login' GROUP BY 1 ORDER BY 1""",
    ),
    "Daily actives": (
        "active login",
        """SELECT day, count(DISTINCT id), 'true' FROM log
           WHERE event = 'login' GROUP BY 1 ORDER BY 1""",
    ),
    "First-time retention": (
        "retention login",
        """WITH days AS MATERIALIZED (SELECT DISTINCT id, day FROM log WHERE event = 'login'),
               cells AS (SELECT cohort, day - cohort AS n, count(*) AS users FROM days
                   JOIN (SELECT id, min(day) AS cohort FROM days GROUP BY id) USING (id)
                   GROUP BY ALL)
           SELECT cohort, max(users) OVER (PARTITION BY cohort), n, users, 'true'
           FROM cells ORDER BY 1, 3""",
    ),
}


def make_log(path: Path, rows: int, uuids: bool) -> None:
    """Six rows a user over 30 days, in no order; 70% are logins."""
    user = f"hash(i, 1) % {rows // 6}"
    select = f"""SELECT {f"md5(({user})::VARCHAR)::UUID" if uuids else user} AS user_id,
        TIMESTAMP '2025-01-01' + to_seconds(hash(hash(i), 2) % (30 * 86400)) AS time,
        CASE WHEN hash(hash(hash(i))) % 10 < 7 THEN 'login'
             WHEN hash(hash(hash(i))) % 10 < 9 THEN 'view' ELSE 'buy' END AS event
        FROM range({rows}) AS t(i)"""
    duckdb.execute(f"COPY ({select}) TO '{path}' (FORMAT csv, USE_TMP_FILE true)")


def bitshelf(program: str, database: Path, *words: str) -> Rows:
    command = [program, "--db", str(database), *words, "--format", "csv"]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True)
    return list(csv.reader(output.stdout.splitlines()))[1:]


def duck(database: Path, query: str, read_only: bool = True) -> Rows:
    settings: dict[str, str | bool | int | float | list[str]] = {
        "preserve_insertion_order": False
    }
    with duckdb.connect(database, read_only=read_only, config=settings) as connection:
        connection.execute("SET enable_progress_bar = false")
        return [
            [str(cell) for cell in row] for row in connection.execute(query).fetchall()
        ]


def warm(log: Path) -> None:
    """Brings a file into the page cache, so that whoever reads it first does not pay for that."""
    with log.open("rb") as file:
        while file.read(1 << 20):
            pass


def timed(
    runs: int, work: Callable[[], Rows], fresh: Path | None = None
) -> tuple[float, Rows]:
    """The median of several runs, each after emptying the folder `fresh`."""
    seconds = []
    for _ in range(runs):
        if fresh:
            shutil.rmtree(fresh, ignore_errors=True)
            fresh.mkdir()
        start = time.perf_counter()
        rows = work()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), rows


def show(job: str, ours: float, theirs: float) -> None:
    print(
        f"| {job} | {ours * 1e3:,.1f} ms | {theirs * 1e3:,.0f} ms | {theirs / ours:.1f}× |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bitshelf", help="a release build of the command")
    parser.add_argument(
        "folder", type=Path, help="where to keep the log and both databases"
    )
    parser.add_argument("--ids", choices=["mapped", "direct", "uuid"], default="mapped")
    parser.add_argument("--rows", type=int, default=30_000_000)
    parser.add_argument("--runs", type=int, default=3, help="0 only makes the log")
    args = parser.parse_args()

    uuids = args.ids == "uuid"
    log = args.folder / f"{'uuid' if uuids else 'integer'}-{args.rows}.csv"
    if not log.exists():
        args.folder.mkdir(parents=True, exist_ok=True)
        make_log(log, args.rows, uuids)
    print(
        f"{log.name}: {log.stat().st_size / 1e6:,.0f} MB; DuckDB {duckdb.__version__}"
    )
    if args.runs == 0:
        return

    shelf, pond = args.folder / "bitshelf.db", args.folder / "duckdb" / "log.db"
    run = partial(bitshelf, args.bitshelf, shelf)
    mode = "direct" if args.ids == "direct" else "mapped"
    types = {
        "id": "UUID" if uuids else "UINTEGER",
        "time": "TIMESTAMP",
        "event": "VARCHAR",
    }
    load = f"""CREATE TABLE log AS SELECT id, time::DATE AS day, event
        FROM read_csv('{log}', header = true, auto_detect = false, columns = {types})"""

    warm(log)
    print("| Job | bitshelf | DuckDB | Ratio |\n|---|--:|--:|--:|")
    days_only = partial(run, "import", str(log), "--ids", mode, "--days-only")
    ours, _ = timed(args.runs, days_only, shelf)
    theirs, _ = timed(
        args.runs, partial(duck, pond, load, read_only=False), pond.parent
    )
    show("Import", ours, theirs)
    for job, (words, query) in REPORTS.items():
        ours, found = timed(args.runs, partial(run, *words.split()))
        theirs, expected = timed(args.runs, partial(duck, pond, query))
        # SQL has no rows for cells without users.
        if [row for row in found if row[-2:] != ["0", "true"]] != expected:
            raise SystemExit(f"{job}: the answers differ")
        show(job, ours, theirs)
    size = sum(file.stat().st_size for file in shelf.iterdir())
    print(
        f"On disk: bitshelf {size / 1e6:,.0f} MB, DuckDB {pond.stat().st_size / 1e6:,.0f} MB"
    )


if __name__ == "__main__":
    main()
