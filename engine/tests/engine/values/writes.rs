//! One random write, to a transaction and to the model.

use std::collections::BTreeMap;

use bitshelf::{Expr, Result, Transaction};

use super::questions::Selection;
use super::{Dice, FILTER, Model};

/// The rows, if every value is an `i64`.
pub fn narrowed(rows: &BTreeMap<u64, i128>) -> Option<BTreeMap<u64, i64>> {
    let narrow = |(offset, value): (&u64, &i128)| Some((*offset, i64::try_from(*value).ok()?));
    rows.iter().map(narrow).collect()
}

pub fn write(tx: &mut Transaction, dice: &mut Dice, model: &mut Model) -> Result<()> {
    let key = dice.key();
    let old = model.values.get(key).cloned();
    let mut new = old.clone().unwrap_or_default();
    let differences = |new: &BTreeMap<u64, i64>| {
        let had = |offset| old.as_ref().and_then(|old| old.get(offset));
        new.iter()
            .filter(|(offset, value)| had(offset) != Some(value))
            .count() as u64
    };
    match dice.rng.u8(..16) {
        0..4 => {
            let rows = dice.rows();
            new.extend(rows.iter().copied());
            assert_eq!(tx.set_values(key, &rows)?, differences(&new));
        }
        4..7 => {
            let rows = dice.rows();
            let mut sums: BTreeMap<_, _> = new
                .iter()
                .map(|(at, value)| (*at, i128::from(*value)))
                .collect();
            for (offset, amount) in &rows {
                *sums.entry(*offset).or_default() += i128::from(*amount);
            }
            let outcome = tx.add_values(key, &rows);
            let Some(sums) = narrowed(&sums) else {
                assert!(outcome.unwrap_err().is_refusal());
                return Ok(());
            };
            new = sums;
            assert_eq!(outcome?, differences(&new));
        }
        7..9 => {
            for (offset, value) in dice.rows().into_iter().take(40) {
                match new.get(&offset).unwrap_or(&0).checked_add(value) {
                    _ if dice.rng.bool() => {
                        assert_eq!(tx.set_value(key, offset, value)?, new.insert(offset, value))
                    }
                    Some(sum) => {
                        assert_eq!(tx.add_value(key, offset, value)?, sum);
                        new.insert(offset, sum);
                    }
                    None => assert!(tx.add_value(key, offset, value).unwrap_err().is_refusal()),
                }
            }
        }
        9 | 10 => {
            let mut offsets = dice.offsets();
            let step = dice.rng.choice([1, 2, 500]).unwrap();
            offsets.extend(new.keys().step_by(step));
            let cleared = offsets
                .iter()
                .filter_map(|offset| new.remove(offset))
                .count();
            assert_eq!(tx.clear_values(key, &offsets)?, cleared as u64);
            if old.is_none() {
                return Ok(());
            }
        }
        11 => {
            let selection = Selection::random(dice, model);
            let outcome = tx.store_values(key, &selection.values);
            let Some(totals) = narrowed(&selection.totals) else {
                assert!(outcome.unwrap_err().is_refusal());
                return Ok(());
            };
            new = totals;
            assert_eq!(outcome?, new.len() as u64);
        }
        12 => {
            let (source, moves) = (dice.key(), dice.rng.bool());
            let done = if moves {
                tx.rename(source, key)?
            } else {
                tx.copy(source, key)?
            };
            assert_eq!(done, model.values.contains_key(source));
            let Some(rows) = model.values.get(source) else {
                return Ok(());
            };
            new = rows.clone();
            model.values.retain(|name, _| !(moves && *name == source));
        }
        13 => {
            // A stored comparison is replayed from the log as an expression.
            let (text, offsets) = Selection::random(dice, model).comparison(dice);
            assert_eq!(tx.store(FILTER, Expr::parse(&text)?)?, offsets.len() as u64);
            model.filter = offsets.into_iter().collect();
            return Ok(());
        }
        _ => {
            let mut offsets = dice.offsets();
            offsets.extend(new.keys().step_by(dice.rng.usize(2..9)));
            tx.set_many(FILTER, &offsets)?;
            model.filter.extend(offsets);
            return Ok(());
        }
    }
    model.values.insert(key, new);
    Ok(())
}
