//! What the keys of other kinds than bitmaps are built with.

use crate::apply::Op;
use crate::{Key, KeyKind, Result, Transaction, View};

impl View {
    /// The same view, in which every read of bits or bytes also takes a hash.
    pub(crate) fn raw(&self) -> Self {
        Self {
            raw: true,
            ..self.duplicate()
        }
    }
}

impl Transaction<'_> {
    /// Creates the key, empty, if it is missing, and refuses one of another kind.
    pub(crate) fn create(&mut self, key: &Key, kind: KeyKind) -> Result<()> {
        self.admit_whole(key, None)?;
        self.run(key, Op::Create(kind)).map(drop)
    }

    /// Runs `steps` as one call, in which every read and write of bits or bytes also takes a hash.
    pub(crate) fn with_raw<T>(&mut self, steps: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let was_raw = std::mem::replace(&mut self.editor.view.raw, true);
        let outcome = self.as_one_call(steps);
        self.editor.view.raw = was_raw;
        outcome
    }
}
