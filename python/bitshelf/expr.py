"""Expressions built with operators. Each is only its text, so it goes wherever a text does."""

from __future__ import annotations

import operator
from typing import SupportsIndex

from ._native import quote

# From the loosest to the tightest, as in Python.
_OPERATORS = ["|", "^", "&", "-"]


class Expr:
    """A set of offsets, described in terms of keys. A string beside it is parsed.

    >>> monday, tuesday = bitshelf.key("login:2025-01-01"), bitshelf.key("login:2025-01-02")
    >>> db.count((monday | tuesday) - "range(0..2)")
    3
    """

    __slots__ = ("_binding", "_text")

    def __init__(self, text: str) -> None:
        self._text = text
        # Nothing is known of a text, so it gets parentheses beside any operator.
        self._binding = -1

    def _beside(self, binding: int) -> str:
        return self._text if self._binding >= binding else f"({self._text})"

    def _join(self, sign: str, other: Expr | str) -> Expr:
        if not isinstance(other, Expr | str):
            raise TypeError(f"expected an expression, not {type(other).__name__}")
        binding, right = _OPERATORS.index(sign), Expr(other) if isinstance(other, str) else other
        return _bound(f"{self._beside(binding)} {sign} {right._beside(binding + 1)}", binding)

    def __and__(self, other: Expr | str) -> Expr:
        return self._join("&", other)

    def __or__(self, other: Expr | str) -> Expr:
        return self._join("|", other)

    def __xor__(self, other: Expr | str) -> Expr:
        return self._join("^", other)

    def __sub__(self, other: Expr | str) -> Expr:
        return self._join("-", other)

    def __rand__(self, other: str) -> Expr:
        return Expr(other) & self

    def __ror__(self, other: str) -> Expr:
        return Expr(other) | self

    def __rxor__(self, other: str) -> Expr:
        return Expr(other) ^ self

    def __rsub__(self, other: str) -> Expr:
        return Expr(other) - self

    def __bool__(self) -> bool:
        raise TypeError("combine expressions with & and |, not with `and`, `or` or a < b < c")

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"Expr({self._text!r})"


def _bound(text: str, binding: int = len(_OPERATORS)) -> Expr:
    expr = Expr(text)
    expr._binding = binding
    return expr


def _function(name: str, *arguments: object) -> Expr:
    return _bound(f"{name}({', '.join(map(str, arguments))})")


def key(name: str | bytes) -> Expr:
    """The key with exactly this name, whatever characters it has."""
    return _bound(quote(name))


def span(start: SupportsIndex, stop: SupportsIndex) -> Expr:
    """Every offset from `start` up to but not including `stop`."""
    return _function("range", f"{operator.index(start)}..{operator.index(stop)}")


def any_of(*inputs: Expr | str) -> Expr:
    """The offsets in any input. Here and in its kin, a string may be a glob."""
    return _function("any", *inputs)


def all_of(*inputs: Expr | str) -> Expr:
    """The offsets in every input.

    >>> db.count(bitshelf.all_of("login:{2025-01-01..2025-01-02}"))
    2
    """
    return _function("all", *inputs)


def at_least(n: int, *inputs: Expr | str) -> Expr:
    """The offsets in `n` inputs or more."""
    return _function("atleast", operator.index(n), *inputs)


def exactly(n: int, *inputs: Expr | str) -> Expr:
    """The offsets in exactly `n` inputs."""
    return _function("exactly", operator.index(n), *inputs)


class Value:
    """Values that become an expression when they are compared with an integer."""

    def __init__(self, keys: Expr | str) -> None:
        self._keys = keys

    def _compare(self, sign: str, number: SupportsIndex) -> Expr:
        return Expr(f"value({self._keys}) {sign} {operator.index(number)}")

    def __lt__(self, number: SupportsIndex) -> Expr:
        return self._compare("<", number)

    def __le__(self, number: SupportsIndex) -> Expr:
        return self._compare("<=", number)

    def __gt__(self, number: SupportsIndex) -> Expr:
        return self._compare(">", number)

    def __ge__(self, number: SupportsIndex) -> Expr:
        return self._compare(">=", number)

    def __eq__(self, number: SupportsIndex) -> Expr:  # type: ignore[override]
        return self._compare("=", number)

    def __ne__(self, number: SupportsIndex) -> Expr:  # type: ignore[override]
        return self._compare("!=", number)


def value(keys: Expr | str) -> Value:
    """A key of values, or a glob whose keys' values add up, to compare with an integer.

    >>> db.offsets(bitshelf.value("score") >= 20)
    Array([2])
    """
    return Value(keys)
