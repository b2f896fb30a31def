"""The reports. docs/analytics.md says what their numbers mean."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date
from typing import Literal, SupportsIndex, TypedDict, Unpack
from uuid import UUID

from ._keywords import encode
from .expr import Expr
from .table import Table

Day = date | str
Id = str | bytes | SupportsIndex | UUID
By = Literal["day", "week", "month"]
Entry = Literal["first", "any"]


class Scope(TypedDict, total=False):
    """Which days and which users. Every report takes these keywords."""

    from_: Day | None
    to: Day | None
    last: str | None
    where: Expr | str | None
    shards: str | None
    id_map: str | None


class Split(Scope, total=False):
    """A report can be repeated for each value of a segment or a property."""

    split: str | None


class Who(Split, total=False):
    """In place of numbers, `list` gives the users' ids and `store` keeps them under a key."""

    list: bool
    store: str | None


class Reports:
    """The reports of a database, a snapshot, a transaction, or Spark's shards.

    Keywords are the command's flags, and a table has the columns of its CSV.
    """

    def _run(self, keywords: str) -> Table:
        raise NotImplementedError

    def _report(self, report: str, **keywords: object) -> Table:
        # Rust refuses an option that would have no effect, even if it is false.
        given = {name: value for name, value in keywords.items() if value is not False}
        return self._run(encode({**given, "report": report}))

    def events(self, **scope: Unpack[Split]) -> Table:
        """The events, with their days and users.

        >>> shop.events()["event"]
        Array(['purchase', 'view'])
        """
        return self._report("events", **scope)

    def active(
        self,
        event: str,
        *,
        by: By | Literal["total", "hour", "5min"] = "day",
        week_start: str | None = None,
        window: int | None = None,
        period: Day | None = None,
        **scope: Unpack[Who],
    ) -> Table:
        """Distinct users in each period, or in the `window` days that end with each day.

        >>> shop.active("purchase", by="month")["users"]
        Array([3, 3])
        """
        own = {"by": by, "week_start": week_start, "window": window, "period": period}
        return self._report("active", event=event, **own, **scope)

    def retention(
        self,
        event: str,
        *,
        by: By = "day",
        week_start: str | None = None,
        return_: str | None = None,
        cohort: Literal["first", "any"] | None = None,
        periods: int | None = None,
        unbounded: bool = False,
        sum: str | None = None,
        period: Day | None = None,
        offset: int | None = None,
        **scope: Unpack[Who],
    ) -> Table:
        """How many users of each cohort came back. A notebook shows it as a heat map.

        >>> shop.retention("purchase", by="month").columns
        ['cohort', 'size', 'offset', 'users', 'complete']
        """
        return self._report(
            "retention",
            event=event,
            by=by,
            week_start=week_start,
            return_=return_,
            cohort=cohort,
            periods=periods,
            unbounded=unbounded,
            sum=sum,
            period=period,
            offset=offset,
            **scope,
        )

    def lifecycle(
        self,
        event: str,
        *,
        by: By = "day",
        week_start: str | None = None,
        period: Day | None = None,
        stage: Literal["new", "returning", "resurrected", "dormant"] | None = None,
        **scope: Unpack[Who],
    ) -> Table:
        """New, returning, resurrected and dormant users in each period."""
        own = {"by": by, "week_start": week_start, "period": period, "stage": stage}
        return self._report("lifecycle", event=event, **own, **scope)

    def stickiness(
        self, event: str, *, min: int | None = None, days: int | None = None, **scope: Unpack[Who]
    ) -> Table:
        """Users by their number of active days; with `min` or `days`, one number."""
        return self._report("stickiness", event=event, min=min, days=days, **scope)

    def streaks(
        self, event: str, *, min: int | None = None, days: int | None = None, **scope: Unpack[Who]
    ) -> Table:
        """Users by their longest run of consecutive days; with `min` or `days`, one number."""
        return self._report("streaks", event=event, min=min, days=days, **scope)

    def funnel(
        self,
        *steps: str | Sequence[str],
        window: int | None = None,
        entry: Entry | None = None,
        days_to_convert: bool = False,
        step: int | None = None,
        later_day: bool = False,
        dropped: bool = False,
        **scope: Unpack[Who],
    ) -> Table:
        """The users who did one event after another, within `window` days.

        >>> shop.funnel("view", "purchase", window=30)["step"]
        Array([1, 2])
        """
        return self._report(
            "funnel",
            steps=_flat(steps),
            window=window,
            entry=entry,
            days_to_convert=days_to_convert,
            step=step,
            later_day=later_day,
            dropped=dropped,
            **scope,
        )

    def total(
        self,
        event: str,
        *,
        sum: str | None = None,
        by: By | Literal["total"] = "day",
        week_start: str | None = None,
        **scope: Unpack[Split],
    ) -> Table:
        """The number of events in each period, or the exact sum of a column."""
        return self._report("total", event=event, sum=sum, by=by, week_start=week_start, **scope)

    def top(
        self, event: str, *, sum: str | None = None, limit: int = 10, **scope: Unpack[Split]
    ) -> Table:
        """The users with the most events, or the highest sums of a column."""
        return self._report("top", event=event, sum=sum, limit=limit, **scope)

    def compare(
        self,
        *steps: str | Sequence[str],
        control: Expr | str,
        variant: Expr | str,
        confidence: Literal[90, 95, 99] | None = None,
        window: int | None = None,
        entry: Entry | None = None,
        **scope: Unpack[Split],
    ) -> Table:
        """The conversion of two groups, with a confidence interval for their difference."""
        own = {"confidence": confidence, "window": window, "entry": entry}
        groups = {"control": control, "variant": variant}
        return self._report("compare", steps=_flat(steps), **groups, **own, **scope)

    def user(self, id: Id, event: str, **scope: Unpack[Scope]) -> Table:
        """One user's active days and streaks."""
        # JSON would round an integer of over 64 bits.
        return self._report("user", id=str(id) if type(id) is int else id, event=event, **scope)


def _flat(steps: Sequence[str | Sequence[str]]) -> list[str]:
    return [step for some in steps for step in ([some] if isinstance(some, str) else some)]
