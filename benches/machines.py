"""Times `merge` beside importing the same logs, an updated backup, and a standby's lag.

Usage: machines.py BITSHELF FOLDER logs|merge|backup|follow [text|integer]

`logs` comes first. It writes 20 devices' logs and databases into FOLDER, which takes 5 GB.
`follow` needs `backup` to have run, and `redis-benchmark` on the path.
"""

import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

DEVICES = 20
ROWS = 5_000_000
# Each device draws from a million users, and shares half of them with the next.
USERS = 1_000_000
BINARY, FOLDER = sys.argv[1], Path(sys.argv[2])
LOGS = [FOLDER / f"{n}.csv" for n in range(DEVICES)]
DATABASES = [FOLDER / f"{n}.db" for n in range(DEVICES)]
OFFICE = FOLDER / "merged.db"


def run(database: Path, *words: str | Path) -> str:
    """Runs a command, and says what it took."""
    start = time.perf_counter()
    quiet = subprocess.DEVNULL
    child = subprocess.Popen([BINARY, "--db", database, *words], stdout=quiet)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, words
    seconds, written = time.perf_counter() - start, usage.ru_oublock * 512 / 1e6
    return f"{seconds:.2f} s, {usage.ru_maxrss >> 10} MiB of memory, {written:.1f} MB written"


def fresh(name: str) -> Path:
    shutil.rmtree(FOLDER / name, ignore_errors=True)
    return FOLDER / name


def report(database: Path) -> bytes:
    return subprocess.check_output([BINARY, "--db", database, "retention", "*"])


def write_log(path: Path, seed: int, rows: int, first_user: int, days: str) -> None:
    number = f"({first_user} + hash(i, {seed}, 1) % {USERS})"
    user = number if "integer" in sys.argv else f"'u' || hex(hash({number}))"
    duckdb.sql(f"""COPY (
        SELECT {user} AS user, DATE '2025-01-01' + ({days})::INT AS time,
            ['view', 'view', 'cart', 'buy'][(1 + hash(i, {seed}, 2) % 4)::INT] AS event
        FROM range({rows}) AS rows(i)) TO '{path}'""")


def logs() -> None:
    FOLDER.mkdir(exist_ok=True)
    for n, log in enumerate(LOGS):
        write_log(log, n, ROWS, n * USERS // 2, f"i * 31 // {ROWS}")
        run(fresh(DATABASES[n].name), "import", "--days-only", log)


def merge() -> None:
    imported = fresh("imported.db")
    print("import:", run(imported, "import", "--days-only", *LOGS))
    print("merge:", run(fresh(OFFICE.name), "merge", *DATABASES))
    print("merge again:", run(OFFICE, "merge", *DATABASES))
    assert report(OFFICE) == report(imported)


def backup() -> None:
    """The change is another day with 1% as many rows, a tenth of them from new users."""
    source, copy, day = fresh("source.db"), fresh("copy.db"), FOLDER / "day.csv"
    run(OFFICE, "backup", source)
    print("first backup:", run(source, "backup", copy))
    write_log(day, 99, DEVICES * ROWS // 100, int(USERS * (DEVICES / 2 - 0.35)), "31")
    run(source, "import", "--days-only", day)
    print("updated backup:", run(source, "backup", copy))
    assert report(copy) == report(source)


class Client:
    def __init__(self, port: int) -> None:
        self.stream = socket.create_connection(("127.0.0.1", port)).makefile("rwb")

    def ask(self, requests: bytes) -> bytes:
        """Returns the first line of the last reply."""
        self.stream.write(requests)
        self.stream.flush()
        return [self.stream.readline() for _ in range(requests.count(b"\n"))][-1]

    def bytes_sent(self) -> int:
        text = self.stream.read(int(self.ask(b"INFO stats\n")[1:]) + 2)
        return int(text.split(b"total_net_output_bytes:")[1].split()[0])


@contextmanager
def serving(database: Path, *flags: str) -> Iterator[int]:
    command = [BINARY, "--db", str(database), "serve", "--port", "0", *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as server:
        assert server.stderr is not None
        try:
            yield int(server.stderr.readline().rsplit(b":", 1)[1])
        finally:
            server.terminate()


def follow() -> None:
    """The lag is from a write's reply to the first read of it on the standby."""
    source = fresh("source.db")
    run(OFFICE, "backup", source)
    with serving(source) as port:
        start, url = time.perf_counter(), f"redis://127.0.0.1:{port}"
        with serving(fresh("copy.db"), "--follow", url) as standby_port:
            primary, standby = Client(port), Client(standby_port)
            whole = primary.bytes_sent()
            print(
                f"first copy: {time.perf_counter() - start:.2f} s, {whole / 1e6:.1f} MB sent"
            )

            def lag() -> float:
                mark = int(primary.ask(b"INCR marks\n")[1:])
                start = time.perf_counter()
                primary.ask(b"SETBIT mark %d 1\n" % mark)
                while standby.ask(b"GETBIT mark %d\n" % mark) != b":1\r\n":
                    time.sleep(0.002)
                return (time.perf_counter() - start) * 1000

            run(source, "import", "--days-only", FOLDER / "day.csv")
            print(
                f"after the day: {lag():.0f} ms, {(primary.bytes_sent() - whole) / 1e6:.1f} MB sent"
            )

            load = f"redis-benchmark -h 127.0.0.1 -p {port} -P 1000 -c 1 -l -r 10000000 SHELF.TRACK visit __rand_int__"
            with subprocess.Popen(load.split(), stdout=subprocess.DEVNULL) as writer:
                lags, end = [], time.perf_counter() + 8
                while time.perf_counter() < end:
                    lags.append(lag())
                writer.terminate()
            lags.sort()
            print(
                f"under load: median {lags[len(lags) // 2]:.0f} ms, longest {lags[-1]:.0f} ms"
            )


{"logs": logs, "merge": merge, "backup": backup, "follow": follow}[sys.argv[3]]()
