//! The options of a merge.

use bitshelf_analytics::{Copies, Merge, RawKeys, Result};
use bytesize::ByteSize;

use crate::Keywords;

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
