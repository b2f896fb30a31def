//! Erasing users, and saying which keys hold them.

use anyhow::{Context, Result, bail, ensure};
use bitshelf::{Field, IdKind, Key, KeyKind, PerUser, Remapped, Space, Transaction};

use super::fields::parse_type;
use super::input::{Ids, Input};
use crate::database::Database;
use crate::output;

/// Keys are listed this many at a time, so that millions of them take little memory.
const KEYS_PER_STEP: usize = 1024;

#[derive(clap::Args)]
pub struct Declare {
    /// Keys, or patterns with *, ? and [a-z]
    #[arg(value_name = "KEY", required = true)]
    keys: Vec<String>,
    /// Each user has a counter of this type, such as u6, instead of one bit
    #[arg(long = "type", value_name = "TYPE", value_parser = parse_type)]
    field: Option<Field>,
    /// Where the offsets come from [default: where those of the database's events do]
    #[arg(long, value_enum, ignore_case = true)]
    ids: Option<Origin>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Origin {
    /// They were looked up in the dictionary
    Mapped,
    /// They are the ids themselves
    Direct,
}

impl Declare {
    pub fn run(self, database: &Database) -> Result<()> {
        output::line(database.transaction(|tx| {
            let ids = match self.ids {
                Some(Origin::Mapped) => IdKind::Mapped,
                Some(Origin::Direct) => IdKind::Direct,
                None => bitshelf_analytics::id_kind(tx)?,
            };
            let per_user = self.field.map_or(PerUser::bit(ids), |it| it.per_user(ids));
            declare_all(tx, &self.keys, Some(per_user))
        })?)
    }
}

pub fn undeclare(database: &Database, keys: &[String]) -> Result<()> {
    output::line(database.transaction(|tx| declare_all(tx, keys, None))?)
}

/// Returns how many keys changed.
fn declare_all(tx: &mut Transaction, names: &[String], wanted: Option<PerUser>) -> Result<u64> {
    let mut changed = 0;
    for name in names {
        if tx.info(name)?.is_some() {
            changed += u64::from(declare(tx, &Key::new(name), wanted)?);
            continue;
        }
        let mut last: Option<Key> = None;
        loop {
            let mut listing = tx.keys(Space::MAIN, name);
            if let Some(last) = &last {
                listing = listing.after(last.name());
            }
            let listed: Vec<_> = listing.take(KEYS_PER_STEP).collect::<Result<_, _>>()?;
            if listed.is_empty() {
                break;
            }
            for (key, info) in listed {
                if info.kind != KeyKind::Hash {
                    changed += u64::from(declare(tx, &key, wanted)?);
                }
                last = Some(key);
            }
        }
        ensure!(last.is_some(), "no key matches {name}");
    }
    Ok(changed)
}

pub fn declare(tx: &mut Transaction, key: &Key, wanted: Option<PerUser>) -> Result<bool> {
    let held = tx.info(key)?.and_then(|info| info.per_user);
    // A pattern that matches too much would otherwise make `forget` clear other users' bits.
    if let (Some(held), Some(wanted)) = (held, wanted) {
        ensure!(
            held == wanted,
            "{key} is declared to hold {held}, not {wanted}; `ids undeclare` takes that back"
        );
    }
    tx.declare(key, wanted)?;
    if let Some(wanted) = wanted.filter(|it| held.is_none() && it.ids() == IdKind::Mapped) {
        refuse_unallotted(tx, key, wanted)?;
    }
    Ok(held != wanted)
}

/// Data past the dictionary's end shows that a key's offsets did not come from the dictionary.
fn refuse_unallotted(tx: &Transaction, key: &Key, per_user: PerUser) -> Result<()> {
    let is_bitmap = tx.info(key)?.is_some_and(|it| it.kind == KeyKind::Bitmap);
    let bits = u64::from(per_user.bits());
    if is_bitmap && let Some(offset) = tx.first_set(key, tx.allotted()? * bits)? {
        bail!(
            "{key} does not hold {per_user}: no id has the offset {}",
            offset / bits
        );
    }
    Ok(())
}

pub fn forget(database: &Database, arguments: &[String]) -> Result<()> {
    let mut input = Input::new(arguments)?;
    // A mistyped path must not pass for a database in which nobody was known.
    database.open_read_only()?;
    let forgotten = database.write(|db| {
        let forgotten = db.transaction(|tx| {
            let (before, mut failure) = (db.snapshot()?, None);
            let mut next_batch = move || {
                let batch = input.next_batch()?;
                batch.map(|ids| Ids::known_to(ids, &before)).transpose()
            };
            let batches = std::iter::from_fn(|| {
                next_batch().unwrap_or_else(|error| {
                    failure = Some(error);
                    None
                })
            });
            let forgotten = bitshelf_analytics::forget(tx, batches.flatten())?;
            failure.map_or(Ok(forgotten), Err)
        })?;
        db.purge().context(
            "the users are forgotten, but their bytes are still in the database's files; run \
             `forget` again to remove them",
        )?;
        Ok(forgotten)
    })?;
    name_undeclared(&forgotten.keys);
    output::line(forgotten.known)
}

fn name_undeclared(keys: &Remapped) {
    if keys.undeclared_keys == 0 {
        return;
    }
    output::note("warning: these keys are not declared to hold users, and were left as they are:");
    for key in &keys.first_undeclared {
        match key.space() {
            Space::MAIN => output::note(format_args!("  {key}")),
            Space(space) => output::note(format_args!("  {key} (in space {space})")),
        }
    }
    let others = keys.undeclared_keys - keys.first_undeclared.len() as u64;
    if others > 0 {
        output::note(format_args!(
            "  and {others} more, which `keys --kinds` shows"
        ));
    }
    output::note("If some do hold users, run `ids declare KEY [--type TYPE]` and forget again.");
}
