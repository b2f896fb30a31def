"""Times the import of Parquet and JSON Lines beside DuckDB and ClickHouse, and checks the answers.

DuckDB loads the user, the day and the event into a table. ClickHouse, for direct ids, builds a
bitmap for each event and day. Both are timed without the start of Python.
"""

import argparse
import csv
import importlib
import shutil
import time
from functools import partial
from pathlib import Path

import duckdb
from benchmark import Rows, bitshelf, duck, show, timed, warm

# Each case has a file format, the type of its ids, and the id mode.
CASES = {
    "integer": ("parquet", "BIGINT", "mapped"),
    "text": ("parquet", "VARCHAR", "mapped"),
    "float": ("parquet", "DOUBLE", "mapped"),
    "direct": ("parquet", "DOUBLE", "direct"),
    "json": ("json", "BIGINT", "mapped"),
}
DAILY = "SELECT day, {users} FROM log WHERE event = 'login' GROUP BY 1 ORDER BY 1"


def make_log(path: Path, rows: int, id_type: str) -> None:
    """31 days in no order, with a fifth as many ids as rows. Low ids are the more active."""
    user = f"(pow(hash(i, 1) % 1000000007 / 1000000007, 2) * {rows // 5})::BIGINT"
    user = f"'user-' || {user}" if id_type == "VARCHAR" else f"{user}::{id_type}"
    select = f"""SELECT {user} AS user_id,
        TIMESTAMP '2025-01-01' + to_seconds(hash(hash(i), 2) % (31 * 86400)) AS time,
        ['login', 'login', 'login', 'view', 'buy'][1 + (hash(hash(hash(i))) % 5)::INT] AS event,
        ['US', 'DE', 'FR', 'JP', 'BR', 'IN'][1 + (hash(hash(i), 3) % 6)::INT] AS country,
        (hash(hash(i), 4) % 10000 / 100)::DECIMAL(9, 2) AS amount
        FROM range({rows}) AS t(i)"""
    options = f"FORMAT {path.suffix[1:]}, USE_TMP_FILE true"
    duckdb.execute(f"COPY ({select}) TO '{path}' ({options})")


def duckdb_load(log: Path, folder: Path, runs: int) -> tuple[float, Rows]:
    types = {"user_id": "BIGINT", "time": "TIMESTAMP", "event": "VARCHAR"}
    source = f"read_parquet('{log}')"
    if log.suffix == ".json":
        source = f"read_json('{log}', format = 'newline_delimited', columns = {types})"
    load = f"CREATE TABLE log AS SELECT user_id, time::DATE AS day, event FROM {source}"
    pond = folder / "duckdb" / "log.db"
    seconds, _ = timed(runs, partial(duck, pond, load, read_only=False), pond.parent)
    return seconds, duck(pond, DAILY.format(users="count(DISTINCT user_id)"))


def clickhouse_load(log: Path, folder: Path, runs: int) -> tuple[float, Rows]:
    # Only this case needs chdb, which is large.
    session = importlib.import_module("chdb.session")
    load = f"""CREATE TABLE log ENGINE = AggregatingMergeTree ORDER BY (event, day) AS
        SELECT event, toDate(time, 'UTC') AS day, groupBitmapState(toUInt32(user_id)) AS users
        FROM file('{log}', Parquet) GROUP BY event, day
        SETTINGS schema_inference_make_columns_nullable = 0"""
    shutil.rmtree(folder / "clickhouse", ignore_errors=True)
    house, seconds = session.Session(str(folder / "clickhouse")), []
    for _ in range(runs):
        house.query("DROP TABLE IF EXISTS log SYNC")
        start = time.perf_counter()
        house.query(load)
        seconds.append(time.perf_counter() - start)
    answer = str(house.query(DAILY.format(users="groupBitmapMerge(users)"), "CSV"))
    house.close()
    return sorted(seconds)[runs // 2], list(csv.reader(answer.splitlines()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bitshelf", help="a release build of the command")
    parser.add_argument("folder", type=Path, help="where to keep logs and databases")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--runs", type=int, default=3, help="0 only makes the logs")
    args = parser.parse_args()

    args.folder.mkdir(parents=True, exist_ok=True)
    shelf = args.folder / "bitshelf.db"
    run = partial(bitshelf, args.bitshelf, shelf)
    for case in args.cases:
        suffix, id_type, mode = CASES[case]
        log = args.folder / f"{id_type.lower()}-{args.rows}.{suffix}"
        if not log.exists():
            make_log(log, args.rows, id_type)
        if args.runs == 0:
            continue
        warm(log)
        ours, _ = timed(
            args.runs,
            partial(run, "import", str(log), "--ids", mode, "--days-only"),
            shelf,
        )
        load = clickhouse_load if mode == "direct" else duckdb_load
        theirs, expected = load(log, args.folder, args.runs)
        if [row[:2] for row in run("active", "login")] != expected:
            raise SystemExit(f"{case}: the answers differ")
        show(case, ours, theirs)


if __name__ == "__main__":
    main()
