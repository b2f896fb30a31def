"""The engine's calls, against Python's own sets, NumPy and pyroaring."""

import array
import random
import uuid
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import reduce
from operator import and_, or_, sub, xor
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyroaring import BitMap

import bitshelf
from bitshelf import Database, InvalidError

FORMS: list[Callable[[list[int]], Any]] = [
    list,
    iter,
    np.array,
    lambda it: np.array(it, dtype=np.uint8),
    lambda it: np.array(it, dtype=">i4"),
    lambda it: np.array(it, dtype=object),
    lambda it: np.repeat(np.array(it, dtype=np.uint64), 2)[::2],
    lambda it: array.array("I", it),
    lambda it: pa.array([99, *it], pa.int16())[1:],
    lambda it: pa.chunked_array([it[:1], [], it[1:]]),
    pd.Series,
    pl.Series,
    lambda it: duckdb.sql("select unnest(?)", params=[it]),
]


@pytest.mark.parametrize("form", FORMS)
def test_integers_come_in_any_form(db: Database, form: Callable[[list[int]], Any]) -> None:
    assert db.set_many("k", form([100, 3, 7, 3])) == 3
    assert db.to_numpy("k").tolist() == [3, 7, 100]
    assert db.set_ids("ids", form([100, 3])) == 2
    assert sorted(db.ids("ids")) == ["100", "3"]


@pytest.mark.parametrize(
    ("offsets", "error"),
    [
        ([1, -1], InvalidError),
        ([1, 2**64], InvalidError),
        (np.array([1, -1]), InvalidError),
        (pa.array([1, -1]), InvalidError),
        (pa.array([1, None]), InvalidError),
        (np.array([[1, 2]]), InvalidError),
        (np.ma.array([1, 2], mask=[False, True]), TypeError),
        ([1, 2.0], TypeError),
        ([1, None], TypeError),
        (np.array([1.0]), TypeError),
        (pd.Series([1.5]), TypeError),
        (np.array([True, False]), TypeError),
        ([True], TypeError),
        ("12", TypeError),
        (b"12", TypeError),
        (12, TypeError),
    ],
)
def test_bad_offsets_write_nothing(db: Database, offsets: Any, error: type[Exception]) -> None:
    with pytest.raises(error):
        db.set_many("k", offsets)
    assert db.info("k") is None


def test_dense_arrays(db: Database) -> None:
    near = np.random.default_rng(3).integers(0, 500_000, 100_000).astype(np.uint64)
    parts = [near + 2**40, near[:9], np.uint64(2**64 - 1) - near, near * 20, ~(near * 20)]
    expected = np.unique(np.concatenate(parts))
    assert db.set_many("k", pa.chunked_array(parts)) == len(expected)
    assert np.array_equal(db.to_numpy("k"), expected)
    with pytest.raises(InvalidError, match="-1 is not"):
        db.set_many("k", np.arange(-1, 100_000))
    db.set_ids("ids", range(99_999))
    with pytest.raises(InvalidError, match="offset 99999"):
        db.set_many("ids", np.arange(100_000))


def test_expressions_agree_with_sets(db: Database) -> None:
    rng = random.Random(1)
    names = ["a", "b c", 'd"\\', "e*", "any"]
    sets = {name: {rng.randrange(40) << rng.choice([0, 58]) for _ in range(40)} for name in names}
    for name, offsets in sets.items():
        db.set_many(name, offsets)

    def tree(depth: int) -> tuple[Any, set[int]]:
        if depth == 0:
            name = rng.choice(names)
            return bitshelf.key(name), sets[name]
        (a, x), (b, y) = tree(rng.randrange(depth)), tree(depth - 1)
        if rng.random() < 0.2:
            return bitshelf.exactly(1, a, b), x ^ y
        operator = rng.choice([and_, or_, xor, sub])
        return operator(a, str(b) if rng.random() < 0.2 else b), operator(x, y)

    for _ in range(300):
        expr, expected = tree(4)
        ordered = sorted(expected)
        assert db.to_numpy(expr).tolist() == ordered, expr
        assert db.count(expr, 5, 30) == sum(5 <= offset < 30 for offset in ordered)
        assert db.offsets(expr, limit=3, reverse=True).to_list() == ordered[::-1][:3]
        assert (db.min(expr), db.max(expr)) == (
            min(ordered, default=None),
            max(ordered, default=None),
        )
    assert db.count(reduce(or_, [bitshelf.key("a")] * 2000)) == len(sets["a"])
    with pytest.raises(TypeError, match="&"):
        bitshelf.key("a") and bitshelf.key("b")


def test_results_go_to_numpy_and_arrow(db: Database) -> None:
    db.set_many("k", [1, 2**63])
    offsets = db.to_numpy("k")
    offsets[0] = 5
    assert db.to_numpy("missing").dtype == offsets.dtype == np.uint64
    assert (
        pa.array(db.offsets("k")).to_pylist() == pl.Series(db.offsets("k")).to_list() == [1, 2**63]
    )
    assert np.arange(3)[np.asarray(db.get_many("k", [0, 1, 2]))].tolist() == [1]
    assert db.offsets("k")[-1] == 2**63
    with pytest.raises(InvalidError, match="column 4"):
        db.count("k &")


def test_roaring_files_go_both_ways(db: Database) -> None:
    bitmap = BitMap(range(0, 300_000, 7))
    assert db.load("k", bitmap.serialize()) == len(bitmap)
    assert BitMap.deserialize(db.export("k")) == bitmap
    with pytest.raises(bitshelf.InputError):
        db.load("k", b"nonsense")


def test_ids_are_text_whatever_their_type(db: Database) -> None:
    one = uuid.UUID(int=7)
    assert db.set_ids("k", ["ada", b"bo", 42, np.int64(42), "42", one, 2**70]) == 5
    assert set(db.ids("k")) == {"ada", "bo", "42", str(one), str(2**70)}
    for form in (pa.array, pl.Series, np.array, lambda it: pd.Series(it, dtype="category")):
        assert db.ids_of(db.offsets_of(form(["bo", "ada"]))).to_list() == ["bo", "ada"]
    assert db.clear_ids("k", ["ada", "nobody"]) == 1
    assert db.forget(["bo"]) == 1
    assert not db.has_id("k", "bo")
    db.set_ids("k", [b"\xff"])
    assert b"\xff" in db.ids("k").to_list()
    wrong: Any
    for wrong in ("ada", [1.0], [None], np.array([1.0])):
        with pytest.raises(TypeError):
            db.set_ids("k", wrong)


def test_ids_and_raw_offsets_never_mix(db: Database) -> None:
    db.set_ids("ids", ["ada"])
    db.set("raw", 0)
    db.track("login", "ada", "2025-01-01")
    refused: list[Callable[[], object]] = [
        lambda: db.set("ids", 1),
        lambda: db.set_range("ids", 0, 2),
        lambda: db.set_ids("raw", ["ada"]),
        lambda: db.has_id("raw", "ada"),
        lambda: db.ids("raw"),
        lambda: db.declare("ids", "u4"),
        lambda: db.set_many("login:2025-01-02", [0]),
        lambda: db.copy("raw", "login:2025-01-02"),
        lambda: db.store("login:2025-01-02", "raw"),
    ]
    for call in refused:
        with pytest.raises(InvalidError):
            call()
    with pytest.warns(UserWarning, match="such as raw"):
        db.forget(["ada"])
    db.declare("raw", ids="mapped")
    assert db.count("raw") == 0


def test_values_agree_with_numpy(db: Database) -> None:
    values = np.random.default_rng(2).integers(-1000, 1000, 5000)
    db.set_values("v", np.arange(5000), values)
    db.add_values("v", [7], [5])
    values[7] += 5
    db.set_range("half", 0, 2500)
    assert db.sum_values("v", where="half") == values[:2500].sum()
    assert (db.min_value("v"), db.max_value("v")) == (values.min(), values.max())
    assert db.mean_value("v") == pytest.approx(values.mean())
    assert db.quantile("v", 0.9) == np.quantile(values, 0.9, method="inverted_cdf")
    assert db.top_values("v", 3)["value"].to_list() == sorted(values)[::-1][:3]
    assert np.array_equal(db.values("v")["value"], values)
    assert db.values_at("v", [9999, 0]).to_list() == [None, values[0]]
    assert db.count((bitshelf.value("v") > -5) & "half") == (values[:2500] > -5).sum()
    with pytest.raises(InvalidError, match="2 offsets, but 1 values"):
        db.set_values("v", [1, 2], [1])


def test_keys_counters_and_hashes(db: Database) -> None:
    assert db.set_field("c", "u8", 1, 0x41) == 0
    assert (db.field("c", "u8", 1), db.read_bytes("c", 0, 2)) == (0x41, b"\0A")
    with pytest.raises(InvalidError, match="does not fit"):
        db.add_field("c", "u8", 1, 255)
    db.hash_set("h", {"a": "1", "b": "2"})
    assert db.hash_remove("h", ["a"]) == 1
    assert db.hash_items("h").to_dicts() == [{"field": "b", "value": "2"}]
    later = datetime.now(UTC).replace(microsecond=0) + timedelta(days=1)
    assert db.rename("c", "d") and db.expire("d", later)
    assert (db.info("d") or {})["expires"] == later
    assert db.delete("d", "missing") == 1


def test_upkeep_and_copies(db: Database, tmp_path: Path) -> None:
    for count in (1, 2):
        db.set("k", count)
        db.backup(tmp_path / "copy")
        with bitshelf.open(tmp_path / "copy", read_only=True) as copy:
            assert copy.count("k") == count
    with bitshelf.open(tmp_path / "office") as office:
        with pytest.raises(InvalidError, match='raw_keys="skip"'):
            office.merge(db.path)
        assert office.merge(db.path, raw_keys="or")["sources"] == office.count("k") - 1
    db.compact()
    db.verify()
    assert db.stats()["disk_bytes"] > 0
    assert bitshelf.salvage(db.path, tmp_path / "saved") == []
    assert bitshelf.open(tmp_path / "saved").count("k") == 2
