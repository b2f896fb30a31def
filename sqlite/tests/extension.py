"""What the extension's tests share. `BITSHELF_SQLITE` names the library."""

import os
import sqlite3
from pathlib import Path
from typing import Any

LIBRARY = os.environ["BITSHELF_SQLITE"]


def connect(path: Path | str) -> sqlite3.Connection:
    """A connection that begins no transaction by itself."""
    connection = sqlite3.connect(path, isolation_level=None, timeout=60, uri=True)
    connection.enable_load_extension(True)
    connection.load_extension(LIBRARY)
    return connection


def rows(connection: sqlite3.Connection, sql: str, *values: object) -> list[Any]:
    """A query's rows, or its values if it has one column."""
    found = connection.execute(sql, values).fetchall()
    return [row[0] if len(row) == 1 else row for row in found]
