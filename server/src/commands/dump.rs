//! `DUMP` and `RESTORE`.

use bitshelf::{Key, KeyKind, Transaction};

use super::expiry::Timing;
use super::failure::SYNTAX;
use super::{Failure, Outcome, ReadView, hashes, keys, parse, refuse, value};
use crate::limits::STRING_BYTES;
use crate::memory::Need;
use crate::payload::{self, Contents, Dump};
use crate::protocol::Args;
use crate::session::Session;

/// A hash is restored this many bytes at a time, which bounds the engine's copies of its pairs.
const BATCH_BYTES: usize = 1 << 20;

impl From<payload::Fault> for Failure {
    fn from(fault: payload::Fault) -> Self {
        Self::Refused(fault.to_string().into())
    }
}

pub fn dump(session: &mut Session, args: Args, view: ReadView) -> Outcome {
    let key = session.key(&args[1]);
    let Some(info) = view.info(&key)? else {
        session.reply.null();
        return Ok(());
    };
    match info.kind {
        KeyKind::Bitmap => {
            value::check_spellable(info.byte_len)?;
            (session.reply).bulk_of_pieces(|add| Dump::new(add).string(&view, &key, info.byte_len))
        }
        KeyKind::Hash => {
            let (mut hash, _lease) = hashes::open(session, &args[1], &view)?;
            (session.reply).bulk_of_pieces(|add| Dump::new(add).hash(&mut hash))
        }
        _ => refuse("ERR Redis has no type for this key; `bitshelf backup` copies every kind"),
    }
}

#[derive(Default)]
struct Options {
    replaces: bool,
    is_absolute: bool,
}

impl Options {
    /// `IDLETIME` and `FREQ` are checked and ignored, since nothing is ever evicted.
    fn parse(args: Args) -> Outcome<Self> {
        let (mut options, mut eviction) = (Self::default(), None);
        let mut words = args.iter_from(4);
        while let Some(word) = words.next() {
            match &*parse::keyword(word) {
                b"replace" => options.replaces = true,
                b"absttl" => options.is_absolute = true,
                b"idletime" if eviction.replace("idletime") != Some("freq") => {
                    if parse::integer(parse::value(&mut words)?)? < 0 {
                        return refuse("ERR Invalid IDLETIME value, must be >= 0");
                    }
                }
                b"freq" if eviction.replace("freq") != Some("idletime") => {
                    if !(0..=255).contains(&parse::integer(parse::value(&mut words)?)?) {
                        return refuse("ERR Invalid FREQ value, must be >= 0 and <= 255");
                    }
                }
                _ => return Err(SYNTAX),
            }
        }
        Ok(options)
    }
}

/// `RESTORE key ttl payload [REPLACE] [ABSTTL] [IDLETIME seconds] [FREQ frequency]`.
pub fn restore(session: &mut Session, args: Args, tx: &mut Transaction) -> Outcome {
    let (key, options) = (session.key(&args[1]), Options::parse(args)?);
    if !options.replaces && tx.info(&key)?.is_some() {
        return refuse("BUSYKEY Target key name already exists.");
    }
    let deadline = match parse::integer(&args[2])? {
        ..0 => return refuse("ERR Invalid TTL value, must be >= 0"),
        0 => None,
        _ => Some(Timing::in_millis(options.is_absolute).positive_deadline(args, &args[2], tx)?),
    };
    let mut lease = session.server.pool.empty_lease();
    let contents = payload::read(&args[3], |bytes| {
        let total = usize::try_from(bytes).map(|bytes| bytes.saturating_add(lease.bytes()));
        total.is_ok_and(|total| lease.resize(total, Need::Required))
    })?;
    match deadline {
        Some(deadline) if deadline.has_passed => drop(keys::delete(session, tx, &key)?),
        _ => {
            check_limits(&contents)?;
            value::replace(tx, &key, b"", None)?;
            // The old value has gone, so no failure from here on may leave the transaction open.
            fill(tx, &key, contents, deadline.map(|deadline| deadline.time))
                .map_err(Failure::of_lost_write)?;
            session.note_changes(&key, 1);
        }
    }
    session.reply.ok();
    Ok(())
}

fn check_limits(contents: &Contents) -> Outcome {
    match contents {
        Contents::String(text) if text.len() > STRING_BYTES => {
            refuse("ERR string exceeds maximum allowed size (proto-max-bulk-len)")
        }
        _ => Ok(()),
    }
}

fn fill(
    tx: &mut Transaction,
    key: &Key,
    contents: Contents,
    expiry: Option<std::time::SystemTime>,
) -> bitshelf::Result<()> {
    match contents {
        Contents::String(text) => {
            tx.grow(key, text.len())?;
            let mut end = 0;
            text.for_each_piece(|piece| {
                end += piece.len() as u64;
                match piece.iter().all(|byte| *byte == 0) {
                    true => Ok(()),
                    false => tx.write_bytes(key, end - piece.len() as u64, piece),
                }
            })?;
        }
        Contents::Hash(pairs) => {
            tx.delete(key)?;
            let (mut start, mut bytes) = (0, 0);
            for (index, (field, value)) in pairs.iter().enumerate() {
                bytes += field.len() + value.len() + hashes::PAIR_OVERHEAD_BYTES;
                if bytes >= BATCH_BYTES || index + 1 == pairs.len() {
                    tx.hash_set(key, &pairs[start..=index])?;
                    (start, bytes) = (index + 1, 0);
                }
            }
        }
    }
    tx.expire_at(key, expiry).map(drop)
}
