"""Copies, damage, changes of schema and refusals."""

import os
import shutil
import sqlite3
import tempfile
import unittest
from pathlib import Path

from extension import connect, rows

MEMBERS = "select member from tags where tags match 'a'"


class Cases(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.path = self.folder / "app.db"
        self.index = self.folder / "app.db-tags.bitshelf"
        self.db = connect(self.path)
        self.db.executescript("""
            create virtual table tags using bitshelf;
            insert into tags values ('a', 1), ('a', 2), ('b', 2)""")

    def test_a_copy_without_its_folder_has_every_row(self) -> None:
        self.assertEqual(rows(self.db, MEMBERS), [1, 2])
        shutil.copy(self.path, self.folder / "copied.db")
        self.db.execute("vacuum into ?", [str(self.folder / "vacuumed.db")])
        self.db.backup(sqlite3.connect(self.folder / "backup.db"))
        for name in ("copied", "vacuumed", "backup"):
            self.assertEqual(rows(connect(self.folder / f"{name}.db"), MEMBERS), [1, 2])

    def test_a_restored_file_is_never_answered_from_a_newer_folder(self) -> None:
        shutil.copy(self.path, self.folder / "old")
        for size in (1, 100_000):
            later = [(n * 999,) for n in range(size)]
            self.db.execute("begin")
            self.db.executemany("insert into tags values ('a', ?)", later)
            self.db.execute("commit")
            self.assertEqual(len(rows(self.db, MEMBERS)), size + 2)
            self.db.close()
            shutil.copy(self.folder / "old", self.path)
            self.db = connect(self.path)
            # The restored file takes the same number of steps, but other ones.
            self.db.executescript("insert into tags values ('a', 5)")
            self.assertEqual(rows(self.db, MEMBERS), [1, 2, 5])
            self.db.execute("delete from tags where member = 5")

    def test_a_damaged_folder_is_an_error_until_it_is_rebuilt(self) -> None:
        rows(self.db, MEMBERS)
        self.db.close()
        for file in self.index.iterdir():
            file.write_bytes(b"x" * file.stat().st_size)
        db = connect(self.path)
        with self.assertRaisesRegex(sqlite3.OperationalError, "VALUES \\('rebuild'\\)"):
            rows(db, MEMBERS)
        db.execute("insert into tags values ('a', 3)")
        db.execute("insert into tags(tags) values ('rebuild')")
        self.assertEqual(rows(db, MEMBERS), [1, 2, 3])

    def test_a_changed_log_is_an_error(self) -> None:
        self.db.execute("update tags_log set changes = x'010161010700' where step = 1")
        with self.assertRaisesRegex(sqlite3.DatabaseError, "damaged"):
            rows(self.db, MEMBERS)

    def test_changes_of_schema_follow_the_transaction(self) -> None:
        self.db.executescript("""
            begin; insert into tags values ('a', 3); savepoint s;
            drop table tags;
            create virtual table tags using bitshelf; insert into tags values ('a', 9)""")
        self.assertEqual(rows(self.db, MEMBERS), [9])
        self.db.execute("insert into tags values ('a', 10)")
        self.db.execute("rollback to s")
        self.db.execute("insert into tags values ('a', 4)")
        self.db.execute('alter table tags rename to [odd "{name}"/..]')
        self.db.execute("commit")
        renamed = 'odd "{name}"/..'
        self.assertEqual(rows(self.db, "select bitshelf_count(?, 'a')", renamed), [4])
        self.assertEqual(
            rows(self.db, f"select member from [{renamed}]('a')"), [1, 2, 3, 4]
        )
        self.db.execute(f"drop table [{renamed}]")
        self.assertEqual(rows(self.db, "select name from sqlite_master"), [])
        self.assertEqual(os.listdir(self.folder), ["app.db"])

    def test_a_table_that_is_rolled_back_takes_its_writes_along(self) -> None:
        create = "create virtual table new using bitshelf"
        self.db.executescript(f"""
            begin; savepoint s; {create}; insert into new values ('a', 1); rollback to s;
            {create}; insert into new values ('a', 2); commit""")
        self.assertEqual(rows(self.db, "select * from new"), [("a", 2)])

    def test_a_full_file_loses_no_write_in_silence(self) -> None:
        self.db.execute("pragma max_page_count = 1")
        self.db.execute("begin")
        self.db.executemany(
            "insert into tags values ('a', ?)", [(n * 999,) for n in range(9999)]
        )
        with self.assertRaisesRegex(sqlite3.OperationalError, "full"):
            self.db.execute("insert into tags values ('a', 7), ('a', 8)")
        with self.assertRaises(sqlite3.OperationalError):
            self.db.execute("commit")
        self.assertEqual(rows(self.db, MEMBERS), [1, 2])

    def test_triggers_and_joins_work_and_the_last_row_id_is_left_alone(self) -> None:
        self.db.executescript("""
            pragma trusted_schema = off;
            create table photos(id integer primary key, tag);
            create trigger tagged after insert on photos
                begin insert into tags values (new.tag, new.id); end;
            create trigger gone after delete on photos
                begin delete from tags where member = old.id; end;
            insert into photos values (2, 'c'), (40, 'a');
            delete from photos where id = 2;
            insert into tags values ('b', 40)""")
        self.assertEqual(
            rows(self.db, "select last_insert_rowid(), changes()"), [(40, 1)]
        )
        joined = "select id, key from photos join tags on member = id order by 2"
        self.assertEqual(rows(self.db, joined), [(40, "a"), (40, "b")])
        matched = "select member from tags, photos where tags match tag order by 1"
        self.assertEqual(rows(self.db, matched), [1, 40])
        caseless = "select count(*) from tags where key = 'A' collate nocase"
        self.assertEqual(rows(self.db, caseless), [2])

    def test_a_database_in_memory_has_its_index_there(self) -> None:
        self.db.executescript("""
            attach ':memory:' as aux;
            create virtual table aux.tags using bitshelf;
            create virtual table temp.brief using bitshelf;
            create virtual table secret using bitshelf(folder=no)""")
        for member, table in enumerate(["aux.tags", "brief", "secret"]):
            self.db.execute(f"insert into {table} values ('a', {member})")
            facets = rows(self.db, "select * from bitshelf_facets(?, 'a', '*')", table)
            self.assertEqual(facets, [("a", 1)])
        self.assertEqual(os.listdir(self.folder), ["app.db"])

    def test_the_folder_is_as_private_as_the_file(self) -> None:
        self.path.chmod(0o640)
        rows(self.db, MEMBERS)
        self.assertEqual(self.index.stat().st_mode & 0o777, 0o750)

    def test_a_reader_that_may_write_nothing_gets_its_answer(self) -> None:
        self.db.close()
        self.path.chmod(0o444)
        self.folder.chmod(0o555)
        reader, is_root = connect(f"file:{self.path}?mode=ro"), os.geteuid() == 0
        try:
            if is_root:
                os.seteuid(65534)
            self.assertEqual(rows(reader, MEMBERS), [1, 2])
        finally:
            if is_root:
                os.seteuid(0)
            self.folder.chmod(0o700)
        self.assertFalse(self.index.exists())

    def test_mistakes_are_named(self) -> None:
        self.db.execute("create table plain(x)")
        for sql, cause in [
            ("insert into tags values ('a', 3), ('a', -1)", "whole number"),
            ("insert into tags values ('a', 1.5)", "whole number"),
            ("insert into tags values ('a', 'x')", "whole number"),
            ("insert into tags values (null, 1)", "must be text"),
            ("insert into tags values (hex(zeroblob(40000)), 1)", "64 KiB"),
            ("update tags set member = member - 2", "whole number"),
            ("insert into tags(tags) values ('other')", "rebuild"),
            ("select * from tags where tags match 'a &'", "a &|expected"),
            ("select * from tags where tags match 'a' and key = 'b'", "no one key"),
            ("delete from tags where tags match 'a'", "member IN"),
            ("select bitshelf_count('plain', 'a')", "not a bitshelf table"),
            ("select * from bitshelf_facets('none', 'a', '*')", "no such table"),
            ("select * from bitshelf_facets('tags', 'a')", "takes a table's name"),
            (
                "create virtual table t using bitshelf(name, id)",
                "always key and member",
            ),
        ]:
            with self.subTest(sql), self.assertRaisesRegex(sqlite3.Error, cause):
                rows(self.db, sql)
        self.assertEqual(
            rows(self.db, "select * from tags"), [("a", 1), ("a", 2), ("b", 2)]
        )
