//! The options of an import and of a merge.

use bitshelf_analytics::{Copies, DateOrder, DecimalMark, Import, Merge, Quoting, RawKeys, Result};
use bytesize::ByteSize;

use crate::Keywords;

/// Takes the flags of `import`, with `event_name` for `--as`, and `memory`.
pub fn import(keywords: &mut Keywords) -> Result<Import> {
    let marks = [("point", DecimalMark::Point), ("comma", DecimalMark::Comma)];
    let orders = [("dmy", DateOrder::DayFirst), ("mdy", DateOrder::MonthFirst)];
    let quotings = [
        ("rfc", Quoting::Rfc),
        ("backslash", Quoting::Backslash),
        ("none", Quoting::None),
    ];
    let separator = |text: &str| match *text.as_bytes() {
        [byte] => Ok(byte),
        _ => Err("it is one ASCII character"),
    };
    Ok(Import {
        preset: keywords.one("preset")?,
        user: keywords.one("user")?,
        anonymous: keywords.one("anonymous")?,
        time: keywords.one("time")?,
        event: keywords.one("event")?,
        as_event: keywords.one("event_name")?,
        segments: keywords.many("segment")?,
        properties: keywords.many("property")?,
        count: keywords.flag("count")?,
        sums: keywords.many("sum")?,
        decimal_mark: keywords.choice("decimal_mark", &marks)?,
        filters: keywords.many("filter")?,
        no_header: keywords.flag("no_header")?,
        separator: keywords.one_with("separator", separator)?,
        quoting: keywords.choice("quoting", &quotings)?,
        encoding: keywords.one("encoding")?,
        time_format: keywords.one("time_format")?,
        date_order: keywords.choice("date_order", &orders)?,
        source_zone: keywords.one("source_tz")?,
        allow_future: keywords.flag("allow_future")?,
        allow_epoch: keywords.flag("allow_epoch")?,
        allow_ids: keywords.many("allow_id")?,
        skip_bad_rows: keywords.flag("skip_bad_rows")?,
        replace: keywords.flag("replace")?,
        append: keywords.flag("append")?,
        dry_run: keywords.flag("dry_run")?,
        setup: crate::open::setup(keywords)?,
        memory: memory(keywords)?.unwrap_or(Import::default().memory),
    })
}

/// Takes the flags of `merge`, and `memory`.
pub fn merge(keywords: &mut Keywords) -> Result<Merge> {
    let raw_keys = [("skip", RawKeys::Skip), ("or", RawKeys::Or)];
    let copies = [("same", Copies::Same), ("separate", Copies::Separate)];
    Ok(Merge {
        segment: keywords.one("segment")?,
        raw_keys: keywords.choice("raw_keys", &raw_keys)?,
        copies: keywords.choice("copies", &copies)?,
        memory: memory(keywords)?.unwrap_or(Merge::default().memory),
    })
}

fn memory(keywords: &mut Keywords) -> Result<Option<usize>> {
    let size = keywords.one::<ByteSize>("memory")?;
    Ok(size.map(|size| size.as_u64().try_into().unwrap_or(usize::MAX)))
}
