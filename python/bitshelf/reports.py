"""The reports. docs/analytics.md says what their numbers mean."""

from __future__ import annotations

from collections.abc import Sequence
from typing import SupportsIndex, Unpack
from uuid import UUID

from . import keywords as k
from ._keywords import encode
from .table import Table

Id = str | bytes | SupportsIndex | UUID


class Reports:
    """The reports of a database, a snapshot, a transaction, or Spark's shards.

    Keywords are the command's flags, which `bitshelf.keywords` lists for each report. A table has
    the columns of the command's CSV.
    """

    def _run(self, keywords: str) -> Table:
        raise NotImplementedError

    def _report(self, report: str, **keywords: object) -> Table:
        return self._run(encode({**keywords, "report": report}))

    def events(self, **keywords: Unpack[k.EventsKeywords]) -> Table:
        """The events, with their days and users.

        >>> shop.events()["event"]
        Array(['purchase', 'view'])
        """
        return self._report("events", **keywords)

    def active(self, event: str, **keywords: Unpack[k.ActiveKeywords]) -> Table:
        """Distinct users in each period, or in the `window` days that end with each day.

        >>> shop.active("purchase", by="month")["users"]
        Array([3, 3])
        """
        return self._report("active", event=event, **keywords)

    def retention(self, event: str, **keywords: Unpack[k.RetentionKeywords]) -> Table:
        """How many users of each cohort came back.

        >>> shop.retention("purchase", by="month").columns
        ['cohort', 'size', 'offset', 'users', 'complete']
        """
        return self._report("retention", event=event, **keywords)

    def lifecycle(self, event: str, **keywords: Unpack[k.LifecycleKeywords]) -> Table:
        """New, returning, resurrected and dormant users in each period."""
        return self._report("lifecycle", event=event, **keywords)

    def stickiness(self, event: str, **keywords: Unpack[k.StickinessKeywords]) -> Table:
        """Users by their number of active days; with `min` or `days`, one number."""
        return self._report("stickiness", event=event, **keywords)

    def streaks(self, event: str, **keywords: Unpack[k.StreaksKeywords]) -> Table:
        """Users by their longest run of consecutive days; with `min` or `days`, one number."""
        return self._report("streaks", event=event, **keywords)

    def funnel(self, *steps: str | Sequence[str], **keywords: Unpack[k.FunnelKeywords]) -> Table:
        """The users who did one event after another.

        `window` is a time such as `"1h"` or a `timedelta`, or a number of calendar days.

        >>> shop.funnel("view", "purchase", window="30d")["users"]
        Array([2, 2])
        """
        return self._report("funnel", steps=_flat(steps), **keywords)

    def paths(self, event: str, **keywords: Unpack[k.PathsKeywords]) -> Table:
        """What users did after an event, or `before` it, most frequent first.

        >>> shop.paths("view", gap="30d")["path"][0]
        'purchase'
        """
        return self._report("paths", event=event, **keywords)

    def total(self, event: str, **keywords: Unpack[k.TotalKeywords]) -> Table:
        """The number of events in each period, or the exact sum of a column."""
        return self._report("total", event=event, **keywords)

    def top(self, event: str, **keywords: Unpack[k.TopKeywords]) -> Table:
        """The users with the most events, or the highest sums of a column.

        There are 10 unless `limit` says otherwise, and with `limit=None` all, up to a million.
        """
        if keywords.get("limit", 0) is None:
            keywords["limit"] = "all"
        return self._report("top", event=event, **keywords)

    def compare(self, *steps: str | Sequence[str], **keywords: Unpack[k.CompareKeywords]) -> Table:
        """The conversion of two groups, or their mean `sum` or `count`, with an interval."""
        return self._report("compare", steps=_flat(steps), **keywords)

    def user(self, id: Id, event: str, **keywords: Unpack[k.UserKeywords]) -> Table:
        """One user's active days and streaks."""
        # JSON would round an integer of over 64 bits.
        return self._report("user", id=str(id) if type(id) is int else id, event=event, **keywords)


def _flat(steps: Sequence[str | Sequence[str]]) -> list[str]:
    return [step for some in steps for step in ([some] if isinstance(some, str) else some)]
