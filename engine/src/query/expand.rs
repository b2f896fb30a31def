//! From a pattern to the keys that it stands for. Every glob in every query goes through here.

use std::sync::Arc;

use super::expr::Spellings;
use crate::base::glob::Names;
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

impl View {
    /// Shows `visit` what `pattern` stands for, in order, for as long as it returns `true`. A pattern
    /// always stands for something.
    pub(crate) fn expand(
        &self,
        space: Space,
        pattern: &Glob,
        mut visit: impl FnMut(Match) -> Result<bool>,
    ) -> Result<()> {
        for glob in Spellings::of(pattern.pattern())?.globs() {
            if !self.expand_glob(space, &glob, &mut visit)? {
                break;
            }
        }
        Ok(())
    }

    /// Returns whether `visit` wants more.
    fn expand_glob(
        &self,
        space: Space,
        glob: &Glob,
        visit: &mut impl FnMut(Match) -> Result<bool>,
    ) -> Result<bool> {
        let names = glob.names();
        let (wanted, mut found) = (names.as_ref().map_or(1, Names::count), 0);
        if let Some(names) = names.filter(|_| wanted <= MAX_LOOKUPS) {
            for index in 0..wanted {
                self.check_cancelled()?;
                if !visit(self.look_up(Key::in_space(space, names.get(index)))?)? {
                    return Ok(false);
                }
            }
            return Ok(true);
        }
        for entry in self.matching(space, glob) {
            self.check_cancelled()?;
            if !visit(Match::Found(entry?))? {
                return Ok(false);
            }
            found += 1;
        }
        if found < wanted {
            return visit(Match::Unmatched(Key::in_space(space, glob.pattern())));
        }
        Ok(true)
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
