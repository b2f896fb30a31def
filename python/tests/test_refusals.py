"""Runs the table of refusals through Python, and through the C library that is built beside it."""

import ctypes
import os
import warnings
from collections.abc import Callable
from ctypes import byref, c_bool, c_char_p, c_int64, c_size_t, c_uint64, c_void_p
from pathlib import Path

import pytest
from support import ROOT

import bitshelf

PARAGRAPHS = (ROOT / "cli/tests/refusals.txt").read_text().split("\n\n")[1:]
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"))
C_LIBRARY = TARGET / "debug/libbitshelf_capi.so"
VISITOR = ctypes.CFUNCTYPE(c_bool, c_void_p, c_void_p, c_size_t)
each_paragraph = pytest.mark.parametrize("paragraph", PARAGRAPHS, ids=lambda it: it.split("\n")[0])


def run(paragraph: str, call: Callable[[list[str]], object]) -> None:
    for line in (line for line in paragraph.splitlines() if not line.startswith("#")):
        request, _, cause = line.partition(" !! ")
        request, _, answer = request.partition(" => ")
        words = request.split(" ", {"count": 1, "ids": 1, "store": 2}.get(request.split()[0], -1))
        if cause:
            with pytest.raises(bitshelf.InvalidError) as refusal:
                call(words)
            assert cause in str(refusal.value), line
        else:
            outcome = call(words)
            assert answer in ("", str(outcome)), line


@each_paragraph
def test_python(db: bitshelf.Database, paragraph: str) -> None:
    calls: dict[str, Callable[..., object]] = {
        "set": lambda key, offset: db.set(key, int(offset)),
        "set-range": lambda key, start, stop: db.set_range(key, int(start), int(stop)),
        "write-bytes": lambda key, text: db.write_bytes(key, 0, text.encode()),
        "set-counter": lambda key, kind, at, value: db.set_field(key, kind, int(at), int(value)),
        "set-value": lambda key, offset, value: db.set_value(key, int(offset), int(value)),
        "set-id": lambda key, user: db.set_ids(key, [user]),
        "clear-id": lambda key, user: db.clear_ids(key, [user]),
        "has-id": lambda key, user: int(db.has_id(key, user)),
        "ids": lambda expr: " ".join(db.ids(expr)),
        "declare": lambda key, ids=None: db.declare(key, ids=ids),
        "forget": lambda user: db.forget([user]),
    }
    with warnings.catch_warnings(action="ignore"):
        run(paragraph, lambda words: (calls.get(words[0]) or getattr(db, words[0]))(*words[1:]))


class Bytes(ctypes.Structure):
    _fields_ = (("data", c_char_p), ("length", c_size_t))


@pytest.mark.skipif(not C_LIBRARY.exists(), reason="the C library has not been built")
@each_paragraph
def test_c(paragraph: str) -> None:
    library, db = ctypes.CDLL(str(C_LIBRARY)), c_void_p()
    library.bitshelf_message.restype = c_char_p

    def c(name: str, *arguments: object) -> None:
        """Passes each text with its length, and each integer as 64 bits."""
        passed: list[object] = []
        for it in arguments:
            if isinstance(it, str):
                passed += [it.encode(), c_size_t(len(it))]
            else:
                passed.append(c_uint64(it) if isinstance(it, int) else it)
        status = getattr(library, f"bitshelf_{name}")(*passed)
        assert status in (0, 1), library.bitshelf_message()
        if status:
            raise bitshelf.InvalidError(library.bitshelf_message().decode())

    def call(words: list[str]) -> object:
        number, flag, shown = c_uint64(), c_bool(), list[str]()
        one_id = [byref(Bytes(words[-1].encode(), len(words[-1]))), 1]

        def show(_: object, data: int, length: int) -> bool:
            shown.append(ctypes.string_at(data, length).decode())
            return True

        match words:
            case ["set", key, offset]:
                c("set", db, key, byref(c_uint64(int(offset))), 1, None)
            case ["set-range", key, start, stop]:
                c("set_range", db, key, int(start), int(stop), None)
            case ["write-bytes", key, text]:
                c("write_bytes", db, key, 0, text)
            case ["set-counter", key, kind, index, value]:
                c("set_field", db, key, kind, int(index), int(value), "", None)
            case ["set-value", key, offset, value]:
                row = [byref(c_uint64(int(offset))), byref(c_int64(int(value)))]
                c("set_values", db, key, *row, 1, None)
            case ["set-id" | "clear-id" as verb, key, _]:
                c(verb.replace("-id", "_ids"), db, key, *one_id, None)
            case ["has-id", key, user]:
                c("has_id", db, key, user, byref(flag))
                return int(flag.value)
            case ["ids", expr]:
                c("list_ids", db, expr, VISITOR(show), None)
                return " ".join(shown)
            case ["declare", key]:
                c("declare", db, key)
            case ["declare", key, ids]:
                c("declare_as", db, key, "", ids)
            case ["track", event, user, day]:
                c("track", db, event, user, f'{{"at": "{day}"}}', None)
            case ["forget", _]:
                c("forget", db, *one_id, byref(number), None)
            case _:
                c(words[0], db, *words[1:], byref(number))
        return number.value

    c("open", ":memory:", "", byref(db))
    run(paragraph, call)
    c("close", db)
