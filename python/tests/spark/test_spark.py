"""Shards that two executor processes build and read must give the reports of one database."""

import doctest
import shutil
from collections.abc import Iterator
from datetime import date
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from cluster import FatalStore, cluster, seaweedfs
from pyspark.sql import SparkSession
from support import KEEP, QUESTIONS, ROOT, ask, log

import bitshelf
from bitshelf import Database, InputError, InvalidError
from bitshelf.spark import _build, build
from bitshelf.spark._store import Manifest, Store

LOG = log(1)
EARLY = LOG.filter(pc.month(LOG["time"]).to_numpy() == 1)
LATE = LOG.filter(pc.month(LOG["time"]).to_numpy() == 2)


@pytest.fixture(scope="module")
def spark(tmp_path_factory: pytest.TempPathFactory) -> Iterator[SparkSession]:
    with cluster(tmp_path_factory.mktemp("spark")) as session:
        yield session


def assert_same(shards: object, db: Database, every: int = 1) -> None:
    for question in QUESTIONS[::every]:
        assert ask(shards, question) == ask(db, question), question


def test_appended_shards_are_one_database(
    spark: SparkSession, db: Database, tmp_path: Path
) -> None:
    path, late = tmp_path / "shards", spark.createDataFrame(LATE)
    first = build(spark.createDataFrame(EARLY), path, shards=5, **KEEP)
    shards = bitshelf.spark.open(spark, path)
    laptop = bitshelf.open(tmp_path / "laptop")
    shards.merge_into(laptop)
    assert build(late, path, segment=KEEP["segment"]).rows + first.rows == len(LOG)
    assert build(late, path, segment=KEEP["segment"]).repeat
    assert len(list(path.glob("*-shard-*"))) <= 10

    db.import_events(LOG, **KEEP)
    assert_same(shards, db)
    listed = shards.users("streaks", event="login", min=3).toArrow()["user"].to_pylist()
    assert sorted(listed) == sorted(db.streaks("login", min=3, list=True)["user"]) != []
    with pytest.raises(bitshelf.NotFoundError, match="did you mean"):
        shards.active("logn")
    shards.merge_into(laptop)
    assert_same(laptop, db)


def test_each_spelling_of_an_id_finds_its_shard(spark: SparkSession, tmp_path: Path) -> None:
    for spelling in ("id * 1000000", "double(id * 1000000)", "concat(' ', id * 1000000, '.0\t')"):
        rows = spark.range(50).selectExpr(f"{spelling} as user", "'2025-01-01' as day")
        build(rows, tmp_path, shards=3, event_name="e")
    assert bitshelf.spark.open(spark, tmp_path).active("e")["users"].to_list() == [50]


def test_a_killed_executor_doubles_nothing(
    spark: SparkSession, db: Database, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    path = tmp_path / "shards"
    build(spark.createDataFrame(EARLY), path, shards=4, **KEEP)
    with monkeypatch.context() as patch:
        patch.setattr(_build, "Store", FatalStore)
        build(spark.createDataFrame(LATE), path, **KEEP)
    assert not (path / (path / "_killed").read_text()).exists()
    db.import_events(LOG, **KEEP)
    assert_same(bitshelf.spark.open(spark, path), db)


def test_a_failed_build_publishes_nothing(spark: SparkSession, tmp_path: Path) -> None:
    build(spark.createDataFrame(EARLY), tmp_path, shards=16, count=True)
    shards, nobody = bitshelf.spark.open(spark, tmp_path), pa.nulls(1, pa.int64())
    before = shards.total("*").to_dicts()
    bad = spark.createDataFrame(
        pa.concat_tables([LATE[:3], LATE[:1].set_column(0, "user", nobody)])
    )
    with pytest.raises(InputError, match="missing user id"):
        build(bad, tmp_path)
    refused: list[tuple[dict[str, Any], str]] = [
        ({"shards": 3}, "made 16 shards"),
        ({"tz": "Asia/Tokyo"}, "first build had tz"),
        ({"sum": "amount"}, "first build had sum"),
        ({"anonymous": "arm"}, "anonymous ids"),
        ({"replace": True}, "cannot replace"),
    ]
    for keywords, message in refused:
        with pytest.raises(InvalidError, match=message):
            build(bad, tmp_path, **keywords)
    with pytest.raises(InvalidError, match="which is not a shard"):
        build(bad, tmp_path.parent)
    with pytest.warns(UserWarning, match="missing user id"):
        summary = build(bad, tmp_path, skip_bad_rows=True, dry_run=True)
    assert (summary.rows, summary.skipped) == (3, 1)
    assert shards.total("*").to_dicts() == before


def test_a_build_that_repeats_only_some_shards_is_refused(
    spark: SparkSession, tmp_path: Path
) -> None:
    rows = spark.range(9).selectExpr("id as user", "'2025-01-01' as day", "map('a', 'b') as tags")
    build(rows.where("user < 8"), tmp_path, shards=64, event_name="e", count=True)
    for some in ("user in (1, 8)", "user = 1"):
        with pytest.raises(InputError, match="no repeat"):
            build(rows.where(some), tmp_path, event_name="e", append=True)
    with pytest.raises(InvalidError, match="a column of its own"):
        build(rows, tmp_path, event_name="e", segment="tags.a")


def test_overlapping_builds_count_each_row_once(spark: SparkSession, tmp_path: Path) -> None:
    rows = spark.range(9).selectExpr("id as user", "'2025-01-01 09:00' as time", "id % 2 as odd")
    build(rows.where("user < 8"), tmp_path, shards=16, event_name="e", property="*")
    assert build(rows.where("user in (1, 8)"), tmp_path, event_name="e").repeated == 1
    totals = bitshelf.spark.open(spark, tmp_path).total("e", split="odd")
    assert totals["total"].to_list() == [5, 4]


def test_times_that_spark_read_in_another_zone_are_refused(
    spark: SparkSession, tmp_path: Path
) -> None:
    (tmp_path / "log.csv").write_text("user,time,event\nada,2025-01-01 23:30:00,login\n")
    typed, as_text = (
        spark.read.csv(str(tmp_path / "log.csv"), header=True, inferSchema=infers)
        for infers in (True, False)
    )
    with pytest.raises(InvalidError, match="read the column as a string"):
        build(typed, tmp_path / "shards", shards=1, tz="Asia/Tokyo")
    assert build(as_text, tmp_path / "shards", shards=1, tz="Asia/Tokyo").last_day == date(
        2025, 1, 1
    )


def test_of_two_builds_one_is_published(tmp_path: Path) -> None:
    store, first = Store(tmp_path, None), Manifest(1, ["a"], {}, "", [])
    store.publish(first)
    with pytest.raises(bitshelf.BusyError):
        store.publish(Manifest(1, ["b"], {}, "", []))
    assert store.latest() == first


def test_shards_in_an_object_store(spark: SparkSession, db: Database, tmp_path: Path) -> None:
    (tmp_path / "s3").mkdir()
    db.import_events(LOG, **KEEP)
    with seaweedfs(tmp_path / "s3") as files, bitshelf.open(tmp_path / "laptop") as laptop:
        for rows in (EARLY, LATE, LATE):
            build(spark.createDataFrame(rows), "s3://logs/shop", 3, filesystem=files, **KEEP)
        shards = bitshelf.spark.open(spark, "s3://logs/shop", filesystem=files)
        assert_same(shards, db, every=3)
        shards.merge_into(laptop)
        assert_same(laptop, db)


def test_the_manual(spark: SparkSession, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "examples/events.csv", tmp_path)
    text = (ROOT / "docs/spark.md").read_text().replace("```", "")
    names = {"spark": spark, "shared": str(tmp_path)}
    outcome = doctest.DocTestRunner().run(
        doctest.DocTestParser().get_doctest(text, names, "", None, None)
    )
    assert outcome.attempted and not outcome.failed
