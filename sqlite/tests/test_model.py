"""Compares a bitshelf table with a plain one, which gets the same writes in the same transactions.

`BITSHELF_SEED` and `BITSHELF_ROUNDS` choose another or a longer run. Given a file and a seed, this
script is one of the writers that the test kills.
"""

import os
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

from extension import connect, rows

SEED = int(os.environ.get("BITSHELF_SEED", "1"))
ROUNDS = int(os.environ.get("BITSHELF_ROUNDS", "20"))
KEYS = ["tag:a", "tag:b", "tag:c", "tag:d", "other", "7", ""]
NUMBERS = "with recursive n(i) as (select 1 union all select i + 1 from n where i < {})"


def create(path: Path, journal: str) -> None:
    connection = connect(path)
    connection.executescript(f"""
        pragma journal_mode = {journal};
        create virtual table tags using bitshelf(cache_mib = 8);
        create table plain(key text not null, member integer not null check (member >= 0),
                           primary key (key, member) on conflict ignore) without rowid;
        create table commits(n);
        insert into commits values (0)""")
    connection.close()


def member(rng: random.Random) -> int:
    return rng.randrange(rng.choice([40, 40, 40, 200_000, 2**62]))


def write(connection: sqlite3.Connection, rng: random.Random) -> None:
    key, other, one = rng.choice(KEYS), rng.choice(KEYS), member(rng)
    # The largest of these cannot be undone, and a few of them make the log fold.
    many, spread = NUMBERS.format(rng.choice([5] * 9 + [500, 9000])), 2**49 + one % 999
    moved = f"select key, member + 1 from plain where key = '{key}'"
    choice = rng.choice(
        [f"insert into TABLE(key, member) values ('{key}', {one})"] * 6
        + [
            f"insert into TABLE(key, member) values (7, '{one}'), ('{key}', 3.0)",
            f"{many} insert into TABLE(key, member) select '{key}', i * {spread} from n",
            f"{many} insert into TABLE(key, member) select '{key}', 4 - i from n",
            f"insert or ignore into TABLE(key, member) values ('{key}', -1), ('{key}', {one})",
            f"insert into TABLE(key, member) select '{key}', member from TABLE where key = '{other}' and member < 99",
            f"delete from TABLE where member = {one}",
            f"delete from TABLE where key = '{key}' and member = {one}",
            f"delete from TABLE where key = '{key}' and member > {one}",
            f"delete from TABLE where member > {2**49}",
            f"update or replace TABLE set key = '{other}' where key = '{key}' and member < {one}",
            "shift",
        ]
    )
    if choice == "shift":
        shifted = rows(connection, moved)
        connection.execute("delete from plain where key = ?", [key])
        connection.executemany("insert into plain values (?, ?)", shifted)
        connection.execute("update tags set member = member + 1 where key = ?", [key])
        return
    failures = 0
    for table in rng.sample(["tags", "plain"], 2):
        try:
            connection.execute(choice.replace("TABLE", table))
        except sqlite3.IntegrityError:
            failures += 1
    assert failures != 1, choice


def compare(connection: sqlite3.Connection, rng: random.Random) -> None:
    """Asks both tables one kind of question."""
    a, b, one = rng.choice(KEYS[:6]), rng.choice(KEYS[:6]), member(rng)
    order = rng.choice(["asc", "desc"])
    bound = f"member {rng.choice(['=', '<', '<=', '>', '>='])} {rng.choice([one, one + 0.5, -1])}"
    of_a = f"select member from plain where key = '{a}'"
    of_b = f"select member from plain where key = '{b}'"
    tagged = "from plain where key glob 'tag:*'"
    in_all = f"having count(*) = (select count(distinct key) {tagged})"
    ours, theirs = rng.choice(
        [
            ("select key, member from TABLE order by 1, 2", ""),
            (f"select key, member from TABLE where {bound} order by 1, 2", ""),
            (
                f"select member from TABLE where key = '{a}' and {bound} order by 1 {order}",
                "",
            ),
            (
                f"select count(*) from TABLE where key in ('{a}', '{b}') or member = {one}",
                "",
            ),
            (
                f"select member from tags where tags match '{a} - {b}' and {bound} order by 1 {order}",
                f"{of_a} and {bound} except {of_b} order by 1 {order}",
            ),
            (
                f"select bitshelf_count('tags', '{a} | {b}')",
                f"select count(*) from ({of_a} union {of_b})",
            ),
            (
                "select member from tags('all(tag:*)')",
                f"select member {tagged} group by 1 {in_all} order by 1",
            ),
            (
                f"select key, count from bitshelf_facets('tags', '{a}', 'tag:*')",
                f"select key, count(*) {tagged} and member in ({of_a}) group by 1 order by 2 desc, 1",
            ),
        ]
    )
    found = rows(connection, ours.replace("TABLE", "tags"))
    assert found == rows(connection, theirs or ours.replace("TABLE", "plain")), ours


def compare_whole(connection: sqlite3.Connection) -> None:
    everything = "select key, member from {} order by 1, 2"
    found = rows(connection, everything.format("tags"))
    assert found == rows(connection, everything.format("plain"))


def transact(connection: sqlite3.Connection, rng: random.Random) -> None:
    is_savepoint = rng.random() < 0.3
    connection.execute("savepoint s0" if is_savepoint else "begin immediate")
    # As the first statement, this waits for the other writers.
    connection.execute("update commits set n = n + 1")
    depth = 0
    for _ in range(rng.randrange(12)):
        roll = rng.randrange(20)
        if roll < 11:
            write(connection, rng)
        elif roll < 14:
            compare(connection, rng)
        elif roll < 16:
            depth += 1
            connection.execute(f"savepoint s{depth}")
        elif roll < 18 and (depth or is_savepoint):
            depth = rng.randint(int(not is_savepoint), depth)
            connection.execute(f"rollback to s{depth}")
        elif roll == 18 and depth:
            depth = rng.randint(1, depth) - 1
            connection.execute(f"release s{depth + 1}")
        elif roll == 19:
            # This makes SQLite connect every virtual table anew.
            connection.execute("alter table commits rename to renamed")
            connection.execute("alter table renamed rename to commits")
    connection.execute(rng.choice(["commit", "commit", "rollback"]))


def work_until_killed(path: str, rng: random.Random) -> None:
    connection = connect(path)
    print("ready", flush=True)
    while True:
        transact(connection, rng)
        connection.execute("begin")
        rows(connection, "select n from commits")
        time.sleep(rng.random() / 200)
        compare(connection, rng)
        connection.execute("commit")


class Model(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.rng = random.Random(SEED)

    def test_readers_keep_their_own_state_beside_writers(self) -> None:
        path, rng = self.folder / "app.db", self.rng
        create(path, "wal")
        writers, readers = ([connect(path) for _ in range(2)] for _ in range(2))
        for _ in range(ROUNDS * 25):
            transact(rng.choice(writers), rng)
            reader = rng.choice(readers)
            if not reader.in_transaction:
                reader.execute("begin")
                rows(reader, "select n from commits")
            elif rng.random() < 0.3:
                compare(reader, rng)
                reader.execute("commit")
            if rng.random() < 0.01:
                shutil.rmtree(self.folder / "app.db-tags.bitshelf", ignore_errors=True)
        compare_whole(writers[0])
        folded_at = rows(writers[0], "select min(step) from tags_log")
        self.assertGreater(folded_at[0], 0)

    def test_the_tables_are_equal_after_any_kill(self) -> None:
        for journal in ("wal", "delete"):
            path, rng = self.folder / f"{journal}.db", self.rng
            create(path, journal)
            for _ in range(ROUNDS):
                commands = [
                    [sys.executable, "-B", __file__, str(path), str(rng.random())]
                    for _ in "ab"
                ]
                workers = [
                    subprocess.Popen(it, stdout=subprocess.PIPE) for it in commands
                ]
                for worker in workers:
                    assert worker.stdout is not None
                    worker.stdout.readline()
                for worker in workers:
                    time.sleep(rng.random() / 8)
                    worker.kill()
                    worker.communicate()
                self.assertEqual(
                    [it.returncode for it in workers], [-signal.SIGKILL] * 2
                )
                survivor = connect(path)
                compare_whole(survivor)
                commits = rows(survivor, "select n from commits")[0]
                survivor.close()
            self.assertGreater(commits, ROUNDS / 4)


if __name__ == "__main__":
    work_until_killed(sys.argv[1], random.Random(sys.argv[2]))
