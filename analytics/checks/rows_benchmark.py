"""Times the import of a click log, and totals on its rows, beside DuckDB. Answers must be equal.

`growth` has no peer: it shows how the cost of small imports and merges changes with what is stored.
"""

import argparse
import shutil
import subprocess
import time
from datetime import date, timedelta
from functools import partial
from pathlib import Path

import duckdb
from benchmark import bitshelf, duck, show, timed, warm

TYPES = """{id: 'UINTEGER', time: 'TIMESTAMP', event: 'VARCHAR', country: 'VARCHAR',
    platform: 'VARCHAR', page: 'VARCHAR', amount: 'DECIMAL(9, 2)'}"""
EVERY_COLUMN = ["--property", "country+platform+page", "--sum", "amount"]
PAYMENTS = "FROM log WHERE event = 'pay'"

# Each has bitshelf's command, the columns of its answer that the query gives, and the query.
QUESTIONS = {
    "Views a day": (
        ["total", "view"],
        [0, 1, 2],
        """SELECT time::DATE, count(DISTINCT id), count(*) FROM log WHERE event = 'view'
           GROUP BY 1 ORDER BY 1""",
    ),
    "The month's revenue": (
        ["total", "pay", "--sum", "amount", "--by", "total"],
        [1, 2],
        f"SELECT count(DISTINCT id), sum(amount) {PAYMENTS}",
    ),
    "The top 100 by revenue": (
        ["top", "pay", "--sum", "amount", "--limit", "100"],
        [1],
        f"SELECT sum(amount) {PAYMENTS} GROUP BY id ORDER BY 1 DESC LIMIT 100",
    ),
    "Users with 10 or more views": (
        ["active", "view", "--by", "total", "--where", "times(view) >= 10"],
        [1],
        """SELECT count(*) FROM (SELECT id FROM log WHERE event = 'view' GROUP BY id
           HAVING count(*) >= 10)""",
    ),
    "Daily viewers on one platform in one country": (
        ["active", "view[country=DE][platform=ios]"],
        [0, 1],
        """SELECT time::DATE, count(DISTINCT id) FROM log
           WHERE event = 'view' AND country = 'DE' AND platform = 'ios' GROUP BY 1 ORDER BY 1""",
    ),
    "Daily revenue in one country": (
        ["total", "pay[country=DE]", "--sum", "amount"],
        [0, 1, 2],
        f"""SELECT time::DATE, count(DISTINCT id), sum(amount) {PAYMENTS} AND country = 'DE'
            GROUP BY 1 ORDER BY 1""",
    ),
}


def make_clicks(path: Path, visits: int) -> None:
    """Visits of one to nine events, in order of time over 30 days. Low ids come most often."""
    select = f"""WITH visits AS (
            SELECT v, (pow(hash(v, 1) / 2.0 ** 64, 2) * {visits // 2})::UINTEGER AS user_id,
                hash(hash(v), 2) % (30 * 86400 - 1000) AS start,
                unnest(range(1 + (hash(hash(v), 3) % 9)::INT)) AS step
            FROM range({visits}) AS t(v)),
        clicks AS (SELECT *, hash(hash(v * 9 + step), 4) AS r, hash(hash(user_id), 5) AS who FROM visits)
        SELECT user_id, TIMESTAMP '2025-01-01' + to_seconds(start + step * 90 + r % 90) AS time,
            CASE WHEN step = 0 THEN 'open' ELSE ['view', 'view', 'view', 'view', 'search', 'search',
                'cart', 'cart', 'checkout', 'pay'][1 + (r // 100 % 10)::INT] END AS event,
            ['US', 'DE', 'FR', 'IN', 'BR', 'JP'][1 + (who % 6)::INT] AS country,
            ['ios', 'android', 'web'][1 + (hash(v, 6) % 3)::INT] AS platform,
            '/p/' || (r // 1000 % 300) AS page,
            CASE WHEN event = 'pay' THEN ((100 + r // 1000000 % 19900) * 0.01)::DECIMAL(9, 2) END AS amount
        FROM clicks ORDER BY time"""
    duckdb.execute(f"COPY ({select}) TO '{path}' (FORMAT csv, USE_TMP_FILE true)")


def megabytes(folder: Path) -> str:
    return f"{sum(file.stat().st_size for file in folder.iterdir()) / 1e6:,.0f} MB"


def load(args: argparse.Namespace, log: Path, shelf: Path, pond: Path) -> None:
    is_whole = args.job == "import"
    words = ["import", str(log), *(EVERY_COLUMN if is_whole else [])]
    create = f"""CREATE TABLE log AS SELECT {"*" if is_whole else "id, time, event"}
        FROM read_csv('{log}', header = true, auto_detect = false, columns = {TYPES})"""
    warm(log)
    ours, _ = timed(args.runs, partial(bitshelf, args.bitshelf, shelf, *words), shelf)
    theirs, _ = timed(args.runs, partial(duck, pond, create, False), pond.parent)
    show("Import of every column" if is_whole else "Default import", ours, theirs)
    print(f"On disk: {megabytes(shelf)}; DuckDB {megabytes(pond.parent)}")


def reports(args: argparse.Namespace, shelf: Path, pond: Path) -> None:
    for job, (words, columns, query) in QUESTIONS.items():
        ours, rows = timed(args.runs, partial(bitshelf, args.bitshelf, shelf, *words))
        theirs, expected = timed(args.runs, partial(duck, pond, query))
        if [[row[column] for column in columns] for row in rows] != expected:
            raise SystemExit(f"{job}: the answers differ: {rows[:3]}, {expected[:3]}")
        show(job, ours, theirs)


def growth(args: argparse.Namespace) -> None:
    folder = args.folder / "growth"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()

    def seconds(database: str, *words: str) -> float:
        start = time.perf_counter()
        command = [args.bitshelf, "--db", str(folder / database), *words]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - start

    def import_rows(database: str, rows: list[tuple[int, int]]) -> float:
        """Each row is a user, and the seconds since the year began."""
        log, first = folder / "log.csv", date(2025, 1, 1)
        lines = (
            f"u{user},{first + timedelta(seconds=at)} {at // 3600 % 24:02}:{at // 60 % 60:02}:"
            f"{at % 60:02},pay,/p/{(user + at) % 9000},{at % 997}\n"
            for user, at in rows
        )
        log.write_text("user,time,event,page,amount\n" + "".join(lines))
        columns = ["--property", "page", "--sum", "amount"]
        return seconds(database, "import", str(log), *columns)

    import_rows("year", [(n * 7919 % 100_000, n * 31) for n in range(1_000_000)])
    for database in ("empty", "year"):
        best = min(import_rows(database, [(n, 180 * 86_400 + n)]) for n in range(5))
        print(f"One row into the {database} database: {best * 1e3:.1f} ms")

    each = [import_rows("small", [(n, n * 3000)]) for n in range(args.imports)]
    tenth = args.imports // 10
    print(f"{tenth} imports: {sum(each[:tenth]):.1f} s; ten times: {sum(each):.1f} s")

    for till in range(300):
        import_rows(f"till{till}", [(n * till, n * 2500 + till) for n in range(1000)])
    for count in (30, 300):
        tills = [str(folder / f"till{till}") for till in range(count)]
        print(f"{count} sources: {seconds(f'office{count}', 'merge', *tills):.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bitshelf", help="a release build of the command")
    parser.add_argument("folder", type=Path, help="where to keep the data")
    jobs = ["default", "import", "reports", "growth"]
    parser.add_argument("job", choices=jobs, help="import comes just before reports")
    parser.add_argument("--visits", type=int, default=4_000_000)
    parser.add_argument("--imports", type=int, default=10_000)
    parser.add_argument("--runs", type=int, default=3, help="0 only makes the log")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    if args.job == "growth":
        return growth(args)

    log = args.folder / f"clicks-{args.visits}.csv"
    if not log.exists():
        make_clicks(log, args.visits)
    if args.runs == 0:
        return None
    shelf, pond = args.folder / "bitshelf.db", args.folder / "duckdb" / "log.db"
    print("| Job | bitshelf | DuckDB | Ratio |\n|---|--:|--:|--:|")
    if args.job == "reports":
        return reports(args, shelf, pond)
    return load(args, log, shelf, pond)


if __name__ == "__main__":
    main()
