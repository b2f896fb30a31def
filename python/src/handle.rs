//! What a handle stands for, and the rules of its use across threads and forks.
//!
//! Apart from a transaction's, the locks here are held only for a moment and only with the GIL, so a
//! fork never finds one taken.

use std::path::PathBuf;
use std::sync::Arc;
use std::thread::{self, ThreadId};

use bitshelf::{Db, Snapshot, Transaction, View};
use bitshelf_analytics::Result;
use bitshelf_binding::{Keywords, Opening};
use bitshelf_wal::Process;
use parking_lot::{Mutex, MutexGuard};
use pyo3::prelude::*;

use crate::errors::{Outcome, misuse};
use crate::interrupt::{self, long, watched};

/// A database, one of its snapshots, or one of its transactions.
#[pyclass(frozen, module = "bitshelf._native")]
pub struct Handle {
    connection: Arc<Connection>,
    role: Role,
}

struct Connection {
    opening: Opening,
    /// Absent once it is closed.
    open: Mutex<Option<Open>>,
    /// The threads that have a transaction open, or are waiting for their import.
    writers: Mutex<Vec<ThreadId>>,
}

#[derive(Clone)]
struct Open {
    db: Arc<Db>,
    process: Process,
}

enum Role {
    Database,
    Snapshot(Process, Mutex<Option<Arc<Snapshot>>>),
    Transaction(Process, ThreadId, Mutex<Stage>),
}

enum Stage {
    Open(Box<Transaction<'static>>),
    /// A write was stopped halfway, so all of it was rolled back.
    Interrupted,
    Ended,
}

/// Releasing the GIL can cost a wait of milliseconds to get it back, which only a long call is worth.
#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    Brief,
    Long,
}

impl Connection {
    fn connect(&self, py: Python<'_>) -> Outcome<Open> {
        let db = long(py, || self.opening.open())?;
        Ok(Open {
            db: Arc::new(db.cancellable(&interrupt::cancel())),
            process: Process::current(),
        })
    }

    /// A forked child opens the database anew, so that a server's workers can use what it opened.
    #[inline]
    fn current(&self, py: Python<'_>) -> Outcome<Open> {
        loop {
            let found = self.open.lock().clone();
            match found {
                None => return Err(misuse("the database is closed")),
                Some(open) if open.process.is_current() => return Ok(open),
                Some(_) if self.opening.is_in_memory() => {
                    return Err(misuse(
                        "a database in memory belongs to the process that opened it",
                    ));
                }
                Some(_) => {
                    let mut anew = self.connect(py)?;
                    let mut open = self.open.lock();
                    if let Some(old) = open.as_mut().filter(|it| !it.process.is_current()) {
                        std::mem::swap(old, &mut anew);
                        self.writers.lock().clear();
                    }
                }
            }
        }
    }

    fn for_writing(&self, py: Python<'_>) -> Outcome<Arc<Db>> {
        let open = self.current(py)?;
        if self.writers.lock().contains(&thread::current().id()) {
            return Err(misuse(
                "this thread has a transaction open or an import running, and would wait for itself",
            ));
        }
        Ok(open.db)
    }

    fn forget_writer(&self, thread: ThreadId) {
        self.writers.lock().retain(|writer| *writer != thread);
    }
}

impl Handle {
    pub fn open(py: Python<'_>, path: PathBuf, options: &str) -> Outcome<Handle> {
        let connection = Connection {
            opening: Keywords::read(options, |keywords| Opening::new(&path, keywords))?,
            open: Mutex::new(None),
            writers: Mutex::default(),
        };
        let open = connection.connect(py)?;
        *connection.open.lock() = Some(open);
        Ok(Handle {
            connection: Arc::new(connection),
            role: Role::Database,
        })
    }

    pub fn opening(&self) -> &Opening {
        &self.connection.opening
    }

    pub fn is_database(&self) -> bool {
        matches!(self.role, Role::Database)
    }

    pub fn new_snapshot(&self, py: Python<'_>) -> Outcome<Handle> {
        let snapshot = Arc::new(self.connection.current(py)?.db.snapshot()?);
        Ok(self.with_role(Role::Snapshot(
            Process::current(),
            Mutex::new(Some(snapshot)),
        )))
    }

    pub fn new_transaction(&self, py: Python<'_>) -> Outcome<Handle> {
        let tx = self.change_database(py, |db| Ok(db.begin()?.into_owned()))?;
        let (thread, stage) = (thread::current().id(), Stage::Open(Box::new(tx)));
        self.connection.writers.lock().push(thread);
        Ok(self.with_role(Role::Transaction(
            Process::current(),
            thread,
            Mutex::new(stage),
        )))
    }

    fn with_role(&self, role: Role) -> Handle {
        let connection = self.connection.clone();
        Handle { connection, role }
    }

    /// Runs work that only reads, on the database as a whole.
    pub fn read_database<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&Db) -> Result<T> + Send,
    ) -> Outcome<T> {
        let db = self.connection.current(py)?.db;
        long(py, move || work(&db))
    }

    /// Runs work that waits for other writers, on the database as a whole.
    pub fn change_database<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&Db) -> Result<T> + Send,
    ) -> Outcome<T> {
        let db = self.connection.for_writing(py)?;
        long(py, move || work(&db))
    }

    /// The same for work that calls back into Python while it has a transaction open.
    pub fn change_with_callbacks<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&Db) -> Result<T> + Send,
    ) -> Outcome<T> {
        let (db, thread) = (self.connection.for_writing(py)?, thread::current().id());
        self.connection.writers.lock().push(thread);
        let outcome = long(py, move || work(&db));
        self.connection.forget_writer(thread);
        outcome
    }

    #[inline]
    pub fn read<T: Send>(
        &self,
        py: Python<'_>,
        pace: Pace,
        work: impl FnOnce(&View) -> Result<T> + Send,
    ) -> Outcome<T> {
        let run = |view: &View| match pace {
            Pace::Brief => Ok(work(view)?),
            Pace::Long => long(py, || work(view)),
        };
        match &self.role {
            Role::Database => run(&*self.connection.current(py)?.db.snapshot()?),
            Role::Snapshot(process, snapshot) => {
                check_process(process)?;
                self.connection.current(py)?;
                let snapshot = snapshot.lock().clone();
                let snapshot = snapshot.ok_or_else(|| misuse("the snapshot is closed"))?;
                run(&snapshot)
            }
            Role::Transaction(..) => run(self.stage()?.open()?),
        }
    }

    /// Runs `work` in this transaction, or in one of its own.
    #[inline]
    pub fn write<T: Send>(
        &self,
        py: Python<'_>,
        pace: Pace,
        work: impl FnOnce(&mut Transaction) -> Result<T> + Send,
    ) -> Outcome<T> {
        if self.is_database() {
            return self.change_database(py, |db| db.transaction(work));
        }
        let mut stage = self.stage()?;
        let tx = stage.open()?;
        if pace == Pace::Brief {
            return Ok(work(tx)?);
        }
        let (outcome, was_stopped) = watched(py, || work(tx));
        if was_stopped {
            self.connection.forget_writer(thread::current().id());
            *stage = Stage::Interrupted;
        }
        outcome
    }

    fn stage(&self) -> Outcome<MutexGuard<'_, Stage>> {
        let Role::Transaction(process, owner, stage) = &self.role else {
            return Err(misuse("this is not a transaction"));
        };
        check_process(process)?;
        if *owner != thread::current().id() {
            return Err(misuse("a transaction belongs to the thread that began it"));
        }
        let stage = stage.try_lock();
        stage.ok_or_else(|| misuse("the transaction is in the middle of another call"))
    }

    /// Whether it is a transaction that could still commit.
    pub fn is_uncommitted(&self) -> bool {
        let Role::Transaction(process, _, stage) = &self.role else {
            return false;
        };
        let is_open = |stage: MutexGuard<Stage>| !matches!(*stage, Stage::Ended);
        process.is_current() && stage.try_lock().is_some_and(is_open)
    }

    /// Commits a transaction, or rolls it back. Rolling back one that has ended does nothing.
    pub fn end(&self, py: Python<'_>, commits: bool) -> Outcome<()> {
        let mut stage = std::mem::replace(&mut *self.stage()?, Stage::Ended);
        if matches!(stage, Stage::Open(_)) {
            self.connection.forget_writer(thread::current().id());
        }
        if commits {
            stage.open()?;
        }
        long(py, || match stage {
            Stage::Open(tx) if commits => Ok(tx.commit()?),
            _ => Ok(()),
        })
    }

    /// Closes a database or a snapshot. Closing it again does nothing.
    pub fn release(&self, py: Python<'_>) -> Outcome<()> {
        if let Role::Snapshot(_, snapshot) = &self.role {
            let snapshot = snapshot.lock().take();
            drop(snapshot);
            return Ok(());
        }
        let is_ours = |open: &Open| open.process.is_current();
        let is_open = self.connection.open.lock().as_ref().is_some_and(is_ours);
        if is_open && !self.connection.writers.lock().is_empty() {
            // Closing waits for other threads' transactions too, but Ctrl-C could not end that.
            self.change_database(py, |db| db.begin().map(drop).or(Ok(())))?;
        }
        let open = self.connection.open.lock().take();
        long(py, || match open {
            Some(open) => bitshelf_binding::close(Db::clone(&open.db)),
            None => Ok(()),
        })
    }
}

impl Stage {
    fn open(&mut self) -> Outcome<&mut Transaction<'static>> {
        match self {
            Stage::Open(tx) => Ok(tx),
            Stage::Interrupted => Err(misuse(
                "the transaction was interrupted, and is rolled back",
            )),
            Stage::Ended => Err(misuse("the transaction has ended")),
        }
    }
}

#[inline]
fn check_process(process: &Process) -> Outcome<()> {
    match process.is_current() {
        true => Ok(()),
        false => Err(misuse(
            "a snapshot or transaction belongs to the process that began it, and this is a fork",
        )),
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if let Role::Transaction(process, thread, stage) = &mut self.role
            && process.is_current()
            && matches!(stage.get_mut(), Stage::Open(_))
        {
            self.connection.forget_writer(*thread);
        }
    }
}
