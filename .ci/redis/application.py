"""An application as Redis shops write them, run on Redis and on bitshelf.

Usage: application.py BITSHELF

It maps ids to offsets in a hash, records logins in Lua batches, and splits each day into shards.
Both servers must give it the same replies, also after a migration in mid-life, and bitshelf's
reports on its keys must equal a model's.
"""

import csv
import random
import sys
import tempfile
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import redis
from servers import HOST, REDIS, expect, listening, run, serving

SHARDS = 8
USERS = 3000
DAYS = [date(2025, 2, 1) + timedelta(days=n) for n in range(10)]
PATTERN = "login:%Y%m%d:{shard}"

RECORD_BATCH = """
local batch, new = cjson.decode(ARGV[1]), 0
for _, id in ipairs(batch.ids) do
    local offset = redis.call('HGET', KEYS[1], id)
    if not offset then
        offset = redis.call('INCR', KEYS[2])
        redis.call('HSET', KEYS[1], id, offset)
    end
    local shard = batch.day .. ':' .. bit.band(offset, 7)
    new = new + 1 - redis.call('SETBIT', shard, bit.rshift(offset, 3), 1)
end
return new
"""

Logins = dict[date, list[str]]


class Application:
    def __init__(self, port: int) -> None:
        # redis-py types each reply as "this or an awaitable".
        self.redis: Any = redis.Redis(host=HOST, port=port)
        self.record_batch = self.redis.register_script(RECORD_BATCH)

    def record_one(self, day: str, user: str) -> object:
        if self.redis.hexists("ids", user):
            offset = int(self.redis.hget("ids", user))
        else:
            offset = self.redis.incr("last offset")
            self.redis.hset("ids", user, offset)
        return self.redis.setbit(f"{day}:{offset % SHARDS}", offset // SHARDS, 1)

    def live(self, logins: Logins, days: list[date]) -> list[object]:
        """Returns the replies that it got."""
        replies: list[object] = []
        for when in days:
            day, users = f"login:{when:%Y%m%d}", logins[when]
            with self.redis.lock("nightly job", timeout=60):
                replies += [self.record_one(day, user) for user in users[:30]]
                for start in range(30, len(users), 200):
                    ids = '", "'.join(users[start : start + 200])
                    batch = f'{{"day": "{day}", "ids": ["{ids}"]}}'
                    replies.append(self.record_batch(["ids", "last offset"], [batch]))
            replies += [self.redis.get(f"{day}:{shard}") for shard in range(SHARDS)]
            replies.append(self.redis.hincrby("totals", day, len(users)))
        return [*replies, self.redis.hgetall("ids"), dict(self.redis.hscan_iter("ids"))]


def check_reports(binary: str, database: Path, logins: Logins) -> None:
    def report(*words: str) -> list[dict[str, str]]:
        text = run(binary, "--db", database, *words, "--format", "csv")
        return list(csv.DictReader(text.splitlines()))

    users = {day: set(logins[day]) for day in DAYS}
    daily = [int(row["users"]) for row in report("active", PATTERN)]
    expect(daily, [len(users[day]) for day in DAYS])
    everyone = set[str]().union(*users.values())
    (month,) = report("active", PATTERN, "--by", "month")
    expect(int(month["users"]), len(everyone))

    mapping = ("--id-map", "ids", "--shards", f"mod:{SHARDS}")
    for user in sorted(everyone)[::400]:
        (row,) = report("user", user, PATTERN, *mapping)
        expect(row["days"].split(), [str(day) for day in DAYS if user in users[day]])


def main() -> None:
    (binary,) = sys.argv[1:]
    draw = random.Random(1)
    ids = [f"{draw.getrandbits(62)}" if n % 2 else f"u{n}@x.org" for n in range(USERS)]
    logins = {day: draw.choices(ids, k=1200) for day in DAYS}
    early, late = DAYS[:6], DAYS[6:]

    with (
        tempfile.TemporaryDirectory() as folder,
        listening(*REDIS, "--dir", folder, "--port", "PORT") as redis_port,
    ):
        original, moved = Application(redis_port), Path(folder, "db")
        early_replies = original.live(logins, early)
        run(binary, "--db", moved, "migrate", f"redis://{HOST}:{redis_port}")
        late_replies = original.live(logins, late)

        with serving(binary) as served:
            application = Application(served.port)
            expect(application.live(logins, early), early_replies)
            expect(application.live(logins, late), late_replies)
            check_reports(binary, served.database, logins)
        with serving(binary, database=moved) as served:
            expect(Application(served.port).live(logins, late), late_replies)
            check_reports(binary, moved, logins)
    print("application: ok")


if __name__ == "__main__":
    main()
