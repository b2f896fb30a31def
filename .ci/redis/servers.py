"""Servers on free loopback ports, for the checks in this folder."""

import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

HOST = "127.0.0.1"


def expect(found: object, wanted: object) -> None:
    assert found == wanted, f"{found!r} is not {wanted!r}"


def run(*command: str | Path, stdin: str = "") -> str:
    """The output of a command that must succeed."""
    done = subprocess.run(
        command, input=stdin, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, f"{command}: {done.stderr}"
    return done.stdout.strip()


@dataclass
class Served:
    port: int
    database: Path
    process: subprocess.Popen[str]


@contextmanager
def serving(
    binary: str, *flags: str | Path, database: Path | None = None
) -> Iterator[Served]:
    """Serves a database, by default a new one, and expects a clean exit on SIGTERM."""
    with tempfile.TemporaryDirectory() as folder:
        database = database or Path(folder, "db")
        command = [binary, "--db", database, "serve", "--port", "0", *flags]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
            try:
                assert server.stderr is not None
                port = int(server.stderr.readline().rsplit(":", 1)[1])
                yield Served(port, database, server)
            finally:
                server.terminate()
        expect(server.returncode, 0)


@contextmanager
def listening(*command: str | Path) -> Iterator[int]:
    """Runs another program's server. `PORT` in its arguments stands for a free port."""
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    words = [str(word).replace("PORT", str(port)) for word in command]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(words, stdout=quiet, stderr=quiet) as server:
        try:
            while True:
                assert server.poll() is None, f"{words} ended"
                with socket.socket() as client:
                    if client.connect_ex((HOST, port)) == 0:
                        break
                time.sleep(0.02)
            yield port
        finally:
            server.kill()


REDIS = ("redis-server", "--bind", HOST, "--save", "")
