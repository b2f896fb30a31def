"""Times what `cargo bench -p bitshelf-server` leaves out: `SHELF.COUNT` beside pyroaring in the
client's own memory, many clients beside Redis, and erasing a user while another client writes.

It needs `redis-server` and `redis-benchmark`.
"""

import argparse
import array
import csv
import socket
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
from pyroaring import BitMap

USERS, DAYS, ROUNDS = 70_000_000, 12, 24
PAUSE = 0.05


class Client:
    """Sends requests whose replies are short. A client library would add to each time."""

    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port))

    def call(self, *words: bytes | str) -> bytes:
        parts = [word.encode() if isinstance(word, str) else word for word in words]
        body = b"".join(b"$%d\r\n%b\r\n" % (len(part), part) for part in parts)
        self.socket.sendall(b"*%d\r\n%b" % (len(parts), body))
        reply = self.socket.recv(1 << 16)
        if reply.startswith(b"-"):
            raise SystemExit(reply.decode())
        return reply


@contextmanager
def serving(folder: Path, *command: str) -> Iterator[int]:
    """Runs a server that takes `--port`, and yields its port."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = int(probe.getsockname()[1])
    line, quiet = [*command, "--port", str(port)], subprocess.DEVNULL
    with subprocess.Popen(line, cwd=folder, stdout=quiet, stderr=quiet) as server:
        try:
            while server.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.05)
            yield port
        finally:
            server.kill()


def unite(days: list[BitMap]) -> int:
    return len(BitMap.union(*days))


def intersect(days: list[BitMap]) -> int:
    return BitMap.intersection(*days[:-1]).intersection_cardinality(days[-1])


def median_of(count: Callable[[list[int]], int], pause: float) -> tuple[float, list[int]]:
    times, answers = [], []
    for turn in range(ROUNDS):
        days = [(turn * 7 + day) % DAYS for day in range(7)]
        time.sleep(pause)
        start = time.perf_counter()
        answers.append(count(days))
        times.append(time.perf_counter() - start)
    return statistics.median(times), answers


def counts(client: Client, density: float, sign: str, peer: Callable[[list[BitMap]], int]) -> None:
    random, bitmaps = np.random.default_rng(1), []
    for day in range(DAYS):
        bits = random.random(USERS, np.float32) < density
        client.call("SET", f"day:{day}", np.packbits(bits).tobytes())
        bitmaps.append(BitMap(array.array("I", np.flatnonzero(bits).astype(np.uint32).tobytes())))
    client.call("SAVE")

    def ours(days: list[int]) -> int:
        return int(client.call("SHELF.COUNT", sign.join(f"day:{day}" for day in days))[1:])

    for how, pause in [("back to back", 0.0), ("alone", PAUSE)]:
        own, answers = median_of(ours, pause)
        other, expected = median_of(lambda days: peer([bitmaps[day] for day in days]), pause)
        if answers != expected:
            raise SystemExit("the answers differ")
        job = f"`SHELF.COUNT`, {peer.__name__} 7 days at {density:.1%}, {how}"
        print(f"| {job} | {own * 1e3:.2f} ms | {other * 1e3:.2f} ms | {other / own:.2f}× |")


def rate(port: int, clients: int, request: str) -> float:
    flags = f"-p {port} -c {clients} -n 100000 -r 1000 --csv {request}".split()
    done = subprocess.run(["redis-benchmark", *flags], check=True, capture_output=True, text=True)
    return float(next(csv.DictReader(done.stdout.splitlines()))["rps"])


def crowds(ours: int, theirs: int) -> None:
    """The keys are random and not the offsets, since redis-benchmark pads its numbers with zeros."""
    for request in ["SETBIT day:__rand_int__ 7 1", "GETBIT day:__rand_int__ 7"]:
        for clients in (16, 500):
            turns = [[rate(port, clients, request) for port in (ours, theirs)] for _ in range(3)]
            own, other = map(statistics.median, zip(*turns))
            job = f"`{request.split()[0]}`, {clients} clients"
            print(f"| {job} | {own / 1e3:.0f} k/s | {other / 1e3:.0f} k/s | {own / other:.2f}× |")


def beside_a_writer(port: int, job: str, work: Callable[[], object]) -> None:
    writer, waits, is_done = Client(port), [0.0], threading.Event()

    def write() -> None:
        while not is_done.wait(0.001):
            start = time.perf_counter()
            writer.call("INCR", "writes")
            waits.append(time.perf_counter() - start)

    thread = threading.Thread(target=write)
    thread.start()
    start = time.perf_counter()
    try:
        work()
    finally:
        seconds = time.perf_counter() - start
        is_done.set()
        thread.join()
    print(f"{job}: {seconds * 1e3:.0f} ms; the longest other write: {max(waits) * 1e3:.0f} ms")


def erasures(program: str, folder: Path) -> None:
    """5,000 events on 30 days, and users who each have rows in 30 of those keys."""
    with (folder / "log.csv").open("w") as log:
        print("user,time,event", file=log)
        for n in range(1_500_000):
            user = f"anonymous:d{n % 50_021}" if n % 50_021 < 10 else f"u{n % 50_021}"
            print(f"{user},2025-04-{1 + n // 50_000:02}T10:00Z,e{n % 5000}", file=log)
    command = [program, "--db", "events"]
    run = partial(subprocess.run, cwd=folder, check=True, capture_output=True)
    run([*command, "import", "log.csv"])
    with serving(folder, *command, "serve") as port:
        call = Client(port).call
        beside_a_writer(port, "`SHELF.ALIAS`", partial(call, "SHELF.ALIAS", "d1", "u100"))
        beside_a_writer(port, "`SHELF.FORGET`", partial(call, "SHELF.FORGET", "u101"))
        beside_a_writer(port, "`alias`", partial(run, [*command, "alias", "d2", "u102"]))
        beside_a_writer(port, "`forget`, with its purge", partial(run, [*command, "forget", "u103"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bitshelf", type=Path, help="a release build of the command")
    parser.add_argument("job", choices=["counts", "crowds", "erasures"])
    args = parser.parse_args()
    program = str(args.bitshelf.resolve())
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if args.job == "erasures":
            return erasures(program, folder)
        print("| Job | bitshelf | Peer | Ratio |\n|---|--:|--:|--:|")
        with serving(folder, program, "--db", "db", "serve") as port:
            if args.job == "counts":
                counts(Client(port), 0.15, "|", unite)
                counts(Client(port), 0.01, "&", intersect)
                return counts(Client(port), 0.001, "&", intersect)
            synced = ["--appendonly", "yes", "--appendfsync", "always", "--save", ""]
            with serving(folder, "redis-server", "--bind", "127.0.0.1", *synced) as theirs:
                return crowds(port, theirs)


if __name__ == "__main__":
    main()
