//! Databases, snapshots and transactions, which C knows as one type.

use std::ffi::c_char;
use std::path::Path;

use ::bitshelf::{Db, Snapshot, Transaction, View};
use bitshelf_analytics::Result;
use bitshelf_binding::{Keywords, Opening};
use parking_lot::Mutex;

use crate::pointers::{clear, put, text};
use crate::status::{Outcome, Refusal, bitshelf_status, call, misuse};

/// A database, a snapshot or a transaction. Every read takes any of them. A write takes a
/// transaction, or a database, where it is a durable transaction of its own.
pub struct bitshelf(Role);

enum Role {
    Database(Db),
    Snapshot(Snapshot),
    Transaction(Box<Mutex<Transaction<'static>>>),
}

unsafe fn role<'a>(handle: *mut bitshelf) -> Outcome<&'a Role> {
    let role = handle.as_ref().map(|handle| &handle.0);
    role.ok_or_else(|| misuse("the handle is NULL"))
}

fn in_use() -> Refusal {
    misuse("the transaction is in the middle of another call")
}

pub unsafe fn read<T>(handle: *mut bitshelf, work: impl FnOnce(&View) -> Result<T>) -> Outcome<T> {
    Ok(match role(handle)? {
        Role::Database(db) => work(&*db.snapshot()?)?,
        Role::Snapshot(snapshot) => work(snapshot)?,
        Role::Transaction(tx) => {
            let tx = tx.try_lock().ok_or_else(in_use)?;
            work(&tx)?
        }
    })
}

pub unsafe fn write<T>(
    handle: *mut bitshelf,
    work: impl FnOnce(&mut Transaction) -> Result<T>,
) -> Outcome<T> {
    Ok(match role(handle)? {
        Role::Database(db) => db.transaction(work)?,
        Role::Snapshot(_) => return Err(misuse("a snapshot cannot be written")),
        Role::Transaction(tx) => work(&mut *tx.try_lock().ok_or_else(in_use)?)?,
    })
}

unsafe fn database<'a>(handle: *mut bitshelf) -> Outcome<&'a Db> {
    match role(handle)? {
        Role::Database(db) => Ok(db),
        _ => Err(misuse("the handle is not that of a database")),
    }
}

unsafe fn create(out: *mut *mut bitshelf, role: impl FnOnce() -> Outcome<Role>) -> bitshelf_status {
    call(|| {
        clear(out)?;
        put(out, Box::into_raw(Box::new(bitshelf(role()?))))
    })
}

/// Opens the database in the directory `path`, creating it if there is none. `options` is empty, or
/// a JSON object with any of read_only, create, cache, durability, threads, timeout, exclusive, tz
/// and ids.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_open(
    path: *const c_char,
    path_length: usize,
    options: *const c_char,
    options_length: usize,
    db: *mut *mut bitshelf,
) -> bitshelf_status {
    create(db, || {
        let (path, options) = (
            Path::new(text(path, path_length)?),
            text(options, options_length)?,
        );
        let opening = Keywords::read(options, |keywords| Opening::new(path, keywords))?;
        Ok(Role::Database(opening.open()?))
    })
}

/// The database as it is now. It never changes, and makes no writer wait.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_snapshot(
    db: *mut bitshelf,
    snapshot: *mut *mut bitshelf,
) -> bitshelf_status {
    create(snapshot, || Ok(Role::Snapshot(database(db)?.snapshot()?)))
}

/// Starts a transaction, once no other is under way. Its reads see its own writes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_begin(
    db: *mut bitshelf,
    transaction: *mut *mut bitshelf,
) -> bitshelf_status {
    create(transaction, || {
        let tx = database(db)?.begin()?.into_owned();
        Ok(Role::Transaction(Box::new(Mutex::new(tx))))
    })
}

/// Makes a transaction's writes durable and visible. It frees the transaction even if it fails.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_commit(transaction: *mut bitshelf) -> bitshelf_status {
    call(|| {
        if matches!(role(transaction)?, Role::Transaction(_))
            && let Role::Transaction(tx) = Box::from_raw(transaction).0
        {
            return Ok(tx.into_inner().commit()?);
        }
        Err(misuse("the handle is not that of a transaction"))
    })
}

/// Closes a database, lets go of a snapshot, or rolls a transaction back. It frees the handle even
/// if it fails, and does nothing with NULL. End a database's transaction before closing it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_close(handle: *mut bitshelf) -> bitshelf_status {
    call(
        || match (!handle.is_null()).then(|| Box::from_raw(handle).0) {
            Some(Role::Database(db)) => Ok(db.close()?),
            _ => Ok(()),
        },
    )
}
