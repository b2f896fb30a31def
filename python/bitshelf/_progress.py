"""A sign of life during long work, in a notebook or on a terminal. It is erased at the end."""

import sys
import time
from typing import Any, Self

# Work that ends sooner shows nothing.
QUIET_SECONDS = 1.0


class Bar:
    def __init__(self, label: str, *, is_wanted: bool) -> None:
        self._label = label
        self._due = time.monotonic() + QUIET_SECONDS if is_wanted else float("inf")
        self._output: Any = None
        self._is_on_terminal = False

    def __enter__(self) -> Self:
        return self

    def show(self, done: int, total: int | None) -> None:
        if time.monotonic() < self._due:
            return
        text = f"{self._label} {done / 1e6:,.0f}{f' of {total / 1e6:,.0f}' if total else ''} MB"
        ipython = sys.modules.get("IPython")
        if ipython and hasattr(ipython.get_ipython(), "kernel"):
            share = f' value="{done}" max="{total}"' if total else ""
            self._display({"text/html": f"<progress{share}></progress> {text}", "text/plain": text})
        elif sys.stderr and sys.stderr.isatty():
            self._is_on_terminal = True
            print(f"\r{text}", end="", file=sys.stderr, flush=True)

    def _display(self, forms: dict[str, str]) -> None:
        if self._output:
            self._output.update(forms, raw=True)
        else:
            self._output = sys.modules["IPython.display"].display(forms, raw=True, display_id=True)

    def __exit__(self, *_: object) -> None:
        if self._output:
            self._display({"text/html": "", "text/plain": ""})
        if self._is_on_terminal:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
