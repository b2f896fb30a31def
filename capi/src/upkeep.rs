//! The database as a whole.

use std::ffi::{c_char, c_void};

use bitshelf_binding::{Keywords, Opening};

use crate::handle::{bitshelf, database, for_writing, on};
use crate::pointers::{bitshelf_visitor, path, put, visitor};
use crate::status::{Outcome, bitshelf_status, call, damaged};

/// Sizes in bytes, and counts since the database was opened.
#[repr(C)]
pub struct bitshelf_statistics {
    /// How many ids the dictionary holds.
    pub ids: u64,
    pub disk_bytes: u64,
    /// The part of the page file that is in use.
    pub live_bytes: u64,
    pub cache_budget: u64,
    pub cache_bytes: u64,
    pub cache_hits: u64,
    pub cache_misses: u64,
}

/// Makes every write so far survive power loss, under a weaker durability.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_flush(db: *mut bitshelf) -> bitshelf_status {
    on(db, || Ok(for_writing(db)?.flush()?))
}

/// Makes the files as small as they can be, now. Reads and writes go on meanwhile.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_compact(db: *mut bitshelf) -> bitshelf_status {
    on(db, || Ok(for_writing(db)?.compact(drop)?))
}

/// Leaves nothing that was deleted or forgotten in any file, now. It needs room for a second copy.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_purge(db: *mut bitshelf) -> bitshelf_status {
    on(db, || Ok(for_writing(db)?.purge()?))
}

/// Gives back as much memory as it can, as when the system warns that it is short.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_release_memory(db: *mut bitshelf) -> bitshelf_status {
    on(db, || Ok(for_writing(db)?.release_memory()?))
}

/// Makes the directory `to` a copy of the database, or brings an earlier copy up to date.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_backup(
    db: *mut bitshelf,
    to: *const c_char,
    to_length: usize,
) -> bitshelf_status {
    on(db, || Ok(database(db)?.backup(path(to, to_length)?)?))
}

/// Checks every stored byte. If anything is wrong, the status is BITSHELF_DAMAGED, and the message
/// has a line for each problem.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_verify(db: *mut bitshelf) -> bitshelf_status {
    on(db, || {
        let problems = database(db)?.verify()?.problems;
        match Vec::from_iter(problems.iter().map(ToString::to_string)) {
            lines if lines.is_empty() => Ok(()),
            lines => Err(damaged(lines.join("\n"))),
        }
    })
}

/// Measures the database.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_stats(
    db: *mut bitshelf,
    stats: *mut bitshelf_statistics,
) -> bitshelf_status {
    on(db, || {
        let (found, view) = (database(db)?.stats()?, database(db)?.snapshot()?);
        let measured = bitshelf_statistics {
            ids: view.id_count()?,
            disk_bytes: found.page_file_bytes + found.log_bytes,
            live_bytes: found.live_bytes,
            cache_budget: found.cache_budget,
            cache_bytes: found.cache_bytes,
            cache_hits: found.cache_hits,
            cache_misses: found.cache_misses,
        };
        put(stats, measured)
    })
}

/// Copies what is sound in the damaged database at `from` to the new directory `to`, and shows `visit`
/// a line for each loss.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_salvage(
    from: *const c_char,
    from_length: usize,
    to: *const c_char,
    to_length: usize,
    visit: bitshelf_visitor,
    context: *mut c_void,
) -> bitshelf_status {
    call(|| -> Outcome {
        let (from, to, visit) = (
            path(from, from_length)?,
            path(to, to_length)?,
            visitor(visit, context)?,
        );
        let opening = Keywords::read("", |keywords| Opening::new(from, keywords))?;
        let lost = opening.salvage(to)?.lost;
        lost.iter().all(|loss| visit(loss.to_string().as_bytes()));
        Ok(())
    })
}
