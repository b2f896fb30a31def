//! A state's entries as an iterator that owns the state.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::sync::Arc;

use super::State;
use super::visit::Visited;
use crate::bitmap::entry::Entry;
use crate::{Glob, Key, Result};

/// The most entries decoded ahead. It starts with fewer, since many listings are short.
const MAX_APPETITE: usize = 128;

/// Yields entries, expired or not. A damaged section is one error, and the listing can go on.
pub struct Entries {
    state: Arc<State>,
    /// Only the keys that start with this and whose names match are decoded.
    prefix: Key,
    glob: Option<Glob>,
    ready: VecDeque<Result<Arc<Entry>>>,
    /// Where to go on after those, and how many to take then.
    rest: Option<Key>,
    appetite: usize,
    /// The last section that was reported lost.
    lost: Option<usize>,
}

impl Entries {
    /// Those of every space.
    pub fn all(state: Arc<State>) -> Self {
        Self::new(state, Key::before_all(), None)
    }

    pub fn new(state: Arc<State>, prefix: Key, glob: Option<Glob>) -> Self {
        Self {
            state,
            rest: Some(prefix.clone()),
            prefix,
            glob,
            ready: VecDeque::new(),
            appetite: 12,
            lost: None,
        }
    }

    pub fn restart_at(&mut self, first: Key) {
        self.ready.clear();
        (self.rest, self.lost) = (Some(first.max(self.prefix.clone())), None);
    }

    fn refill(&mut self, first: &Key) {
        let outcome = self.state.visit(first, &self.prefix, |visited| {
            match visited {
                Visited::Key(key, _) if self.ready.len() >= self.appetite => {
                    return ControlFlow::Break(Key::decode(key).ok());
                }
                Visited::Key(key, entry) => {
                    if (self.glob.as_ref()).is_none_or(|glob| glob.matches(&key[1..])) {
                        self.ready.extend(entry());
                    }
                }
                Visited::Lost(index, error) => {
                    if self.lost < Some(index) {
                        self.lost = Some(index);
                        self.ready.push_back(Err(error));
                    }
                }
            }
            ControlFlow::Continue(())
        });
        self.rest = outcome.break_value().flatten();
        self.appetite = MAX_APPETITE.min(self.appetite * 4);
    }
}

impl Iterator for Entries {
    type Item = Result<Arc<Entry>>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.ready.is_empty()
            && let Some(first) = self.rest.take()
        {
            self.refill(&first);
        }
        self.ready.pop_front()
    }
}
