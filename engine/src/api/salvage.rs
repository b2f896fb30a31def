//! Salvage: copying what is sound, key by key, into a new database.

use std::path::Path;

use bitshelf_wal::Dir;

use crate::apply::{Editor, check_log_continues, replay};
use crate::base::time::from_millis;
use crate::bitmap::entry::Slot;
use crate::bitmap::page::{first_offset, last_offset};
use crate::catalog::State;
use crate::runtime::reader::read_files;
use crate::runtime::{Patience, Presence, Writer, directory};
use crate::{Durability, Error, KeyKind, Lineage, Options, Result, Transaction, View};

/// The copy is only written, so a small budget will do.
const COPY_BUDGET: u64 = 32 << 20;

/// What [`Options::salvage`] rescued, and what it could not.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Salvage {
    /// The keys in the new database, whole or in part.
    pub keys: u64,
    /// One [`Error::Damaged`] for each loss: some offsets of a key, a range of keys, or the commits
    /// from some point in the log on.
    pub lost: Vec<Error>,
}

impl Options {
    /// Copies all that is sound in the damaged database `from` to the new directory `to`, and lists
    /// the rest. `from` is not changed.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// # for (day, users) in [("mon", &[1, 2, 3][..]), ("tue", &[2, 3, 4]), ("wed", &[3, 9])] { db.set_many(day, users)?; }
    /// # let elsewhere = tempfile::tempdir().unwrap();
    /// # db.close()?;
    /// let salvage = bitshelf::Options::new().salvage(&dir, &elsewhere)?;
    /// assert_eq!((salvage.keys, salvage.lost.len()), (3, 0));
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn salvage(&self, from: impl AsRef<Path>, to: impl AsRef<Path>) -> Result<Salvage> {
        let dir = self.dir(from.as_ref());
        match directory::require(&dir) {
            Ok(_) | Err(Error::Damaged { .. }) => {}
            Err(error) => return Err(error),
        }
        let (checkpoint, contents) = read_files(&dir, self, None)?;
        checkpoint.blobs.file().skip_unreadable_pages();
        let fault = check_log_continues(&checkpoint, &contents)
            .err()
            .map(|error| match error {
                Error::Io { path, cause } => Error::damaged(path, cause.to_string()),
                other => other,
            });
        let mut state = std::sync::Arc::new(State::new(checkpoint));
        let replayed = contents.records.iter().try_for_each(|record| {
            let mut editor = Editor::new(self.view(state.clone()), None);
            replay(&mut editor, record, dir.path()).map(|()| state = editor.view.state)
        });

        let mut lost = Vec::new();
        let mut note = |error| match error {
            Error::Damaged { .. } => {
                lost.push(error);
                Ok(())
            }
            other => Err(other),
        };
        if let Some(error) = replayed.err().or(fault) {
            note(error.losing("the commits in the log from there on"))?;
        }
        let keys = copy(&self.view(state), &dir, self, to.as_ref(), note)?;
        Ok(Salvage { keys, lost })
    }
}

/// Returns the number of keys copied. `on_loss` decides whether to go on without something.
fn copy(
    view: &View,
    from: &Dir,
    options: &Options,
    to: &Path,
    mut on_loss: impl FnMut(Error) -> Result<()>,
) -> Result<u64> {
    let budget = options.cache_size.min(COPY_BUDGET);
    // A key that only a doubted jump of the clock has expired is copied too.
    let mut clock = view.state.notes.clock;
    clock.read(view.now);
    // The copy has one fixed time, so that no key expires halfway through being copied.
    let now = clock.trusted();
    let options = (options.clone().cache_size(budget))
        .durability(Durability::PowerLoss)
        .background(false)
        .clock(move || from_millis(now));
    let dir = view
        .state
        .settled
        .checkpoint
        .blobs
        .file()
        .as_model_for(&options.dir(to));
    let writer = Writer::open(&dir, &options, Presence::of_copy(&dir, from, &options)?)?;
    let patience = Patience::until_cancelled(view.cancel.as_ref());
    let keys = Transaction::begin(&writer, patience).and_then(|mut tx| {
        let mut keys = 0;
        tx.rearrange(|editor| {
            (editor.unlogged, editor.state().version) = (true, view.state.version);
            for entry in view.all_entries() {
                let entry = match entry {
                    Ok(entry) if entry.is_live(now) => entry,
                    Ok(_) => continue,
                    Err(error) => {
                        on_loss(error)?;
                        continue;
                    }
                };
                let lost = |slot: &Slot, error: Error| {
                    let (what, first, last) = match entry.kind {
                        KeyKind::Rows => ("rows", slot.first, slot.last),
                        _ => ("bits", first_offset(slot.first), last_offset(slot.last)),
                    };
                    on_loss(error.losing(&format!(
                        "{} {what} among the offsets {first} to {last}",
                        slot.count
                    )))
                };
                editor.import(&entry, &view.state.settled, lost)?;
                keys +=
                    u64::from(entry.key.space() != crate::Space::ENGINE && entry.is_live(view.now));
            }
            // The damage may have taken the record of where the database came from.
            let lineage = Lineage::of(view).unwrap_or_else(|_| Lineage::bare(view));
            lineage.mark_salvaged(editor.state());
            Ok(())
        })?;
        tx.commit().map(|()| keys)
    });
    let closed = writer.close();
    let keys = keys?;
    closed?;
    directory::finish_copy(&dir).map(|()| keys)
}
