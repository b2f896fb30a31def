//! The one writer of events. Import, `track` and `merge` all hand it their rows.
//!
//! It alone decides which rows are new, keeps each day's bitmap in step with its rows, and notes when
//! a day's rows no longer tell everything.
//!
//! | Module | Job |
//! |---|---|
//! | `day` | Changes one day of one event |
//! | `matching` | Tells whether two rows are the same row |
//! | `files`, `sifting` | Load a day from files, so that each row counts once |
//! | `replace` | Counts what replacing a day removes, and stops a likely mistake |
//! | `origin` | Takes in another database's state of a day |

mod day;
mod files;
mod matching;
mod origin;
mod replace;
mod sifting;

use bitshelf::Transaction;

pub(crate) use day::DayWriter;
pub use files::ImportMode;
pub(crate) use files::{DayLoad, FileLoader, Incoming, Loaded};
pub(crate) use matching::{FILE, RECORD};
pub use replace::Removed;

use crate::Result;
use crate::calendar::Day;
use crate::store::rows::Kept;
use crate::store::{EventRecord, LostDays, Settings};

/// One event that is being written to.
pub(crate) struct EventWriter<'a> {
    pub settings: &'a Settings,
    pub name: &'a str,
    pub record: EventRecord,
    /// What its rows have, if it keeps any. [`save`](Self::save) stores a change.
    pub kept: Option<Kept>,
    saved: Option<Kept>,
}

impl<'a> EventWriter<'a> {
    pub fn open(tx: &mut Transaction, settings: &'a Settings, name: &'a str) -> Result<Self> {
        let kept = Kept::load_to_write(tx, name)?;
        Ok(EventWriter {
            record: EventRecord::load(tx, name)?,
            saved: kept.clone(),
            kept,
            settings,
            name,
        })
    }

    /// Makes it an event that keeps rows.
    pub fn keep_rows(&mut self) -> &mut Kept {
        self.kept.get_or_insert_default()
    }

    pub fn save(&mut self, tx: &mut Transaction) -> Result<()> {
        if let Some(kept) = self.kept.as_ref().filter(|_| self.kept != self.saved) {
            kept.save(tx, self.name)?;
            self.saved = self.kept.clone();
        }
        Ok(())
    }

    fn is_lost(&self, tx: &Transaction, day: Day) -> Result<bool> {
        let archive = &self.record.archive;
        Ok(archive.holds(day) && LostDays::load(tx, self.name, archive)?.holds(day))
    }
}
