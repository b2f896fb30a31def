//! Moves a bitshelf database to any step of a table's log.
//!
//! Connections see different steps: a writer its own uncommitted ones, and a reader perhaps older
//! ones. Each moves the database to its own step and keeps a snapshot of that. So the database need
//! not know what has been committed, and its mark is all that anybody trusts.
//!
//! | The database's mark is | It is moved by |
//! |---|---|
//! | In the connection's log | Applying the later steps |
//! | A few small steps from there: they were rolled back, or are too new | Undoing those first |
//! | Missing, or any other | Starting again from the base |

use bitshelf::{Db, Key, Snapshot, Space, Transaction, View};

use crate::changes::{self, Block, Change};
use crate::log::{Log, Mark};
use crate::{Error, Result};

/// The table's keys are in the main space, and the mark and the undo records in this one.
const RECORDS: Space = Space(1);
/// The last so many steps can be undone, if their blocks are no larger than this.
const UNDO_STEPS: i64 = 1024;
const UNDO_BLOCK_BYTES: usize = 64 << 10;
/// Another process can move the database between a commit and the snapshot after it.
const ATTEMPTS: usize = 100;

/// A snapshot of the table at `target`, which is the last step of `log`.
pub fn snapshot_at(db: &Db, log: &Log, target: Mark) -> Result<Snapshot> {
    for _ in 0..ATTEMPTS {
        let snapshot = db.snapshot()?;
        if mark_of(&snapshot)? == Some(target) {
            return Ok(snapshot);
        }
        drop(snapshot);
        db.transaction(|tx| move_to(tx, log, target))?;
    }
    let cause = "other connections keep moving the index to their own transactions";
    Err(Error::with_code(Error::BUSY, cause))
}

fn move_to(tx: &mut Transaction, log: &Log, target: Mark) -> Result<()> {
    let start = match undo_until_in(tx, log)? {
        Some(mark) => mark,
        None => start_again(tx, log)?,
    };
    log.read_after(start, |marks @ [_, after], block| {
        let is_recent = target.step.saturating_sub(after.step) < UNDO_STEPS;
        if is_recent && block.len() <= UNDO_BLOCK_BYTES {
            record_undo(tx, marks, block)?;
        }
        apply(tx, block)
    })?;
    store(tx, &mark_key(), &encode(target))
}

/// Returns the mark that it has reached, or nothing if no way leads back into the log.
fn undo_until_in(tx: &mut Transaction, log: &Log) -> Result<Option<Mark>> {
    let Some(mut mark) = mark_of(tx)? else {
        return Ok(None);
    };
    while !log.has(mark)? {
        let record = load(tx, &undo_key(mark))?;
        let undo = record.strip_prefix(&encode(mark)[..]);
        let Some((before, block)) = undo.and_then(decode).filter(|it| it.0.step < mark.step) else {
            return Ok(None);
        };
        apply(tx, block)?;
        mark = before;
    }
    Ok(Some(mark))
}

fn start_again(tx: &mut Transaction, log: &Log) -> Result<Mark> {
    for space in [Space::MAIN, RECORDS] {
        for listed in tx.keys(space, "*") {
            tx.delete(listed?.0)?;
        }
    }
    log.read_base(|block| apply(tx, block))
}

fn apply(tx: &mut Transaction, block: &[u8]) -> Result<()> {
    changes::decode(block, |change| {
        let key = Key::new(change.key);
        if !change.added.is_empty() {
            tx.set_many(&key, &change.added)?;
        }
        // A key exists only while it has rows, or a pattern in `all(...)` would match an empty one.
        let has_shrunk = !change.removed.is_empty() && tx.clear_many(&key, &change.removed)? > 0;
        if has_shrunk && tx.count(&key)? == 0 {
            tx.delete(&key)?;
        }
        Ok(())
    })
}

/// A record is the marks after and before a step, and the block that takes back what it changes.
fn record_undo(tx: &mut Transaction, [before, after]: [Mark; 2], block: &[u8]) -> Result<()> {
    let mut undo = Block::new();
    changes::decode(
        block,
        |Change {
             key,
             added,
             removed,
         }| {
            let mut bitmap = tx.bitmap(Key::new(key))?;
            let mut those_with = |bit: bool, mut members: Vec<u64>| {
                let mut bits = bitmap.get_many(&members)?.into_iter();
                members.retain(|_| bits.next() == Some(bit));
                Ok::<_, Error>(members)
            };
            undo.push(key, &those_with(true, removed)?, &those_with(false, added)?);
            Ok(())
        },
    )?;
    let record = [&encode(after)[..], &encode(before), &undo.0].concat();
    store(tx, &undo_key(after), &record)
}

fn mark_of(view: &View) -> Result<Option<Mark>> {
    Ok(decode(&load(view, &mark_key())?).map(|(mark, _)| mark))
}

fn mark_key() -> Key {
    Key::in_space(RECORDS, "mark")
}

fn undo_key(after: Mark) -> Key {
    Key::in_space(RECORDS, format!("undo:{}", after.step % UNDO_STEPS))
}

fn encode(mark: Mark) -> Vec<u8> {
    [mark.step.to_le_bytes(), mark.token.to_le_bytes()].concat()
}

/// Returns the mark, and the bytes after it.
fn decode(bytes: &[u8]) -> Option<(Mark, &[u8])> {
    let (step, rest) = bytes.split_first_chunk()?;
    let (token, rest) = rest.split_first_chunk()?;
    let [step, token] = [*step, *token].map(i64::from_le_bytes);
    Some((Mark { step, token }, rest))
}

fn store(tx: &mut Transaction, key: &Key, bytes: &[u8]) -> Result<()> {
    tx.delete(key)?;
    Ok(tx.write_bytes(key, 0, bytes)?)
}

fn load(view: &View, key: &Key) -> Result<Vec<u8>> {
    let len = view.info(key)?.map_or(0, |info| info.byte_len);
    let mut bytes = vec![0; len.min(4 * UNDO_BLOCK_BYTES as u64) as usize];
    view.read_bytes(key, 0, &mut bytes)?;
    Ok(bytes)
}
