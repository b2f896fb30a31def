"""Where shards lie: a folder that every machine can reach, or an object store.

A shard's folder never changes once it is written. A build writes new folders, and then one manifest
that names them all, so readers see all of a build or none of it.
"""

from __future__ import annotations

import json
import os
import re
import tempfile
import uuid
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from pyarrow import fs

from ..errors import BusyError, InvalidError

_FORMAT = 1
_MANIFEST = re.compile(r"v(\d+)-manifest-\w+\.json")
_OURS = re.compile(r"v(\d+)-(manifest|shard)-")


@dataclass(frozen=True)
class Manifest:
    version: int
    shards: list[str | None]
    """The folder of each shard that has users."""
    keywords: dict[str, Any]
    """The keywords that later builds take over."""
    outline: str
    loads: list[str]
    """The days, rows and users of each build, to tell one that is repeated as a whole."""
    format: int = _FORMAT


class Store:
    """It is sent to the executors, so its file system must be one that can be pickled."""

    def __init__(self, path: str | os.PathLike[str], filesystem: fs.FileSystem | None) -> None:
        root = os.fspath(path)
        if filesystem is not None:
            root = root.split("://", 1)[-1]
        elif re.match(r"file:|\w+://", root):
            filesystem, root = fs.FileSystem.from_uri(re.sub("^s3a:", "s3:", root))
        self.files = filesystem or fs.LocalFileSystem()
        self.is_local = isinstance(self.files, fs.LocalFileSystem)
        self.root = os.path.abspath(os.path.expanduser(root)) if self.is_local else root.rstrip("/")

    def _list(self) -> list[fs.FileInfo]:
        return list(self.files.get_file_info(fs.FileSelector(self.root, allow_not_found=True)))

    def _manifests(self) -> list[tuple[int, str]]:
        """Each manifest's version and path, newest first. Of two for one version, the earlier."""
        found = [(_MANIFEST.fullmatch(info.base_name), info) for info in self._list()]
        ranked = sorted((-int(name[1]), info.mtime_ns, info.path) for name, info in found if name)
        return [(-version, path) for version, _, path in ranked]

    def latest(self) -> Manifest | None:
        for _, path in self._manifests()[:1]:
            with self.files.open_input_stream(path) as file:
                fields = json.loads(file.read())
            if fields["format"] > _FORMAT:
                raise InvalidError(f"a later version of bitshelf built the shards at {self.root}")
            return Manifest(**fields)
        return None

    def check_is_ours(self) -> None:
        for info in self._list():
            if not _OURS.match(info.base_name) and not info.base_name.startswith((".", "_")):
                raise InvalidError(f"{self.root} holds {info.base_name}, which is not a shard")

    def publish(self, manifest: Manifest) -> None:
        """Of two builds that began from one version, no more than one gets past this."""
        path = f"{self.root}/v{manifest.version:06}-manifest-{uuid.uuid4().hex}.json"
        rival = BusyError(f"another build of {self.root} came first; run this one again")
        if any(version >= manifest.version for version, _ in self._manifests()):
            raise rival
        self.files.create_dir(self.root)
        # An object appears whole, but a file has to be renamed into place.
        draft = path + ".draft" * self.is_local
        with self.files.open_output_stream(draft) as file:
            file.write(json.dumps(asdict(manifest)).encode())
        if self.is_local:
            _sync(draft)
            self.files.move(draft, path)
            _sync(self.root, os.path.dirname(self.root))
        if any(v == manifest.version and other != path for v, other in self._manifests()):
            self.files.delete_file(path)
            raise rival

    def tidy(self, manifest: Manifest, before: Manifest | None) -> None:
        """Removes older versions, and what failed tasks left. A report may be reading `before`."""
        kept = {*manifest.shards, *(before.shards if before else [])}
        for info in self._list():
            name = _OURS.match(info.base_name)
            if not name or info.base_name in kept:
                continue
            if name[2] == "shard" and int(name[1]) <= manifest.version:
                self.files.delete_dir(info.path)
            elif name[2] == "manifest" and int(name[1]) < manifest.version - 1:
                self.files.delete_file(info.path)

    def upload(self, database: Path, version: int, shard: int) -> str:
        """Each attempt at a task gets a folder of its own, whose name this returns."""
        folder = f"v{version:06}-shard-{shard:05}-{uuid.uuid4().hex}"
        path = f"{self.root}/{folder}"
        self.files.create_dir(path)
        fs.copy_files(str(database), path, destination_filesystem=self.files)
        if self.is_local:
            _sync(*Path(path).iterdir(), path)
        return folder

    def download(self, folder: str, to: Path) -> None:
        to.mkdir()
        fs.copy_files(f"{self.root}/{folder}", str(to), source_filesystem=self.files)

    def readable(self, folder: str, cache: Path) -> Path:
        """A path at which the shard opens: its own, or that of a copy which stays in `cache`."""
        if self.is_local:
            return Path(self.root, folder)
        copy = cache / f"bitshelf-{folder}"
        if not copy.exists():
            with tempfile.TemporaryDirectory(dir=cache) as scratch:
                self.download(folder, Path(scratch, folder))
                try:
                    Path(scratch, folder).rename(copy)
                except OSError:
                    # Another task on this machine was quicker.
                    if not copy.exists():
                        raise
        return copy


def executor_disk() -> Path:
    """The folder that Spark gives this executor, and clears when the application ends."""
    return Path(os.environ.get("SPARK_LOCAL_DIRS", tempfile.gettempdir()).split(",")[0])


def _sync(*paths: str | Path) -> None:
    for path in paths if os.name == "posix" else []:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
