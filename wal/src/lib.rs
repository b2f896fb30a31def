//! A durable log of opaque records.
