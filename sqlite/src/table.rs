//! One table in one connection: its writes, and its part in SQLite's transactions.
//!
//! Writes gather in memory. They reach the log before any savepoint, query or commit, so a rollback
//! only has to drop what has gathered since.

use std::cell::{Cell, RefCell};
use std::ffi::CStr;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use bitshelf::{Key, Snapshot};

use crate::changes::Pending;
use crate::cursor::{self, Rows};
use crate::folder::{Index, Place};
use crate::log::{self, Log, Mark};
use crate::sql::{Connection, Declaration, Query, Readable, Value, Writable, quoted};
use crate::{Error, Result, index, plan};

/// The columns, in order. The third has the table's name and takes `MATCH`. The fourth is the
/// primary key, by which SQLite names a row to change: its member and its key in one blob.
pub const KEY: i32 = 0;
pub const MEMBER: i32 = 1;
pub const EXPRESSION: i32 = 2;
pub const ROW: i32 = 3;

pub struct Table {
    log: Log,
    place: Place,
    pending: RefCell<Pending>,
    /// Why pending changes failed to reach the log. The transaction can then only roll back.
    lost: RefCell<Option<Error>>,
    has_logged: Cell<bool>,
    life: Cell<Life>,
    index: RefCell<Option<Arc<Index>>>,
    latest: RefCell<Option<(Mark, Snapshot)>>,
}

#[derive(Clone, Copy)]
enum Life {
    /// It was created in this transaction, with this first step. SQLite does not tell such a table
    /// of a rollback to a savepoint from before its creation.
    New(Mark),
    Settled,
    /// It has been dropped or renamed.
    Ended,
}

impl Table {
    /// The table as this connection sees it now, its own uncommitted writes included.
    pub fn snapshot(&self) -> Result<Snapshot> {
        self.flush()?;
        self.log.with_head(|head| {
            let snapshot = match self.latest.take() {
                Some((mark, snapshot)) if mark == head.mark => snapshot,
                outdated => {
                    drop(outdated);
                    self.snapshot_at(head.mark)?
                }
            };
            self.latest.replace(Some((head.mark, snapshot.clone())));
            Ok(snapshot)
        })
    }

    fn snapshot_at(&self, mark: Mark) -> Result<Snapshot> {
        let attempt = |index: Arc<Index>| {
            self.index.replace(Some(Arc::clone(&index)));
            index::snapshot_at(&index.db.lock(), &self.log, mark)
        };
        let known = self.index.take();
        match attempt(known.map_or_else(|| self.place.open(None), Ok)?) {
            // The folder may have been removed or replaced since it was opened.
            Err(error) if error.code == Error::GENERAL => {
                attempt(self.place.open(self.index.take().as_ref())?)
            }
            outcome => outcome,
        }
    }

    fn flush(&self) -> Result<()> {
        let pending = self.pending.take();
        if let Some(error) = &*self.lost.borrow() {
            return Err(error.clone());
        }
        if pending.is_empty() {
            return Ok(());
        }
        self.has_logged.set(true);
        let append = || match self.life.get() {
            Life::New(_) if !self.exists()? => Ok(()),
            _ => self.log.append(&pending.into_block()),
        };
        append().inspect_err(|error| {
            let message = format!("{}; the transaction has to be rolled back", error.message);
            // After some failures SQLite has rolled back already, which has cleared `has_logged`.
            (self.lost).replace(self.has_logged.get().then(|| Error::new(message)));
        })
    }

    fn exists(&self) -> Result<bool> {
        match self.life.get() {
            Life::New(first) => Ok(self.log.is_there()? && self.log.has(first)?),
            Life::Settled => Ok(true),
            Life::Ended => Ok(false),
        }
    }

    fn fold_log(&self, snapshot: &Snapshot) -> Result<()> {
        self.log.fold(snapshot)?;
        if let Life::New(_) = self.life.get() {
            (self.life).set(Life::New(self.log.with_head(|head| Ok(head.mark))?));
        }
        Ok(())
    }

    /// `INSERT INTO t(t) VALUES (command)`.
    fn obey(&self, command: &[u8]) -> Result<()> {
        if command != b"rebuild" {
            return Err(Error::new(
                "the only command of a bitshelf table is 'rebuild'",
            ));
        }
        self.remove_index()?;
        self.fold_log(&self.snapshot()?)
    }

    fn remove_index(&self) -> Result<()> {
        self.latest.take();
        self.index.take();
        self.place.remove()
    }

    /// If this is rolled back, the next query builds the index again.
    fn end(&self) -> Result<()> {
        self.life.set(Life::Ended);
        self.remove_index()
    }
}

/// The tables that a connection has open. After a change of schema SQLite connects a table anew, even
/// within a transaction, and both of its handles must then have the same pending changes.
#[derive(Default)]
pub struct Registry(RefCell<Vec<Weak<Table>>>);

pub struct Handle(Rc<Table>);

impl Readable for Handle {
    type Cursor = Rows;

    fn plan(&self, query: &mut Query) -> Result<()> {
        plan::choose(query)
    }

    fn open(&self) -> Rows {
        Rows::new(Rc::clone(&self.0))
    }
}

impl Writable for Handle {
    type Shared = Registry;

    fn is_shadow(suffix: &CStr) -> bool {
        (log::SUFFIXES.iter()).any(|own| suffix.to_bytes().eq_ignore_ascii_case(own.as_bytes()))
    }

    fn connect(connection: Connection, registry: &Registry, it: Declaration) -> Result<Self> {
        connection.declare(&format!(
            "CREATE TABLE x(key TEXT, member INTEGER, {} HIDDEN, bitshelf_row HIDDEN PRIMARY KEY) \
             WITHOUT ROWID",
            quoted(it.name)
        ))?;
        let place = Place::new(connection.file_of(it.schema), it.name, it.arguments)?;
        let open: Vec<_> = registry
            .0
            .borrow()
            .iter()
            .filter_map(Weak::upgrade)
            .collect();
        for table in open.iter().filter(|_| !it.is_new) {
            if table.log.schema == it.schema && table.place == place && table.exists()? {
                return Ok(Self(Rc::clone(table)));
            }
        }
        let log = Log::new(connection, it.schema, it.name);
        let life = match it.is_new {
            true => Life::New(log.create()?),
            false => Life::Settled,
        };
        let table = Rc::new(Table {
            log,
            place,
            pending: RefCell::default(),
            lost: RefCell::default(),
            has_logged: Cell::new(false),
            life: Cell::new(life),
            index: RefCell::default(),
            latest: RefCell::default(),
        });
        (registry.0).replace(open.iter().chain([&table]).map(Rc::downgrade).collect());
        Ok(Self(table))
    }

    fn destroy(&self) -> Result<()> {
        self.0.flush()?;
        self.0.log.destroy()?;
        // A folder that cannot be removed is no reason to keep the table.
        self.0.end().or(Ok(()))
    }

    fn rename(&self, new_name: &str) -> Result<()> {
        if ["key", "member"]
            .iter()
            .any(|column| new_name.eq_ignore_ascii_case(column))
        {
            return Err(Error::new(
                "a bitshelf table cannot have the name of one of its columns",
            ));
        }
        self.0.flush()?;
        self.0.log.rename(new_name)?;
        self.0.end().or(Ok(()))
    }

    fn write(&self, old: Option<Value>, new: Option<&[Value]>) -> Result<()> {
        let table = &*self.0;
        if let (None, Some(columns)) = (old, new)
            && let Some(command) = columns[EXPRESSION as usize].text()
        {
            return table.obey(command);
        }
        let old = old.as_ref().map(cursor::row_named).transpose()?;
        let new = new.map(checked_row).transpose()?;
        let mut pending = table.pending.borrow_mut();
        match (old, new) {
            (Some(old), Some(new)) => pending.update(old, new),
            (Some((key, member)), None) => pending.write(key, member, false),
            (None, Some((key, member))) => pending.write(key, member, true),
            (None, None) => {}
        }
        let is_full = pending.is_full();
        drop(pending);
        if is_full { table.flush() } else { Ok(()) }
    }

    fn savepoint(&self) -> Result<()> {
        self.0.flush()
    }

    fn roll_back_to_savepoint(&self) {
        self.0.pending.take();
    }

    fn prepare_commit(&self) -> Result<()> {
        let table = &*self.0;
        table.flush()?;
        if !table.exists()? {
            table.life.set(Life::Ended);
        } else if table.has_logged.take() && table.log.with_head(|head| Ok(head.room < 0))? {
            // Folding only saves room, so a commit does not depend on the index.
            match table.snapshot() {
                Err(error) if matches!(error.code, Error::GENERAL | Error::BUSY) => {}
                snapshot => table.fold_log(&snapshot?)?,
            }
        }
        Ok(())
    }

    fn finish(&self, is_committed: bool) {
        let table = &*self.0;
        table.pending.take();
        table.lost.take();
        table.has_logged.take();
        if let Life::New(_) = table.life.get() {
            (table.life).set(if is_committed {
                Life::Settled
            } else {
                Life::Ended
            });
        }
    }
}

fn checked_row<'a>(columns: &'a [Value]) -> Result<(&'a [u8], u64)> {
    let refusal = |rule: &str| Error::with_code(Error::CONSTRAINT, rule);
    let key = (columns[KEY as usize].text()).filter(|key| key.len() <= Key::MAX_BYTES);
    let member = columns[MEMBER as usize].whole_number();
    Ok((
        key.ok_or_else(|| refusal("a key must be text of at most 64 KiB"))?,
        (member.and_then(|member| member.try_into().ok()))
            .ok_or_else(|| refusal("a member must be a whole number, 0 or more"))?,
    ))
}
