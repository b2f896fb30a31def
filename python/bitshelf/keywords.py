"""The keywords of the import and of each report, for type checkers and editors.

binding/tests/python_keywords.rs writes this file from the definitions in Rust.
"""

from collections.abc import Sequence
from datetime import date, timedelta
from typing import Literal, Required, TypedDict

from .expr import Expr


class ImportKeywords(TypedDict, total=False):
    """The flags of `bitshelf import`."""

    preset: Literal["mixpanel", "mixpanel-pipeline", "amplitude", "posthog", "segment", "ga4", "snowplow", "access-log", "none"] | None
    user: str | None
    anonymous: str | None
    time: str | None
    event: str | None
    event_name: str | None
    event_id: str | None
    segment: str | Sequence[str] | None
    property: str | Sequence[str] | None
    count: bool
    sum: str | Sequence[str] | None
    days_only: bool
    guests: bool
    decimal_mark: Literal["point", "comma"] | None
    filter: str | Sequence[str] | None
    no_header: bool
    separator: str | None
    quoting: Literal["rfc", "backslash", "none"] | None
    encoding: str | None
    time_format: str | None
    date_order: Literal["dmy", "mdy"] | None
    source_tz: str | None
    allow_future: bool
    allow_epoch: bool
    allow_id: str | Sequence[str] | None
    skip_bad_rows: bool
    append: bool
    replace: bool
    force: bool
    dry_run: bool
    tz: str | None
    ids: Literal["mapped", "direct"] | None
    memory: int | str | None


class ImportUsersKeywords(TypedDict, total=False):
    """The flags of `bitshelf import-users`."""

    user: str | None
    segment: str | Sequence[str] | None
    filter: str | Sequence[str] | None
    no_header: bool
    separator: str | None
    quoting: Literal["rfc", "backslash", "none"] | None
    encoding: str | None
    allow_id: str | Sequence[str] | None
    skip_bad_rows: bool
    dry_run: bool
    tz: str | None
    ids: Literal["mapped", "direct"] | None
    memory: int | str | None


class EventsKeywords(TypedDict, total=False):
    """The flags of `bitshelf events`."""

    from_: date | str | None
    to: date | str | None
    last: str | None
    where: Expr | str | None
    shards: str | None
    id_map: str | None
    split: str | None


class ActiveKeywords(TypedDict, total=False):
    """The flags of `bitshelf active`."""

    by: Literal["day", "week", "month", "total", "hour", "5min"] | None
    week_start: str | None
    window: int | None
    period: date | str | None
    from_: date | str | None
    to: date | str | None
    last: str | None
    where: Expr | str | None
    shards: str | None
    id_map: str | None
    split: str | None
    list: bool
    store: str | None


class RetentionKeywords(TypedDict, total=False):
    """The flags of `bitshelf retention`."""

    by: Literal["day", "week", "month"] | None
    week_start: str | None
    return_: str | None
    cohort: Literal["first", "any"] | None
    periods: int | None
    offsets: int | str | Sequence[int | str] | None
    unbounded: bool
    cumulative: bool
    sum: str | None
    period: date | str | None
    offset: int | None
    from_: date | str | None
    to: date | str | None
    last: str | None
    where: Expr | str | None
    shards: str | None
    id_map: str | None
    split: str | None
    list: bool
    store: str | None


class LifecycleKeywords(TypedDict, total=False):
    """The flags of `bitshelf lifecycle`."""

    by: Literal["day", "week", "month"] | None
    week_start: str | None
    period: date | str | None
    stage: Literal["new", "returning", "resurrected", "dormant"] | None
    from_: date | str | None
    to: date | str | None
    last: str | None
    where: Expr | str | None
    shards: str | None
    id_map: str | None
    split: str | None
    list: bool
    store: str | None


class StickinessKeywords(TypedDict, total=False):
    """The flags of `bitshelf stickiness`."""

    min: int | None
    days: int | None
    from_: date | str | None
    to: date | str | None
    last: str | None
    where: Expr | str | None
    shards: str | None
    id_map: str | None
    split: str | None
    list: bool
    store: str | None


class StreaksKeywords(TypedDict, total=False):
    """The flags of `bitshelf streaks`."""

    min: int | None
    days: int | None
    from_: date | str | None
    to: date | str | None
    last: str | None
    where: Expr | str | None
    shards: str | None
    id_map: str | None
    split: str | None
    list: bool
    store: str | None


class FunnelKeywords(TypedDict, total=False):
    """The flags of `bitshelf funnel`."""

    window: int | str | timedelta | None
    entry: Literal["first", "any"] | None
    by: Literal["day", "week", "month"] | None
    week_start: str | None
    days_to_convert: bool
    step: int | None
    later_day: bool
    dropped: bool
    period: date | str | None
    from_: date | str | None
    to: date | str | None
    last: str | None
    where: Expr | str | None
    shards: str | None
    id_map: str | None
    split: str | None
    list: bool
    store: str | None


class PathsKeywords(TypedDict, total=False):
    """The flags of `bitshelf paths`."""

    before: bool
    steps: int | None
    gap: int | str | timedelta | None
    among: str | None
    path: str | None
    from_: date | str | None
    to: date | str | None
    last: str | None
    where: Expr | str | None
    shards: str | None
    id_map: str | None
    split: str | None
    list: bool
    store: str | None


class TotalKeywords(TypedDict, total=False):
    """The flags of `bitshelf total`."""

    sum: str | None
    by: Literal["day", "week", "month", "total"] | None
    week_start: str | None
    from_: date | str | None
    to: date | str | None
    last: str | None
    where: Expr | str | None
    shards: str | None
    id_map: str | None
    split: str | None


class TopKeywords(TypedDict, total=False):
    """The flags of `bitshelf top`."""

    sum: str | None
    limit: int | str | None
    from_: date | str | None
    to: date | str | None
    last: str | None
    where: Expr | str | None
    shards: str | None
    id_map: str | None
    split: str | None


class CompareKeywords(TypedDict, total=False):
    """The flags of `bitshelf compare`."""

    control: Required[Expr | str]
    variant: Required[Expr | str]
    confidence: Literal[90, 95, 99] | None
    sum: str | None
    count: bool
    window: int | str | timedelta | None
    entry: Literal["first", "any"] | None
    from_: date | str | None
    to: date | str | None
    last: str | None
    where: Expr | str | None
    shards: str | None
    id_map: str | None
    split: str | None


class UserKeywords(TypedDict, total=False):
    """The flags of `bitshelf user`."""

    from_: date | str | None
    to: date | str | None
    last: str | None
    where: Expr | str | None
    shards: str | None
    id_map: str | None


class ReportKeywords(TypedDict, total=False):
    """The flags of `bitshelf report`."""

    funnel: str | Sequence[str] | None
    window: int | str | timedelta | None
    entry: Literal["first", "any"] | None
    split: str | Sequence[str] | None
    by: Literal["day", "week", "month"] | None
    week_start: str | None
    title: str | None
    from_: date | str | None
    to: date | str | None
    last: str | None
    where: Expr | str | None
    shards: str | None
    id_map: str | None
