"""Runs the examples of the docstrings, of the manual and of the README."""

import datetime
import doctest
import json
import re
import runpy
import shutil
from pathlib import Path

import pytest
from support import ROOT

import bitshelf
from bitshelf import _native, database, expr, reports, table


def docstrings() -> list[str]:
    owners: list[object] = [bitshelf, expr, table.Table, reports.Reports]
    owners += [_native.Array, _native.View, _native.Writer]
    owners += [it for it in vars(database).values() if isinstance(it, type)]
    members = [member for owner in owners for member in (owner, *vars(owner).values())]
    texts = {member.__doc__ or "" for member in members if is_ours(member)}
    return sorted(text for text in texts if ">>>" in text)


def is_ours(member: object) -> bool:
    home = getattr(getattr(member, "__objclass__", member), "__module__", "") or ""
    return member is bitshelf or home.startswith("bitshelf")


@pytest.fixture(autouse=True)
def beside_the_samples(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    shutil.copy("examples/orders.csv", ".")


def check(text: str, **names: object) -> None:
    test = doctest.DocTestParser().get_doctest(text, names, "example", None, None)
    outcome = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(test)
    assert outcome.attempted and not outcome.failed


@pytest.mark.parametrize("text", docstrings(), ids=lambda text: text[:40])
def test_a_docstring(db: bitshelf.Database, text: str) -> None:
    db.set_many("login:2025-01-01", [1, 2, 3])
    db.set_many("login:2025-01-02", [2, 3, 4])
    db.set_values("score", [1, 2], [10, 30])
    db.set_ids("staff", ["ada", "bo"])
    with bitshelf.open("shop.db") as shop:
        shop.import_events("orders.csv", property="country", count=True, sum="amount")
        check(text, bitshelf=bitshelf, datetime=datetime, db=db, shop=shop)


def test_the_manual() -> None:
    check((ROOT / "docs/python.md").read_text().replace("```", ""))


def test_the_readme(capsys: pytest.CaptureFixture[str]) -> None:
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    Path("readme.py").write_text(code)
    runpy.run_path("readme.py")
    assert "2025-01-06" in capsys.readouterr().out


def test_the_notebook_shows_what_it_computes() -> None:
    names: dict[str, object] = {}
    for cell in json.loads((ROOT / "examples/shop.ipynb").read_text())["cells"]:
        if cell["cell_type"] == "code":
            *statements, last = cell["source"]
            exec("".join(statements), names)  # noqa: S102
            result = eval(last, names)
            shown = ["".join(output["data"]["text/plain"]) for output in cell["outputs"]]
            assert words("".join(shown)) == words("" if result is None else repr(result))


def words(text: str) -> list[str]:
    """The last digits of an interval depend on the system's mathematical library."""
    return re.sub(r"(\.\d{6})\d+", r"\1", text).split()
