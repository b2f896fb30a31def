//! The `SETBIT`s that a script sends in a row. Each is answered by a lookup, and the engine then
//! gets them as one call for each key, as it does from a pipeline.

use bitshelf::{Bitmap, IdMode, Key, Transaction};
use foldhash::{HashMap, HashMapExt};

use crate::commands::{Failure, Outcome, parse, write_bits};
use crate::protocol::Args;
use crate::session::Session;

/// Opening a key for lookups pays only in a row longer than this.
const SHORT_ROW: usize = 8;
/// An open key holds on to the chunks that it has read, so both are bounded.
const MOST_KEYS: usize = 8;
const MOST_BITS: usize = 1024;

#[derive(Default)]
pub struct PendingBits {
    keys: Vec<PendingKey>,
    /// The `SETBIT`s since the last other command.
    row: usize,
    count: usize,
}

struct PendingKey {
    key: Key,
    before: Bitmap,
    writes: Vec<(u64, bool)>,
    latest: HashMap<u64, bool>,
}

impl PendingBits {
    /// Takes a request if it is a sound `SETBIT` in a long row, and returns the bit's old value.
    /// Otherwise it writes all that is pending, so that the request can run as usual.
    pub fn offer(
        &mut self,
        session: &Session,
        tx: &mut Transaction,
        args: Args,
    ) -> Outcome<Option<bool>> {
        let is_setbit = args.len() == 4 && args[0].eq_ignore_ascii_case(b"setbit");
        self.row = if is_setbit { self.row + 1 } else { 0 };
        if self.row > SHORT_ROW
            && self.count < MOST_BITS
            && let Some(old) = self.take(session, tx, args)
        {
            self.count += 1;
            return Ok(Some(old));
        }
        self.write(session, tx).map(|()| None)
    }

    /// Any failure is left for the usual path to meet and report.
    fn take(&mut self, session: &Session, tx: &Transaction, args: Args) -> Option<bool> {
        let (offset, bit) = (session.offset(&args[2]).ok()?, parse::bit(&args[3]).ok()?);
        let index = match self
            .keys
            .iter()
            .position(|open| *open.key.name() == args[1])
        {
            Some(index) => index,
            None if self.keys.len() == MOST_KEYS || args[1].len() > Key::MAX_BYTES => {
                self.row = 0;
                return None;
            }
            None => {
                let key = session.key(&args[1]);
                // Whether a key of ids takes an offset is known only when it is written.
                let per_user = tx.info(&key).ok()?.and_then(|info| info.per_user);
                if per_user.is_some_and(|held| held.ids() == IdMode::Mapped) {
                    self.row = 0;
                    return None;
                }
                tx.check_set(&key, offset).ok()?;
                self.keys.push(PendingKey {
                    before: tx.bitmap(&key).ok()?,
                    writes: Vec::with_capacity(MOST_BITS),
                    latest: HashMap::with_capacity(MOST_BITS),
                    key,
                });
                self.keys.len() - 1
            }
        };
        let open = &mut self.keys[index];
        let stored = open.before.get(offset).ok()?;
        open.writes.push((offset, bit));
        Some(open.latest.insert(offset, bit).unwrap_or(stored))
    }

    pub fn write(&mut self, session: &Session, tx: &mut Transaction) -> Outcome {
        let count = std::mem::take(&mut self.count);
        // While any key is open, the transaction would copy whatever it changes.
        let closed: Vec<_> = (self.keys.drain(..).map(|open| (open.key, open.writes))).collect();
        for (key, writes) in closed {
            // The script has had its answers, so it cannot go on without these.
            write_unanswered(session, tx, &key, &writes)
                .map_err(|cause| Failure::Undone(cause.to_string().into()))?;
        }
        if count > 0 {
            session.server.stats.named("setbit").calls.add(count);
        }
        Ok(())
    }
}

/// Setting bits needs no second look at what they were.
fn write_unanswered(
    session: &Session,
    tx: &mut Transaction,
    key: &Key,
    writes: &[(u64, bool)],
) -> Outcome {
    if writes.iter().any(|(_, bit)| !bit) {
        return write_bits(session, tx, key, writes).map(drop);
    }
    let changes = tx.set_many(
        key,
        &Vec::from_iter(writes.iter().map(|(offset, _)| *offset)),
    )?;
    session.note_changes(key, changes as usize);
    Ok(())
}
