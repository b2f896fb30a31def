//! One random write, to a transaction and to the model.

use std::collections::BTreeMap;

use bitshelf::{IdMode, PerUser, Remap, Result, Transaction};

use super::{Dice, Model, batch, read, sort};

pub fn write(tx: &mut Transaction, dice: &mut Dice, model: &mut Model) -> Result<()> {
    let key = dice.key();
    let offsets = dice.offsets_near(model.get(key).map_or(&[], Vec::as_slice));
    match dice.rng.u8(..20) {
        0..15 => {
            // Two batches are joined first, each with texts of its own.
            let (first, second) = (dice.rows(), dice.rows());
            let mut both = batch(&first);
            both.columns
                .retain(|_, cells| cells.values.iter().any(|it| *it != i64::MIN));
            both.extend(&batch(&second))?;
            tx.add_rows(key, &both)?;
            tx.declare(key, PerUser::bit(IdMode::Direct))?;
            let rows = model.entry(key).or_default();
            rows.extend(first.into_iter().chain(second));
            sort(rows);
        }
        15 | 16 => {
            let gone = model.get_mut(key).map_or(0, |rows| {
                let has_gone = |row: &mut super::Row| offsets.binary_search(&row.offset).is_ok();
                rows.extract_if(.., has_gone).count()
            });
            assert_eq!(tx.clear_rows(key, &offsets)?, gone as u64);
        }
        17 => {
            let (source, moves) = (dice.key(), dice.rng.bool());
            let done = match moves {
                true => tx.rename(source, key)?,
                false => tx.copy(source, key)?,
            };
            assert_eq!(done, model.contains_key(source));
            if let Some(rows) = model.get(source).cloned() {
                model.retain(|name, _| !(moves && *name == source));
                model.insert(key, rows);
            }
        }
        18 => {
            tx.forget_many(offsets.iter().map(u64::to_string))?;
            model.retain(|_, rows| {
                let was_empty = rows.is_empty();
                rows.retain(|row| offsets.binary_search(&row.offset).is_err());
                was_empty || !rows.is_empty()
            });
        }
        _ => {
            let moves = Vec::from_iter(offsets.into_iter().zip(dice.offsets()));
            tx.remap(IdMode::Direct, Remap::Move(&moves))?;
            let (targets, found) = (BTreeMap::from_iter(moves), read(tx)?);
            // Nothing says which of two joined users' rows at one time comes first.
            for (key, rows) in model.iter_mut() {
                for row in rows.iter_mut() {
                    row.offset = targets.get(&row.offset).copied().unwrap_or(row.offset);
                }
                let mut same = found[key].clone();
                same.sort_unstable();
                rows.sort_unstable();
                assert!(*rows == same, "{key} after joining");
            }
            *model = found;
        }
    }
    Ok(())
}
