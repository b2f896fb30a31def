"""Times the extension beside a plain table with two indexes, and checks that the answers are equal.

Usage: BITSHELF_SQLITE=target/release/libbitshelf_sqlite python3 bench.py [ITEMS]

Each item has five of 300 tags, of which some are far more common than others. Both sides use WAL,
`synchronous=FULL` and a cache of 256 MiB.
"""

import sqlite3
import statistics
import sys
import tempfile
import time
from pathlib import Path

from extension import connect, rows

ITEMS = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000
FILTERS = 5
# Each filter is a different tenth of the items.
SOURCE = f"""
    create temp table source as
    with recursive n(i) as (select 0 union all select i + 1 from n where i < {ITEMS * 5 - 1}),
    drawn as (select i, (i * i % 1000003 * 7919 + i) % 3600 as r from n)
    select 'tag:' || (i % 5 * 60 + r * r / 216000) as key, i / 5 as member from drawn"""
FILTER = f"""
    with recursive n(i) as (select 0 union all select i + 1 from n where i < {ITEMS - 1})
    insert into tags(key, member) select 'filter:' || ?1, i from n
    where (i * i % 999983 * 31 + i) % 10 = ?1"""
LOAD = "insert into tags(key, member) select key, member from source"
# SQLite is fastest if it sorts the rows first, and builds its second index afterwards.
PLAIN = f"""
    create table tags(key text, member integer, primary key (key, member)) without rowid;
    begin; {LOAD} order by 1, 2; create index by_member on tags(member, key); commit"""
# The query brings the index up to date, which is part of the work.
SHELF = f"""
    create virtual table tags using bitshelf(cache_mib = 256);
    {LOAD}; select bitshelf_count('tags', 'tag:0')"""
PLAIN_FACETS = """
    select other.key, count(*) from tags as chosen cross join tags as other using (member)
    where chosen.key = ? and +other.key glob 'tag:*' group by 1 order by 2 desc, 1"""
SHELF_FACETS = "select key, count from bitshelf_facets('tags', ?, 'tag:*')"


def measure(folder: Path, load: str, facets: str) -> tuple[float, float, object]:
    db: sqlite3.Connection = connect(folder / "app.db")
    db.executescript(f"""
        pragma journal_mode = wal; pragma synchronous = full; pragma cache_size = -262144;
        pragma temp_store = memory; pragma threads = 2; {SOURCE}""")
    start = time.perf_counter()
    db.executescript(load)
    loading = time.perf_counter() - start
    for number in range(FILTERS):
        db.execute(FILTER, [number])
    rows(db, facets, "filter:0")
    answers, times = [], []
    for number in range(FILTERS):
        start = time.perf_counter()
        answers.append(rows(db, facets, f"filter:{number}"))
        times.append(time.perf_counter() - start)
    db.close()
    in_file = (folder / "app.db").stat().st_size
    beside = sum(file.stat().st_size for file in folder.glob("*/*"))
    median = statistics.median(times)
    print(
        f"load {loading:.2f} s, facets {median * 1000:.2f} ms, {in_file:,} + {beside:,} bytes"
    )
    return loading, median, answers


with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
    plain = measure(Path(first), PLAIN, PLAIN_FACETS)
    shelf = measure(Path(second), SHELF, SHELF_FACETS)
assert plain[2] == shelf[2]
print(f"load {plain[0] / shelf[0]:.1f}x, facets {plain[1] / shelf[1]:.0f}x")
