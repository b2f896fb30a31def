"""Runs real Redis clients, unchanged, against `bitshelf serve`.

Usage: clients.py BITSHELF redis-py|bitmapist|tools

bitmapist needs an older redis-py than the current one, so each check is a run of its own.
"""

import importlib
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import redis
from servers import HOST, expect, run, serving


def check_redis_py(port: int) -> None:
    expect(redis.__version__.split(".")[0], "8")
    # redis-py types each reply as "this or an awaitable".
    client: Any = redis.Redis(host=HOST, port=port)
    expect(client.client_info()["resp"], "3")
    expect([client.setbit("k", offset, 1) for offset in (1, 3, 4, 4)], [0, 0, 0, 1])
    expect(client.get("k"), b"X")
    expect(client.get("missing"), None)
    expect(client.bitcount("k", 2, -1, "BIT"), 2)
    fields = client.bitfield("f").set("u6", "#3", 63).incrby("u6", "#3", 1, "FAIL")
    expect(fields.execute(), [0, None])
    expect(client.set("s", "v", ex=100, nx=True), True)
    expect(client.expire("s", 1000, gt=True), True)
    expect(client.incrbyfloat("n", 1.5), 1.5)
    expect(sorted(client.scan_iter(count=1)), [b"f", b"k", b"n", b"s"])
    expect(client.info()["db0"]["expires"], 1)
    expect(client.config_get("appendonly"), {"appendonly": "yes"})
    expect(client.command()["setbit"]["arity"], 4)

    for atomic in (True, False):
        pipeline = client.pipeline(transaction=atomic)
        for offset in range(50_000):
            pipeline.setbit(f"many:{atomic}", offset * 7, 1)
        pipeline.bitcount(f"many:{atomic}")
        expect(pipeline.execute(), [0] * 50_000 + [50_000])

    with client.pipeline() as watcher:
        watcher.watch("k")
        client.setbit("k", 2**64 - 1, 1)
        watcher.multi()
        watcher.delete("k")
        try:
            watcher.execute()
        except redis.WatchError:
            pass
    expect(client.execute_command("SHELF.LIST", "k"), [1, 3, 4, 2**64 - 1])

    expect(client.hset("h", mapping={"a": 1, "b": "two"}), 2)
    expect(client.hgetall("h"), {b"a": b"1", b"b": b"two"})
    expect(sorted(client.hrandfield("h", 5)), [b"a", b"b"])
    expect(client.slowlog_get(0), [])

    lock, rival = (client.lock("lock", timeout=100) for _ in range(2))
    expect((lock.acquire(), rival.acquire(blocking=False)), (True, False))
    expect(lock.extend(100) and client.ttl("lock") > 150, True)
    # The client loads its scripts again when the server has forgotten them.
    client.script_flush()
    expect(lock.reacquire() and client.ttl("lock") <= 100, True)
    lock.release()
    expect(rival.acquire(blocking=False), True)


def check_bitmapist(port: int) -> None:
    bitmapist: Any = importlib.import_module("bitmapist")
    bitmapist.setup_redis("default", HOST, port)
    today = datetime(2025, 3, 12, tzinfo=UTC)
    yesterday = today - timedelta(days=1)
    for user, when in [(1, yesterday), (2, yesterday), (2, today), (5000, today)]:
        bitmapist.mark_event("active", user, now=when, track_hourly=True)
    bitmapist.mark_unique("paid", 2)
    before, now = (
        bitmapist.DayEvents.from_date("active", day) for day in (yesterday, today)
    )
    expect(list(now), [2, 5000])
    expect(len(bitmapist.MonthEvents("active", 2025, 3)), 3)
    expect(len(bitmapist.YearEvents("active", 2025)), 3)
    expect(list(before & now & bitmapist.UniqueEvents("paid")), [2])
    expect(list(before ^ now), [1, 5000])
    expect(list(~before), [0, 3, 4, 5, 6, 7])
    bitmapist.unmark_event("active", 2, now=today)
    expect(2 in now, False)
    expect(sorted(bitmapist.get_event_names()), ["active", "paid"])
    bitmapist.delete_temporary_bitop_keys()
    bitmapist.delete_all_events()
    expect(bitmapist.get_redis().dbsize(), 0)


def check_tools(port: int) -> None:
    address = ("-h", HOST, "-p", str(port))
    lines = "".join(f"SETBIT piped {offset * 3} 1\r\n" for offset in range(100_000))
    summary = run("redis-cli", *address, "--pipe", stdin=lines).splitlines()[-1]
    expect(summary, "errors: 0, replies: 100000")
    expect(run("redis-cli", *address, "-3", "BITCOUNT", "piped"), "100000")
    expect(run("redis-cli", *address, stdin="SET a 'b c'\nGET a\n"), "OK\nb c")
    expect(run("redis-cli", *address, "--scan"), "a\npiped")
    assert '"piped" has 37500 bytes' in run("redis-cli", *address, "--bigkeys")

    benchmark = ("redis-benchmark", *address, "-q", "-n", "4000")
    run(*benchmark, "-t", "ping,set,get,incr,mset")
    run(*benchmark, "-P", "16", "SETBIT", "benchmarked", "1", "1")
    expect(run("redis-cli", *address, "GET", "counter:__rand_int__"), "4000")

    run("php", str(Path(__file__).with_name("phpredis.php")), HOST, str(port))


def main() -> None:
    binary, name = sys.argv[1:]
    checks = {
        "redis-py": check_redis_py,
        "bitmapist": check_bitmapist,
        "tools": check_tools,
    }
    with serving(binary) as served:
        checks[name](served.port)
    print(f"{name}: ok")


if __name__ == "__main__":
    main()
