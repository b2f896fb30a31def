"""Times the Python package beside redis-py, pyroaring and DuckDB, and checks their answers.

It needs `redis-server`. Each figure is a median.
"""

import array
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import redis
from pyroaring import BitMap

import bitshelf

USERS, DAYS, ROUNDS = 80_000_000, 14, 5
RANDOM = np.random.default_rng(1)


def timed(work: Callable[[int], Any], rounds: int = ROUNDS) -> tuple[float, list[Any]]:
    times, answers = [], []
    for turn in range(rounds):
        start = time.perf_counter()
        answers.append(work(turn))
        times.append(time.perf_counter() - start)
    return statistics.median(times), answers


def spell(seconds: float) -> str:
    scale, unit = next(
        it for it in [(1, "s"), (1e3, "ms"), (1e6, "µs"), (1e9, "ns")] if seconds * it[0] >= 1
    )
    return f"{seconds * scale:.3g} {unit}"


def row(job: str, ours: float, peer: str, theirs: float) -> None:
    print(
        f"| {job} | {spell(ours)} | {peer} | {spell(theirs)} | {theirs / ours:.3g}× |", flush=True
    )


def race(
    job: str,
    ours: Callable[[int], Any],
    peers: dict[str, Callable[[int], Any]],
    rounds: int = ROUNDS,
) -> None:
    our_time, expected = timed(ours, rounds)
    for name, theirs in peers.items():
        their_time, answers = timed(theirs, rounds)
        assert answers == expected, (job, name)
        row(job, our_time, name, their_time)


@contextmanager
def synced_redis(folder: str) -> Iterator[redis.Redis]:
    path = f"{folder}/redis.sock"
    flags = ["--port", "0", "--unixsocket", path, "--save", "", "--appendonly", "yes"]
    line = ["redis-server", *flags, "--appendfsync", "always", "--auto-aof-rewrite-percentage", "0"]
    with subprocess.Popen(line, cwd=folder, stdout=subprocess.DEVNULL) as server:
        try:
            with socket.socket(socket.AF_UNIX) as probe:
                while probe.connect_ex(path) and server.poll() is None:
                    time.sleep(0.05)
            yield redis.Redis(unix_socket_path=path, single_connection_client=True)
        finally:
            server.kill()


def as_roaring(offsets: Any, is_sorted: bool) -> BitMap:
    """pyroaring's fastest way in is a sorted array of 32-bit integers."""
    narrow, plain = offsets.astype(np.uint32), array.array("I")
    if not is_sorted:
        narrow.sort()
    plain.frombytes(narrow.view(np.uint8))
    return BitMap(plain, optimize=False)


def gets(db: bitshelf.Database, client: redis.Redis, bitmap: BitMap) -> None:
    offsets = RANDOM.integers(0, USERS, 200_000).tolist()

    def per_call(get: Callable[[str, int], object], count: int) -> tuple[float, list[object]]:
        asked = offsets[:count]
        seconds, answers = timed(lambda _: [get("day:0", offset) for offset in asked])
        return seconds / count, answers[0][:2000]

    ours, expected = per_call(db.get, len(offsets))
    theirs, answers = per_call(client.getbit, 2000)
    assert answers == expected
    row("`get` of a random offset", ours, "redis-py", theirs)
    theirs, found = timed(lambda _: [offset in bitmap for offset in offsets])
    assert found[0][:2000] == expected
    row("`get` of a random offset", ours, "pyroaring", theirs / len(offsets))


def writes(db: bitshelf.Database, client: redis.Redis) -> None:
    def set_many(key: str, offsets: Any, turn: int) -> int:
        return db.set_many(f"{key}:{turn}", offsets)

    def in_roaring(offsets: Any, is_sorted: bool, _: int) -> int:
        return len(as_roaring(offsets, is_sorted))

    def in_redis(offsets: Any, turn: int) -> object:
        bits = np.zeros(USERS, np.uint8)
        bits[offsets] = 1
        client.set(f"new:{turn}", np.packbits(bits).tobytes())
        return client.bitcount(f"new:{turn}")

    for count in (100_000, 1_000_000, 10_000_000):
        shuffled = RANDOM.integers(0, USERS, count)
        for order, offsets in [("shuffled", shuffled), ("sorted", np.sort(shuffled))]:
            peers: dict[str, Callable[[int], Any]] = {
                "pyroaring": partial(in_roaring, offsets, order == "sorted")
            }
            if count == 10_000_000:
                peers["redis-py"] = partial(in_redis, offsets)
            job = f"`set_many` of {count:,} {order}"
            race(job, partial(set_many, f"{order}{count}", offsets), peers)


def unions(db: bitshelf.Database, client: redis.Redis, days: list[BitMap]) -> None:
    def keys(turn: int) -> list[str]:
        return [f"day:{(turn * 7 + day) % DAYS}" for day in range(7)]

    def in_roaring(turn: int) -> int:
        return len(BitMap.union(*(days[(turn * 7 + day) % DAYS] for day in range(7))))

    def in_redis(turn: int) -> object:
        client.bitop("OR", "week", *keys(turn))
        return client.bitcount("week")

    peers: dict[str, Callable[[int], Any]] = {"pyroaring": in_roaring, "redis-py": in_redis}
    race("Count of a union of 7 days", lambda turn: db.count(" | ".join(keys(turn))), peers, 31)
    with bitshelf.open(db.path, read_only=True, threads=1) as single:
        peers.pop("redis-py")
        race("The same on one thread", lambda turn: single.count(" | ".join(keys(turn))), peers, 31)


def frames(folder: str) -> None:
    rows = 10_000_000
    seconds = RANDOM.integers(0, 31 * 86400, rows).astype("timedelta64[s]")
    columns = {
        "user": (RANDOM.random(rows) ** 2 * (rows // 5)).astype(np.int64),
        "time": np.datetime64("2025-01-01", "us") + seconds,
        "event": pa.array(["login", "view", "purchase"]).take(RANDOM.integers(0, 3, rows)),
    }
    table = pa.table(columns)
    pq.write_table(table, f"{folder}/log.parquet")

    def import_events(name: str, log: Any, turn: int) -> int:
        with bitshelf.open(f"{folder}/{name}{turn}") as db:
            return db.import_events(log, days_only=True, progress=False).rows

    def in_duckdb(turn: int) -> object:
        with duckdb.connect(f"{folder}/{turn}.duckdb") as connection:
            connection.register("frame", table)
            return connection.execute("CREATE TABLE log AS FROM frame").fetchall()[0][0]

    peers: dict[str, Callable[[int], Any]] = {
        "DuckDB": in_duckdb,
        "bitshelf, from Parquet": partial(import_events, "file", f"{folder}/log.parquet"),
    }
    race("Import of an Arrow table", partial(import_events, "frame", table), peers, 3)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, synced_redis(folder) as client:
        db, days = bitshelf.open(f"{folder}/db"), []
        for day in range(DAYS):
            offsets = RANDOM.integers(0, USERS, USERS * 128 // 1000)
            db.set_many(f"day:{day}", offsets)
            days.append(BitMap.deserialize(db.export(f"day:{day}")))
            client.set(f"day:{day}", db.export(f"day:{day}", "redis"))
        print("| Job | bitshelf | Peer | Its time | Ratio |\n|---|--:|---|--:|--:|")
        gets(db, client, days[0])
        unions(db, client, days)
        writes(db, client)
        db.close()
        frames(folder)


if __name__ == "__main__":
    main()
