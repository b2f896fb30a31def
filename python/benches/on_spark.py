"""Times building shards and a retention report beside Spark SQL, on two executors of one core each.

Run it with python/tests on PYTHONPATH. The first run of each job warms Spark up and is not counted.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from cluster import cluster

import bitshelf

RETENTION = """
    WITH days AS (SELECT DISTINCT user, to_date(time) AS day FROM log WHERE event = 'login')
    SELECT cohort, datediff(day, cohort), count(*)
    FROM (SELECT day, min(day) OVER (PARTITION BY user) AS cohort FROM days) GROUP BY 1, 2"""
# Each user's days as the bits of one integer, which needs one shuffle and fits up to 63 days.
RETENTION_BY_MASK = """
    WITH users AS (
        SELECT min(day) AS first, bit_or(shiftleft(1L, day)) AS days
        FROM (SELECT user, datediff(time, '2025-01-01') AS day FROM log WHERE event = 'login')
        GROUP BY user)
    SELECT date_add('2025-01-01', first), day - first, count(*)
    FROM users LATERAL VIEW explode(sequence(first, 30)) AS day
    WHERE getbit(days, day) = 1 GROUP BY 1, 2"""


def write_log(folder: Path, rows: int) -> None:
    """Skewed users, a fifth as many as rows, doing three events over 31 days."""
    random, start, files = np.random.default_rng(1), np.datetime64("2025-01-01", "us"), 8
    folder.mkdir()
    for number in range(files):
        count = rows // files
        seconds = random.integers(0, 31 * 86400, count).astype("timedelta64[s]")
        events = random.choice(3, count, p=[0.6, 0.3, 0.1])
        columns = {
            "user": (random.random(count) ** 2 * (rows // 5)).astype(np.int64),
            "time": pa.array(start + seconds, pa.timestamp("us", "UTC")),
            "event": pa.array(["login", "view", "purchase"]).take(events),
        }
        pq.write_table(pa.table(columns), folder / f"{number}.parquet")


def timed(job: str, work: Callable[[int], Any], rounds: int) -> Any:
    times = []
    for turn in range(rounds + 1):
        start = time.perf_counter()
        answer = work(turn)
        times.append(time.perf_counter() - start)
    print(f"| {job} | {statistics.median(times[1:]):.3g} s | {times[0]:.3g} s |", flush=True)
    return answer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--shards", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, cluster(Path(name), 3072) as spark:
        folder, rounds = Path(name), options.rounds
        write_log(folder / "log", options.rows)
        log = spark.read.parquet(str(folder / "log"))
        log.createTempView("log")
        spark.conf.set("spark.sql.shuffle.partitions", "2")
        print("| Job | Median | First run |\n|---|--:|--:|")

        grouped = log.groupBy("user").agg({"time": "min", "event": "count"})
        timed(
            "`groupBy` on user",
            lambda _: grouped.write.format("noop").mode("append").save(),
            rounds,
        )
        summary = timed(
            "`build`",
            lambda turn: bitshelf.spark.build(
                log, folder / str(turn), options.shards, days_only=True
            ),
            rounds,
        )
        shards = bitshelf.spark.open(spark, folder / "0")
        table = timed("Retention on shards", lambda _: shards.retention("login"), 3 * rounds)
        ours = {(row.cohort, row.offset, row.users) for row in table if row.users}
        assert ours == set(
            timed("Retention in SQL", lambda _: spark.sql(RETENTION).collect(), rounds)
        )
        by_mask = timed(
            "The same by bit masks", lambda _: spark.sql(RETENTION_BY_MASK).collect(), rounds
        )
        assert ours == set(by_mask)
        size = sum(file.stat().st_size for file in (folder / "0").glob("*/*"))
        print(f"{summary.rows:,} rows, {summary.users:,} users, {size:,} bytes of shards")


if __name__ == "__main__":
    main()
