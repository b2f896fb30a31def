"""Results in rows and columns."""

from __future__ import annotations

import html
import re
from collections import namedtuple
from collections.abc import Iterator
from typing import Any

from . import _native

# A longer table shows its first and last rows, this many in all.
_ROWS_SHOWN = 40
# An integer that reads back as the same text.
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")


class Table:
    """A result with named columns. pyarrow, Polars, DuckDB and pandas take it as it is.

    A notebook shows a report as a chart, with the table folded under it.

    >>> table = shop.active("purchase", by="total")
    >>> table.columns
    ['period', 'users', 'complete']
    >>> table["users"][0]
    4
    >>> [row.users for row in table]
    [4]
    """

    def __init__(self, columns: list[tuple[str, _native.Array]], chart: str | None = None) -> None:
        self._columns = dict(columns)
        self._chart = chart

    @property
    def columns(self) -> list[str]:
        """The names of the columns."""
        return list(self._columns)

    def __len__(self) -> int:
        return len(next(iter(self._columns.values())))

    def __getitem__(self, column: str) -> _native.Array:
        return self._columns[column]

    def __iter__(self) -> Iterator[Any]:
        """The rows, as named tuples."""
        row = namedtuple("Row", self.columns)  # type: ignore[misc]
        return map(row._make, zip(*self._columns.values(), strict=True))

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return _native.stream(list(self._columns.items()))

    def to_dicts(self) -> list[dict[str, Any]]:
        """A dictionary for each row."""
        return [row._asdict() for row in self]

    def to_arrow(self) -> Any:
        """A `pyarrow.Table`."""
        import pyarrow

        return pyarrow.table(self)

    def to_pandas(self, *, ids: type[int | str] | None = None) -> Any:
        """A `pandas.DataFrame` that plots and joins. It needs pyarrow.

        Days are `datetime64`, and sums are floats. The column `user` has integers if all its ids
        are such, and otherwise text, unless `ids` says which.
        """
        import pyarrow

        frame = self.to_arrow().to_pandas(date_as_object=False)
        for name, column in self._columns.items():
            if pyarrow.types.is_decimal(pyarrow.array(column).type):
                frame[name] = frame[name].astype(float)
        users = self._columns.get("user", ())
        if len(users) and (ids is int or (ids is None and all(map(_is_integer, users)))):
            frame["user"] = frame["user"].astype("int64")
        return frame

    def to_polars(self) -> Any:
        """A `polars.DataFrame`."""
        import polars

        return polars.DataFrame(self)

    def _shown(self) -> list[list[str]]:
        """The header and the rows to show, as text that cannot act on a terminal."""

        def row(index: int) -> list[str]:
            cells = (column[index] for column in self._columns.values())
            texts = ("" if cell is None else str(cell) for cell in cells)
            return [text if text.isprintable() else ascii(text) for text in texts]

        if len(self) <= _ROWS_SHOWN:
            return [self.columns, *map(row, range(len(self)))]
        half, gap = _ROWS_SHOWN // 2, ["..."] * len(self._columns)
        return [self.columns, *map(row, range(half)), gap, *map(row, range(-half, 0))]

    def __repr__(self) -> str:
        rows = self._shown()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.rjust, row, widths)).rstrip() for row in rows]
        return "\n".join(lines + [f"({len(self):,} rows)"] * (len(self) > _ROWS_SHOWN))

    def _repr_html_(self) -> str:
        def line(tag: str, cells: list[str]) -> str:
            return "<tr>" + "".join(f"<{tag}>{html.escape(c)}</{tag}>" for c in cells) + "</tr>"

        header, *rows = self._shown()
        body = "".join(line("td", row) for row in rows)
        size = f"{len(self):,} row{'s' * (len(self) != 1)}"
        table = f"<table><thead>{line('th', header)}</thead><tbody>{body}</tbody></table>"
        if self._chart and rows:
            return f"{self._chart}<details><summary>{size}</summary>{table}</details>"
        return table + f"<p>{size}</p>" * (len(self) > _ROWS_SHOWN)


def _is_integer(id: object) -> bool:
    return isinstance(id, str) and bool(_INTEGER.fullmatch(id)) and abs(int(id)) < 2**63
