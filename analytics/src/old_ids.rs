//! Brings ids that version 0.1 stored up to date, once, so that their users keep their history.
//!
//! | It stored | An import now gives | So |
//! |---|---|---|
//! | `17.0` | `17` | That becomes an alias |
//! | Text in a file's own encoding | UTF-8 | That becomes an alias, once an import names the encoding |
//! | A binary id without the white space at its ends | All its bytes | Each way to fill it up becomes an alias |
//! | Mixpanel's `$device:7` | `anonymous:7` | It is renamed, since an id with an alias cannot be joined to its user |

use bitshelf::{IdMode, Key, Remap, Transaction, View, plain_id};
use encoding_rs::Encoding;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::identity::ANONYMOUS;
use crate::store::{Settings, keys, record};

const IDS_PER_STEP: usize = 1 << 16;
const DEVICE: &[u8] = b"$device:";
/// A shorter binary id is a counter, and filling it up would give another user's.
const SHORTEST_RANDOM_ID: usize = 8;
const SPACES: &[u8] = b" \t\n\x0c\r";

/// Exists once a database's old ids have been migrated.
#[derive(Default, Serialize, Deserialize)]
struct Migrated {
    encodings: Vec<String>,
}

fn key() -> Key {
    keys::hidden("migrated:", "ids")
}

/// Whether version 0.1 may have written the database. It is known once [`migrate`] has run.
pub(crate) fn were_found(view: &View) -> Result<bool> {
    Ok(view.info(key())?.is_some())
}

/// To be called before the ids of a log are looked up. `encoding` is the log's, unless that is UTF-8.
pub(crate) fn migrate(
    tx: &mut Transaction,
    settings: &Settings,
    encoding: Option<&'static Encoding>,
) -> Result<()> {
    if settings.began_empty {
        return Ok(());
    }
    let mut done = match record::read_json(tx, &key())? {
        Some(done) => done,
        None if began_with_an_import(tx)? => return Ok(()),
        None => {
            rename_devices(tx)?;
            add_aliases(tx, |id| vec![plain_id(id).to_vec()])?;
            fill_up_binary_ids(tx)?;
            record::write_json(tx, &key(), &Migrated::default())?;
            Migrated::default()
        }
    };
    let is_new =
        |encoding: &&'static Encoding| !done.encodings.iter().any(|it| it == encoding.name());
    if let Some(encoding) = encoding
        .filter(is_new)
        .filter(|it| it.is_ascii_compatible())
    {
        let decoded = |id: &[u8]| {
            encoding
                .decode_without_bom_handling(id)
                .0
                .as_bytes()
                .to_vec()
        };
        add_aliases(tx, |id| Vec::from_iter(is_binary(id).then(|| decoded(id))))?;
        done.encodings.push(encoding.name().into());
        record::write_json(tx, &key(), &done)?;
    }
    Ok(())
}

/// Version 0.2 noted at its first import whether the database had been written before.
fn began_with_an_import(view: &View) -> Result<bool> {
    #[derive(Deserialize)]
    struct Imports {
        #[serde(default)]
        is_inherited: bool,
    }
    let imports = record::read_json::<Imports>(view, &keys::hidden("imports", ""))?;
    Ok(imports.is_some_and(|imports| !imports.is_inherited))
}

fn is_binary(id: &[u8]) -> bool {
    str::from_utf8(id).is_err()
}

/// Shows `visit` the ids that the dictionary has now, some at a time, each with its offset.
fn for_each_id(
    tx: &mut Transaction,
    mut visit: impl FnMut(&mut Transaction, Vec<(u64, Vec<u8>)>) -> Result<()>,
) -> Result<()> {
    let allotted = tx.allotted()?;
    for first in (0..allotted).step_by(IDS_PER_STEP) {
        tx.check_cancelled()?;
        let ids = tx.ids_of(&Vec::from_iter((first..allotted).take(IDS_PER_STEP)))?;
        let held = (first..)
            .zip(ids)
            .filter_map(|(offset, id)| Some((offset, id?)));
        visit(tx, held.collect())?;
    }
    Ok(())
}

/// Gives each id the other names that `names` has for it, unless those are ids already.
fn add_aliases(tx: &mut Transaction, names: impl Fn(&[u8]) -> Vec<Vec<u8>>) -> Result<()> {
    for_each_id(tx, |tx, ids| {
        let mut pairs = Vec::new();
        for (_, id) in &ids {
            let others = names(id).into_iter().filter(|name| name != id);
            pairs.extend(others.map(|name| (name, id)));
        }
        let taken = tx.offsets_of(&Vec::from_iter(pairs.iter().map(|(name, _)| name)))?;
        let mut taken = taken.into_iter();
        pairs.retain(|_| taken.next() == Some(None));
        Ok(tx.join_ids(&pairs).map(drop)?)
    })
}

/// Binary ids are all of one width. One in 25 random ones has lost a byte, and one in 800 two.
fn fill_up_binary_ids(tx: &mut Transaction) -> Result<()> {
    let mut width = 0;
    for_each_id(tx, |_, ids| {
        let binary = ids.iter().filter(|(_, id)| is_binary(id));
        width = binary.fold(width, |width, (_, id)| width.max(id.len()));
        Ok(())
    })?;
    if width < SHORTEST_RANDOM_ID {
        return Ok(());
    }
    let longer = |id: &Vec<u8>| {
        let at_both_ends =
            |space: &u8| [[&[*space], &id[..]].concat(), [id, &[*space][..]].concat()];
        Vec::from_iter(SPACES.iter().flat_map(at_both_ends))
    };
    add_aliases(tx, |id| match width.saturating_sub(id.len()) {
        lost @ 1..=2 if is_binary(id) => (0..lost).fold(vec![id.to_vec()], |names, _| {
            names.iter().flat_map(longer).collect()
        }),
        _ => Vec::new(),
    })
}

fn rename_devices(tx: &mut Transaction) -> Result<()> {
    for_each_id(tx, |tx, mut ids| {
        ids.retain(|(_, id)| id.starts_with(DEVICE));
        let old = Vec::from_iter(ids.iter().map(|(_, id)| id));
        let new = Vec::from_iter(
            old.iter()
                .map(|id| [ANONYMOUS, &id[DEVICE.len()..]].concat()),
        );
        let (users, taken) = (tx.offsets_of(&old)?, tx.offsets_of(&new)?);
        let (mut alone, mut joined) = (Vec::new(), Vec::new());
        for (place, (offset, _)) in ids.iter().enumerate() {
            let is_own_user = users[place] == Some(*offset) && !tx.has_aliases(*offset)?;
            match taken[place] {
                None if is_own_user => alone.push(place),
                None => joined.push((&new[place], old[place])),
                Some(_) => {}
            }
        }
        tx.join_ids(&joined)?;
        if !alone.is_empty() {
            let offsets = tx.allot(&Vec::from_iter(alone.iter().map(|place| &new[*place])))?;
            let moves = Vec::from_iter(alone.iter().map(|place| ids[*place].0).zip(offsets));
            tx.remap(IdMode::Mapped, Remap::Move(&moves))?;
            tx.forget_many(alone.iter().map(|place| old[*place]))?;
        }
        Ok(())
    })
}
