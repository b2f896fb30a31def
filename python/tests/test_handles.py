"""Closed handles, threads, forks and signals. None may crash the interpreter or lose a write."""

import itertools
import multiprocessing
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pytest
from support import log

import bitshelf
from bitshelf import Database, MisuseError

# A union that takes far longer than any test waits.
ENDLESS = "atleast(2, " + ", ".join(f"wide - range({n}..{n + 1})" for n in range(3000)) + ")"


def test_a_transaction_commits_or_rolls_back(db: Database) -> None:
    with db.transaction() as tx:
        tx.set("k", 1)
        with pytest.raises(bitshelf.InvalidError):
            tx.set("k", -1)
        assert (tx.count("k"), db.count("k")) == (1, 0)
    with pytest.raises(KeyError), db.transaction() as tx:
        tx.set("k", 2)
        raise KeyError
    with pytest.raises(MisuseError, match="has ended"):
        tx.set("k", 3)
    with pytest.warns(RuntimeWarning, match="without a commit"):
        db.transaction().set("k", 4)
    db.set("k", 5)
    assert db.offsets("k").to_list() == [1, 5]


def test_closed_and_read_only_handles(db: Database) -> None:
    with db.snapshot() as closed:
        snapshot, reader = db.snapshot(), bitshelf.open(db.path, read_only=True)
    with pytest.raises(MisuseError, match="snapshot is closed"):
        closed.count("k")
    with pytest.raises(MisuseError, match="read-only"):
        reader.set("k", 1)
    db.close()
    for call in (lambda: db.get("k", 1), lambda: snapshot.count("k"), db.transaction):
        with pytest.raises(MisuseError, match="database is closed"):
            call()
    with pytest.raises(bitshelf.NotFoundError):
        bitshelf.open(db.path / "missing", create=False)


def test_a_transaction_belongs_to_its_thread(db: Database) -> None:
    with ThreadPoolExecutor() as pool:
        with db.transaction() as tx:
            tx.set("k", 1)
            for call in (lambda: tx.set("k", 2), tx.commit):
                with pytest.raises(MisuseError, match="thread that began it"):
                    pool.submit(call).result()
            for write in (lambda: db.set("k", 3), db.transaction, db.close):
                with pytest.raises(MisuseError, match="has a transaction open"):
                    write()
            # It waits without the GIL, or this thread could never commit.
            waiting = pool.submit(db.set, "k", 4)
            time.sleep(0.05)
        assert waiting.result()
    assert db.offsets("k").to_list() == [1, 4]


def test_a_fork_has_the_database_but_not_its_transactions(db: Database) -> None:
    snapshot, tx = db.snapshot(), db.transaction()
    tx.set("k", 1)

    def child() -> None:
        for call in (lambda: tx.set("k", 2), tx.commit, lambda: snapshot.count("k")):
            with pytest.raises(MisuseError, match="fork"):
                call()
        db.set("k", 3)
        db.close()

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    tx.commit()
    process.join()
    db.set("k", 4)
    assert (process.exitcode, db.offsets("k").to_list()) == (0, [1, 3, 4])


def add_one(db: Database, user: int) -> None:
    with db.transaction() as tx:
        tx.set("seen", user)
        tx.set_value("visits", 0, (tx.value("visits", 0) or 0) + 1)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_pool_shares_one_database(tmp_path: Path, method: str) -> None:
    with bitshelf.open(tmp_path, timeout=60) as db:
        with multiprocessing.get_context(method).Pool(3) as pool:
            pool.starmap(add_one, [(db, user) for user in range(60)])
        assert db.count("seen") == db.value("visits", 0) == 60


def test_gunicorn_workers_share_one_database(tmp_path: Path) -> None:
    (tmp_path / "site_app.py").write_text(
        "import bitshelf\n"
        "db = bitshelf.open('site.db', timeout=60)\n"
        "def app(request, start):\n"
        "    db.track('visit', request['PATH_INFO'])\n"
        "    start('200 OK', [])\n"
        "    return []\n"
    )
    with socket.create_server(("127.0.0.1", 0)) as listener:
        flags = [
            "--preload",
            "--workers=3",
            "--no-control-socket",
            f"--bind=fd://{listener.fileno()}",
        ]
        line = [sys.executable, "-m", "gunicorn", *flags, "site_app:app"]
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        client = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with subprocess.Popen(line, cwd=tmp_path, pass_fds=[listener.fileno()]) as server:
            try:
                with ThreadPoolExecutor(6) as pool:
                    list(
                        pool.map(lambda n: client.open(f"{url}{n}", timeout=120).close(), range(90))
                    )
            finally:
                server.terminate()
    assert bitshelf.open(tmp_path / "site.db").active("visit", by="total")["users"][0] == 90


def test_late_syncing_is_flushed_on_exit(tmp_path: Path) -> None:
    # The thread keeps the database from ever being collected.
    script = (
        "import bitshelf, threading, time\n"
        "db = bitshelf.open('.', durability='close')\n"
        "threading.Thread(target=lambda db: time.sleep(999), args=[db], daemon=True).start()\n"
        "db.set('k', 1)\n"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert bitshelf.open(tmp_path).get("k", 1)


@contextmanager
def interrupted() -> Iterator[None]:
    """Presses Ctrl-C from a thread, which can run only if the call has released the GIL."""
    timer = threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT])
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            yield
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, handler)


def test_ctrl_c_ends_a_wait_for_a_writer(db: Database) -> None:
    with bitshelf.open(db.path, timeout=600) as other, db.transaction(), interrupted():
        other.set("k", 1)
    assert not db.get("k", 1)


def endless_log() -> pa.RecordBatchReader:
    rows = log(5)
    return pa.RecordBatchReader.from_batches(rows.schema, itertools.cycle(rows.to_batches()))


def test_ctrl_c_ends_an_import(db: Database) -> None:
    with interrupted():
        db.import_events(endless_log())
    assert len(db.keys()) == 0 and db.set("k", 1)


def test_ctrl_c_ends_an_import_that_waits_for_input(db: Database, tmp_path: Path) -> None:
    def silence() -> Iterator[pa.RecordBatch]:
        time.sleep(600)
        yield from ()

    os.mkfifo(tmp_path / "pipe")
    for source in (tmp_path / "pipe", pa.RecordBatchReader.from_batches(log(5).schema, silence())):
        with interrupted():
            db.import_events(source)
    assert db.set("k", 1)


def test_an_input_runs_on_the_callers_thread_and_cannot_write(db: Database) -> None:
    def batches() -> Iterator[pa.RecordBatch]:
        assert threading.current_thread() is threading.main_thread()
        with pytest.raises(MisuseError, match="an import running"):
            db.set("k", 1)
        yield from log(5).to_batches()

    assert db.import_events(pa.RecordBatchReader.from_batches(log(5).schema, batches())).rows


def test_ctrl_c_ends_a_close_that_waits_for_another_thread(db: Database) -> None:
    with ThreadPoolExecutor(1) as pool:
        tx = pool.submit(db.transaction).result()
        with interrupted():
            db.close()
        pool.submit(tx.commit).result()


def test_progress_is_reported_and_can_stop_an_import(db: Database) -> None:
    def stop(done: int, total: int | None) -> None:
        raise LookupError(done > 0, total)

    with pytest.raises(LookupError, match="True, None"):
        db.import_events(endless_log(), progress=stop)


def test_ctrl_c_spares_a_snapshot_but_not_a_half_done_write(db: Database) -> None:
    db.set_range("wide", 0, 2**34)
    with db.snapshot() as snapshot:
        with interrupted():
            snapshot.count(ENDLESS)
        assert snapshot.count("wide") == 2**34
    with pytest.raises(MisuseError, match="interrupted"), db.transaction() as tx:
        tx.set("k", 1)
        with interrupted():
            tx.store("slow", ENDLESS)
    assert db.keys().to_list() == ["wide"]


def test_a_database_in_memory_is_new_each_time_and_stays_in_its_process(tmp_path: Path) -> None:
    with bitshelf.open(":memory:") as db, bitshelf.open(":memory:") as other:
        db.set(b"a*\xff", 7)
        db.release_memory()
        assert (db.count(bitshelf.key(b"a*\xff")), len(other.keys())) == (1, 0)
        assert len(db.keys(bitshelf.escape(b"a*") + b"?")) == 1
        with pytest.raises(bitshelf.MisuseError, match="in memory"):
            pickle.dumps(db)
        db.backup(tmp_path / "saved.db")
    with bitshelf.open(tmp_path / "saved.db") as saved:
        assert saved.get(b"a*\xff", 7)


def test_closing_leaves_a_forgotten_user_in_no_file(tmp_path: Path) -> None:
    def is_stored() -> bool:
        return any(b"quirinus" in file.read_bytes() for file in (tmp_path / "db").iterdir())

    with bitshelf.open(tmp_path / "db") as db:
        db.set_ids("email:quirinus", ["quirinus"])
        with db.transaction() as tx:
            tx.forget(["quirinus"])
        assert is_stored()
    assert not is_stored()
