//! From a pattern to the keys that it stands for. Every glob in every query goes through here.

use std::sync::Arc;

use super::expr::Spellings;
use crate::bitmap::entry::Entry;
use crate::{Error, Glob, Key, Result, Space, View};

/// A glob that names up to this many keys has each looked up. With more, listing is quicker.
const MAX_LOOKUPS: u64 = 1 << 16;

/// One thing that a pattern stands for.
pub enum Match {
    Found(Arc<Entry>),
    /// A key that it names, and that does not exist.
    Missing(Key),
    /// A glob that matches no key, or names more keys than it matches. It counts as one empty set.
    Unmatched(Key),
}

type Matches<'a> = Box<dyn Iterator<Item = Result<Match>> + 'a>;

impl View {
    /// What `pattern` stands for, in order. That is never nothing.
    pub(crate) fn expand<'a>(
        &'a self,
        space: Space,
        pattern: &Glob,
    ) -> Result<impl Iterator<Item = Result<Match>> + use<'a>> {
        let globs = Spellings::of(pattern.pattern())?.globs();
        let matches = globs.flat_map(move |glob| self.expand_glob(space, glob));
        Ok(matches.map(|found| self.check_cancelled().and(found)))
    }

    fn expand_glob(&self, space: Space, glob: Glob) -> Matches<'_> {
        let least = match glob.names() {
            Some(names) if names.count() <= MAX_LOOKUPS => {
                let keys = (0..names.count()).map(move |it| Key::in_space(space, names.get(it)));
                return Box::new(keys.map(|key| self.look_up(key)));
            }
            Some(names) => names.count(),
            None => 1,
        };
        let (mut entries, mut wanting) = (self.matching(space, &glob), least);
        Box::new(std::iter::from_fn(move || match entries.next() {
            Some(entry) => {
                wanting = wanting.saturating_sub(1);
                Some(entry.map(Match::Found))
            }
            None => (std::mem::take(&mut wanting) > 0)
                .then(|| Ok(Match::Unmatched(Key::in_space(space, glob.pattern())))),
        }))
    }

    fn look_up(&self, key: Key) -> Result<Match> {
        if let Some(entry) = self.entry(&key)? {
            return Ok(Match::Found(entry));
        }
        // A name in quotes is exact. If it would match keys as a glob, that is what was meant.
        if let Some(at) = key.name().iter().position(|byte| b"*?[".contains(byte))
            && self
                .matching(key.space(), &Glob::new(key.name()))
                .next()
                .is_some()
        {
            let [plain, wild] = [&key.name()[..at], &key.name()[at..]].map(Key::new);
            return Err(Error::invalid(format!(
                "there is no key named exactly {key}; to match keys, put the pattern outside the \
                 quotes: \"{plain}\"{wild}"
            )));
        }
        Ok(Match::Missing(key))
    }

    /// About how long it takes to expand `glob`, which replay has to do again.
    pub(super) fn nanos_to_list(&self, space: Space, glob: &Glob) -> u64 {
        const NANOS_PER_SECTION: u64 = 20_000;
        let (checkpoint, prefix) = (&self.state.settled.checkpoint, glob.prefix());
        let prefix = prefix
            .split(|byte| *byte == b'{')
            .next()
            .unwrap_or_default();
        let [first, last] = [prefix, &[prefix, &[u8::MAX]].concat()]
            .map(|name| checkpoint.section_for(&Key::in_space(space, name)) as u64);
        (last - first) * NANOS_PER_SECTION + self.state.changed.weight() / 4
    }
}
