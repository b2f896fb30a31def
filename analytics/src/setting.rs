//! The settings of an import that an error can point to.

/// A field of [`Import`](crate::Import) that would get past an error. See [`Error::setting`](crate::Error::setting).
///
/// Messages name only the cause, so that each interface can add its own word for the setting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Setting {
    /// `user`.
    User,
    /// `anonymous`.
    Anonymous,
    /// `time`.
    Time,
    /// `event`.
    Event,
    /// `event_id`.
    EventId,
    /// `segments`.
    Segment,
    /// `properties`.
    Property,
    /// `sums`.
    Sum,
    /// `decimal_mark`.
    DecimalMark,
    /// `mode`.
    Append,
    /// `force`, in `mode`.
    Force,
    /// `guests`.
    Guests,
    /// `filters`.
    Filter,
    /// `no_header`.
    NoHeader,
    /// `quoting`.
    Quoting,
    /// `encoding`.
    Encoding,
    /// `time_format`.
    TimeFormat,
    /// `date_order`.
    DateOrder,
    /// `allow_future`.
    AllowFuture,
    /// `allow_epoch`.
    AllowEpoch,
    /// `allow_ids`.
    AllowId,
}
