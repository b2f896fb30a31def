//! The options of a merge. Its flags and keywords derive from this file.

use super::{Copies, Merge, RawKeys};
use crate::Result;
use crate::options::{Choice, Given, Options, flag};

impl Merge {
    /// Its options by name.
    pub const OPTIONS: Options<Merge> = Options::new("merge", Merge::read);

    fn read(given: &mut Given) -> Result<Merge> {
        let segment =
            "Also keep a segment of this name, with each source's folder name as a value.";
        let raw_keys = "Leave out keys of raw offsets, or add their bits as they are, since an offset \
                        means the same in every database. By default they are refused.";
        let copies = "Take sources that were copied from one database, and have gone different ways, \
                      for the same source at two times, or for separate ones that have recorded \
                      different events. `separate` also counts rows that two sources both have \
                      twice. By default the merge asks.";
        Ok(Merge {
            segment: given.one(flag("segment", "COL").help(segment))?,
            raw_keys: given.one(flag("raw-keys", "WHAT").help(raw_keys))?,
            copies: given.one(flag("copies", "HOW").help(copies))?,
            memory: given.memory()?.unwrap_or(Merge::default().memory),
        })
    }
}

impl Choice for RawKeys {
    const WORDS: &[(&str, Self)] = &[("skip", Self::Skip), ("or", Self::Or)];
}

impl Choice for Copies {
    const WORDS: &[(&str, Self)] = &[("same", Self::Same), ("separate", Self::Separate)];
}
