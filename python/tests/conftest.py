from collections.abc import Iterator
from pathlib import Path

import pytest

import bitshelf


@pytest.fixture
def db(tmp_path: Path) -> Iterator[bitshelf.Database]:
    with bitshelf.open(tmp_path / "test.db") as opened:
        yield opened
