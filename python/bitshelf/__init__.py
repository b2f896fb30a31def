"""An embedded, crash-safe, compressed bitmap database.

>>> with bitshelf.open("activity.db") as db:
...     db.set_many("login:2025-01-01", [1, 2, 3])
...     db.set_many("login:2025-01-02", [2, 3, 4])
...     db.count("all(login:*)")
3
3
2
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from ._native import VERSION, Array, escape, salvage
from .database import Database, Snapshot, Transaction, open
from .errors import (
    BusyError,
    DamagedError,
    Error,
    InputError,
    InvalidError,
    MisuseError,
    NotFoundError,
    StorageError,
    UnknownOutcomeError,
)
from .expr import Expr, all_of, any_of, at_least, exactly, key, span, value
from .importing import ImportSummary
from .table import Table

__version__ = VERSION
__all__ = [
    "Array",
    "BusyError",
    "DamagedError",
    "Database",
    "Error",
    "Expr",
    "ImportSummary",
    "InputError",
    "InvalidError",
    "MisuseError",
    "NotFoundError",
    "Snapshot",
    "StorageError",
    "Table",
    "Transaction",
    "UnknownOutcomeError",
    "all_of",
    "any_of",
    "at_least",
    "escape",
    "exactly",
    "key",
    "open",
    "salvage",
    "span",
    "value",
]

if TYPE_CHECKING:
    from . import spark as spark
else:

    def __getattr__(name: str) -> ModuleType:
        # Only those who use `bitshelf.spark` need PySpark, or wait for it to load.
        if name == "spark":
            return importlib.import_module(".spark", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
