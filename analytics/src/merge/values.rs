//! Carries a key of values.
//!
//! The source's values are also kept apart, as its share of the key, so the next merge applies only
//! what has changed. Values that were made by adding add up. Any others, such as an age, fill in where
//! this database has none of its own.

use bitshelf::{Key, Transaction, Values};

use super::carrier::Carrier;
use super::users::NO_DATE;
use crate::Result;
use crate::store::rows::amount;
use crate::store::{keys, shares};

pub fn carry(tx: &mut Transaction, carrier: &mut Carrier, key: &Key, adds_up: bool) -> Result<()> {
    let (share, present) = (
        shares::of_source(carrier.number, key),
        keys::hidden("scratch:", "share"),
    );
    let adds_up = adds_up && tx.info(key)?.is_none_or(|own| own.adds_up);
    for key in [key, &present] {
        tx.create_values(key)?;
        carrier.settings.declare(tx, key)?;
    }
    translate(tx, carrier, key, &present, adds_up)?;

    let mut next = Some(0);
    while let Some(first) = next {
        let users = tx.iter_range(Values::keys([&share, &present]).within(..), first..)?;
        let users: Vec<u64> = users.take(carrier.batch_len).collect::<Result<_, _>>()?;
        next = users.last().and_then(|last| last.checked_add(1));
        let [before, now, own] = [&share, &present, key].map(|key| tx.values_at(key, &users));
        let (before, now, own) = (before?, now?, own?);
        let (mut written, mut cleared) = (Vec::new(), Vec::new());
        for row in (0..users.len()).filter(|row| before[*row] != now[*row]) {
            let difference = now[row].unwrap_or(0).checked_sub(before[row].unwrap_or(0));
            match now[row] {
                _ if adds_up => {
                    written.push((users[row], difference.ok_or_else(amount::too_large)?))
                }
                _ if own[row].is_some() && own[row] != before[row] => {}
                Some(value) => written.push((users[row], value)),
                None => cleared.push(users[row]),
            }
        }
        write(tx, key, &written, adds_up)?;
        tx.clear_values(key, &cleared)?;
    }
    // A key's name may be a user's data, and forgetting deletes only the keys that it empties.
    tx.rename(present, &share)?;
    if tx.info(&share)?.is_some_and(|info| info.count == 0) {
        tx.delete(share)?;
    }
    Ok(())
}

/// Writes the values of the source's key to `to`, by this database's offsets.
fn translate(
    tx: &mut Transaction,
    carrier: &mut Carrier,
    key: &Key,
    to: &Key,
    adds_up: bool,
) -> Result<()> {
    let (source, batch_len) = (carrier.source, carrier.batch_len);
    carrier.keys += 1;
    let mut flush = |offsets: &mut Vec<u64>, values: &mut Vec<i64>| {
        tx.check_cancelled()?;
        let own = carrier.translation.apply(tx, offsets, |_| NO_DATE)?;
        let items = own.into_iter().zip(values.drain(..));
        let items = Vec::from_iter(items.filter_map(|(user, value)| Some((user?, value))));
        offsets.clear();
        write(tx, to, &items, adds_up)?;
        carrier.note_users(tx, &Vec::from_iter(items.iter().map(|(user, _)| *user)))
    };
    let (mut offsets, mut values) = (Vec::new(), Vec::new());
    source.for_each_value(key, |more_offsets, more_values| {
        offsets.extend_from_slice(more_offsets);
        values.extend_from_slice(more_values);
        match offsets.len() >= batch_len {
            true => flush(&mut offsets, &mut values),
            false => Ok(()),
        }
    })?;
    flush(&mut offsets, &mut values)
}

fn write(tx: &mut Transaction, key: &Key, items: &[(u64, i64)], adds_up: bool) -> Result<()> {
    let written = match adds_up {
        _ if items.is_empty() => return Ok(()),
        true => tx.add_values(key, items),
        false => tx.set_values(key, items),
    };
    match written {
        // The engine's message would name an offset and a hidden key.
        Err(bitshelf::Error::Invalid { .. }) => Err(amount::too_large()),
        written => Ok(written.map(drop)?),
    }
}
