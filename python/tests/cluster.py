"""A Spark cluster of two executor processes, and an object store, all on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pyspark
from pyarrow import fs
from pyspark.sql import SparkSession

import bitshelf
from bitshelf.spark._store import Store

HOST = "127.0.0.1"


@contextmanager
def cluster(scratch: Path, megabytes: int = 1024) -> Iterator[SparkSession]:
    paths = [Path(bitshelf.__file__).parents[1], Path(__file__).parent]
    os.environ.update(
        SPARK_HOME=str(Path(pyspark.__file__).parent),
        SPARK_SCALA_VERSION="2.13",
        SPARK_LOCAL_IP=HOST,
        SPARK_LOCAL_HOSTNAME=HOST,
        SPARK_LOCAL_DIRS=str(scratch),
        PYSPARK_PYTHON=sys.executable,
        PYTHONPATH=os.pathsep.join(map(str, paths)),
    )
    settings: dict[str, str | float | int | bool | None] = {
        "spark.master": f"local-cluster[2,1,{megabytes}]",
        "spark.executor.memory": f"{megabytes}m",
        "spark.driver.host": HOST,
        "spark.driver.bindAddress": HOST,
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
        "spark.master.rest.enabled": False,
        "spark.scheduler.minRegisteredResourcesRatio": 1.0,
        "spark.cores.max": 2,
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.warehouse.dir": str(scratch / "warehouse"),
        "spark.log.level": "ERROR",
    }
    spark = SparkSession.builder.config(map=settings).getOrCreate()
    try:
        yield spark
    finally:
        spark.stop()


class FatalStore(Store):
    """Kills the executor that first uploads a shard, before it can tell the driver."""

    def upload(self, database: Path, version: int, shard: int) -> str:
        folder = super().upload(database, version, shard)
        try:
            with open(f"{self.root}/_killed", "x") as note:
                note.write(folder)
        except FileExistsError:
            return folder
        process = os.getpid()
        while b"CoarseGrainedExecutorBackend" not in Path(f"/proc/{process}/cmdline").read_bytes():
            process = int(Path(f"/proc/{process}/stat").read_text().rsplit(")", 1)[1].split()[1])
        os.kill(process, signal.SIGKILL)
        os._exit(1)


@contextmanager
def seaweedfs(scratch: Path) -> Iterator[fs.S3FileSystem]:
    """An S3 server with the empty bucket `logs`."""
    credentials = [{"accessKey": "test", "secretKey": "not-a-secret"}]
    identity = {"name": "test", "credentials": credentials, "actions": ["Admin", "Read", "Write"]}
    (scratch / "s3.json").write_text(json.dumps({"identities": [identity]}))
    with ExitStack() as probes:
        ports = {
            f"{part}.port{kind}": probes.enter_context(
                socket.create_server((HOST, 0))
            ).getsockname()[1]
            for part in ("master", "volume", "filer", "s3")
            for kind in ("", ".grpc")
        }
    line = ["weed", "server", "-s3", f"-dir={scratch}", f"-ip={HOST}", f"-ip.bind={HOST}"]
    line += [f"-{name}={port}" for name, port in ports.items()]
    line += ["-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=40"]
    line += [f"-s3.config={scratch}/s3.json", "-s3.port.iceberg=0"]
    with (
        (scratch / "log").open("w") as log,
        subprocess.Popen(line, cwd=scratch, stderr=log) as server,
    ):
        try:
            while not is_listening(ports["s3.port"]):
                assert server.poll() is None, (scratch / "log").read_text()
                time.sleep(0.2)
            files = fs.S3FileSystem(
                access_key="test",
                secret_key="not-a-secret",
                region="us-east-1",
                endpoint_override=f"http://{HOST}:{ports['s3.port']}",
                allow_bucket_creation=True,
                request_timeout=120,
            )
            files.create_dir("logs")
            yield files
        finally:
            server.kill()


def is_listening(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex((HOST, port)) == 0


# The S3 client would otherwise look for a cloud's metadata service, here and on the executors.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
