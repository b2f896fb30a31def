//! Erasing users, and saying which keys hold them.

use anyhow::{Context, Result, ensure};
use bitshelf::{Field, IdMode, Key, KeyKind, Remapped, Space, Transaction};

use super::input::{Ids, Input};
use crate::database::Database;
use crate::output;

/// Keys are listed this many at a time, so that millions of them take little memory.
const KEYS_PER_STEP: usize = 1024;

#[derive(clap::Args)]
pub struct Declare {
    /// Keys, or patterns with *, ?, [a-z] and {1..7}
    #[arg(value_name = "KEY", required = true)]
    keys: Vec<String>,
    /// Each user has a counter of this type, such as u6, instead of one bit
    #[arg(long = "type", value_name = "TYPE")]
    field: Option<Field>,
    /// `mapped` if the offsets were looked up in the dictionary, `direct` if they are the ids
    /// themselves [default: as in the database's events]
    #[arg(long, value_name = "MODE")]
    ids: Option<IdMode>,
}

impl Declare {
    pub fn run(self, database: &Database) -> Result<()> {
        let declare = |tx: &mut Transaction, key: &Key| tx.declare_users(key, self.field, self.ids);
        output::line(database.transaction(|tx| change_all(tx, &self.keys, declare))?)
    }
}

pub fn undeclare(database: &Database, keys: &[String]) -> Result<()> {
    let undeclare = |tx: &mut Transaction, key: &Key| {
        let was_declared = tx.info(key)?.is_some_and(|info| info.per_user.is_some());
        tx.declare(key, None).map(|()| was_declared)
    };
    output::line(database.transaction(|tx| change_all(tx, keys, undeclare))?)
}

/// Calls `change` on each named or matching key, and returns how many it changed.
fn change_all(
    tx: &mut Transaction,
    names: &[String],
    change: impl Fn(&mut Transaction, &Key) -> bitshelf::Result<bool>,
) -> Result<u64> {
    let mut changed = 0;
    for name in names {
        if tx.info(name)?.is_some() {
            changed += u64::from(change(tx, &Key::new(name))?);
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
                    changed += u64::from(change(tx, &key)?);
                }
                last = Some(key);
            }
        }
        ensure!(last.is_some(), "no key matches {name}");
    }
    Ok(changed)
}

pub fn forget(database: &Database, arguments: &[String], keeps_nothing: bool) -> Result<()> {
    let mut input = Input::new(arguments)?;
    // A mistyped path must not pass for a database in which nobody was known.
    database.open_read_only()?;
    let forgotten = database.write(|db| {
        let first = input.peek().map_or(Vec::new(), |ids: &Ids| ids.0.clone());
        let forgotten = db.transaction_for(&first, |tx| {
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
            let forgotten = match keeps_nothing {
                true => bitshelf_analytics::forget_without_trace(tx, batches.flatten())?,
                false => bitshelf_analytics::forget(tx, batches.flatten())?,
            };
            failure.map_or(Ok(forgotten), Err)
        })?;
        purge(db)?;
        Ok(forgotten)
    })?;
    name_undeclared(&forgotten.keys);
    output::line(forgotten.known)
}

pub fn purge(db: &bitshelf::Db) -> Result<()> {
    db.purge().context(
        "the users are forgotten, but their bytes are still in the database's files; run \
         `forget` again to remove them",
    )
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
