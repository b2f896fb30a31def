//! Databases, snapshots and transactions, which C knows as one type.

use std::ffi::c_char;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ::bitshelf::{Db, Snapshot, Transaction, View};
use bitshelf_binding::{Keywords, Opening, Result};
use parking_lot::{Mutex, MutexGuard};

use crate::pointers::{self, check_length, clear, fill, put, text};
use crate::status::{Message, Outcome, UNOWNED, bitshelf_status, busy, call, call_for, misuse};

/// A database, a snapshot or a transaction. Every read takes any of them. A write takes a
/// transaction, or a database, where it is a durable transaction of its own.
pub struct bitshelf {
    role: Role,
    message: Arc<Message>,
}

enum Role {
    Database(Db, Arc<Writer>),
    Snapshot(Snapshot),
    Transaction(Box<Open>),
}

/// The thread that last used a database's open transaction, or 0. The engine cannot know it, since
/// a transaction passes between threads without telling.
type Writer = AtomicUsize;

struct Open {
    /// It comes before the transaction, so that it is dropped before the next one can begin.
    user: User,
    tx: Mutex<Transaction<'static>>,
    /// A commit frees the transaction, so its failure is told to the database.
    database_message: Arc<Message>,
}

struct User(Arc<Writer>);

impl Drop for User {
    fn drop(&mut self) {
        self.0.store(0, Relaxed);
    }
}

fn this_thread() -> usize {
    thread_local!(static ANCHOR: u8 = const { 0 });
    ANCHOR.with(|anchor| std::ptr::from_ref(anchor).addr())
}

impl Open {
    fn lock(&self) -> Outcome<MutexGuard<'_, Transaction<'static>>> {
        let tx = self.tx.try_lock();
        let tx = tx.ok_or_else(|| misuse("the transaction is in the middle of another call"))?;
        self.user.0.store(this_thread(), Relaxed);
        Ok(tx)
    }
}

unsafe fn role<'a>(handle: *mut bitshelf) -> Outcome<&'a Role> {
    let role = handle.as_ref().map(|handle| &handle.role);
    role.ok_or_else(|| misuse("the handle is NULL"))
}

/// Runs the body of a function on a handle.
pub unsafe fn on(handle: *mut bitshelf, body: impl FnOnce() -> Outcome) -> bitshelf_status {
    call_for(handle.as_ref().map_or(&UNOWNED, |it| &it.message), body)
}

pub unsafe fn read<T>(handle: *mut bitshelf, work: impl FnOnce(&View) -> Result<T>) -> Outcome<T> {
    let (mut work, mut outcome) = (Some(work), None);
    with_view(handle, &mut |view| {
        outcome = work.take().map(|work| work(view)).transpose()?;
        Ok(())
    })?;
    Ok(outcome.expect("the work has run"))
}

pub unsafe fn write<T>(
    handle: *mut bitshelf,
    work: impl FnOnce(&mut Transaction) -> Result<T>,
) -> Outcome<T> {
    write_for(handle, &[b""; 0], work)
}

/// [`write`], for work that forgets or joins these ids.
pub unsafe fn write_for<T>(
    handle: *mut bitshelf,
    ids: &[impl AsRef<[u8]>],
    work: impl FnOnce(&mut Transaction) -> Result<T>,
) -> Outcome<T> {
    let (mut work, mut outcome) = (Some(work), None);
    let ids = Vec::from_iter(ids.iter().map(AsRef::as_ref));
    with_transaction(handle, &ids, &mut |tx| {
        outcome = work.take().map(|work| work(tx)).transpose()?;
        Ok(())
    })?;
    Ok(outcome.expect("the work has run"))
}

/// This and the next are not generic, so that the library has one copy of each, and not one for each call.
#[inline(never)]
unsafe fn with_view(handle: *mut bitshelf, work: &mut dyn FnMut(&View) -> Result<()>) -> Outcome {
    match role(handle)? {
        Role::Database(db, _) => work(&*db.snapshot()?)?,
        Role::Snapshot(snapshot) => work(snapshot)?,
        Role::Transaction(open) => work(&*open.lock()?)?,
    }
    Ok(())
}

#[inline(never)]
unsafe fn with_transaction(
    handle: *mut bitshelf,
    ids: &[&[u8]],
    work: &mut dyn FnMut(&mut Transaction) -> Result<()>,
) -> Outcome {
    match role(handle)? {
        Role::Database(..) => for_writing(handle)?.transaction_for(ids, work)?,
        Role::Snapshot(_) => return Err(misuse("a snapshot cannot be written")),
        Role::Transaction(open) => work(&mut *open.lock()?)?,
    }
    Ok(())
}

unsafe fn with_writer<'a>(handle: *mut bitshelf) -> Outcome<(&'a Db, &'a Arc<Writer>)> {
    match role(handle)? {
        Role::Database(db, writer) => Ok((db, writer)),
        _ => Err(misuse("the handle is not that of a database")),
    }
}

pub unsafe fn database<'a>(handle: *mut bitshelf) -> Outcome<&'a Db> {
    Ok(with_writer(handle)?.0)
}

/// The database, for a call that waits for its open transaction.
pub unsafe fn for_writing<'a>(handle: *mut bitshelf) -> Outcome<&'a Db> {
    let (db, writer) = with_writer(handle)?;
    match writer.load(Relaxed) == this_thread() {
        true => Err(busy(
            "this thread has a transaction open, and would wait for itself",
        )),
        false => Ok(db),
    }
}

unsafe fn create(out: *mut *mut bitshelf, role: impl FnOnce() -> Outcome<Role>) -> Outcome {
    clear(out)?;
    let (role, message) = (role()?, Arc::default());
    put(out, Box::into_raw(Box::new(bitshelf { role, message })))
}

/// Opens the database in the directory `path`, creating it if there is none, or with ":memory:"
/// a new one that has no files. `options` is empty, or a JSON object with any of read_only, create,
/// cache, durability, threads, timeout and exclusive; with analytics also tz and ids.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_open(
    path: *const c_char,
    path_length: usize,
    options: *const c_char,
    options_length: usize,
    db: *mut *mut bitshelf,
) -> bitshelf_status {
    call(|| {
        create(db, || {
            let (path, options) = (
                pointers::path(path, path_length)?,
                text(options, options_length)?,
            );
            let opening = Keywords::read(options, |keywords| Opening::new(path, keywords))?;
            Ok(Role::Database(opening.open()?, Arc::default()))
        })
    })
}

/// The database as it is now. It never changes, and makes no writer wait.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_snapshot(
    db: *mut bitshelf,
    snapshot: *mut *mut bitshelf,
) -> bitshelf_status {
    on(db, || {
        create(snapshot, || Ok(Role::Snapshot(database(db)?.snapshot()?)))
    })
}

/// Starts a transaction, once no other is under way. Its reads see its own writes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_begin(
    db: *mut bitshelf,
    transaction: *mut *mut bitshelf,
) -> bitshelf_status {
    on(db, || {
        create(transaction, || {
            let (tx, writer) = (for_writing(db)?.begin()?.into_owned(), with_writer(db)?.1);
            writer.store(this_thread(), Relaxed);
            Ok(Role::Transaction(Box::new(Open {
                user: User(writer.clone()),
                tx: Mutex::new(tx),
                database_message: (*db).message.clone(),
            })))
        })
    })
}

/// Makes a transaction's writes durable and visible. It frees the transaction even if it fails.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_commit(transaction: *mut bitshelf) -> bitshelf_status {
    let Ok(Role::Transaction(open)) = role(transaction) else {
        return on(transaction, || {
            role(transaction).and(Err(misuse("the handle is not that of a transaction")))
        });
    };
    call_for(&open.database_message.clone(), || {
        if let Role::Transaction(open) = Box::from_raw(transaction).role {
            let Open { user, tx, .. } = *open;
            drop(user);
            tx.into_inner().commit()?;
        }
        Ok(())
    })
}

/// Closes a database, lets go of a snapshot, or rolls a transaction back. It frees the handle even
/// if it fails, and does nothing with NULL. End a database's transaction before closing it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_close(handle: *mut bitshelf) -> bitshelf_status {
    call(
        || match (!handle.is_null()).then(|| Box::from_raw(handle).role) {
            Some(Role::Database(db, _)) => Ok(bitshelf_binding::close(db)?),
            _ => Ok(()),
        },
    )
}

/// Copies why the last call that failed on this handle did so, whichever thread made it. The text is
/// cut to `capacity`, ends in a zero, and its whole length is returned, as with snprintf().
///
/// A commit's failure is told to its database. NULL stands for the calls that have no handle, or close
/// one. Calls that run at once on one handle share its message, so give each a snapshot or a
/// transaction of its own.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_copy_message(
    handle: *mut bitshelf,
    text: *mut c_char,
    capacity: usize,
) -> usize {
    let message = handle.as_ref().map_or(&UNOWNED, |it| &it.message).lock();
    if capacity > 0 && check_length(text, capacity).is_ok() {
        let shown = &message[..message.floor_char_boundary(capacity - 1)];
        fill(text.cast(), shown.bytes().chain([0])).ok();
    }
    message.len()
}
