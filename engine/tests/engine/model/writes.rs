//! Makes one random write to a transaction and to the model, and compares what they return.

use std::time::Duration;

use bitshelf::{Error, Format, Key, Result, Space, Transaction};

use super::{Counter, Entry, Formula, Model, Terrain, assert_same, trace};

pub fn write_anything(
    tx: &mut Transaction,
    model: &mut Model,
    terrain: &mut Terrain,
) -> Result<()> {
    let key = &terrain.key();
    match terrain.rng.u8(..41) {
        0..5 => one_bit(tx, model, terrain, key),
        5..17 => many_bits(tx, model, terrain, key),
        17..22 => range(tx, model, terrain, key),
        22..26 => words_or_bytes(tx, model, terrain, key),
        26..30 => {
            let formula = Formula::random(terrain);
            trace!("store {key} = {formula:?}");
            assert_eq!(tx.store(key, formula.expr())?, model.store(key, &formula));
            Ok(())
        }
        30..34 => whole_key(tx, model, terrain, key),
        34..36 => one_counter(tx, model, terrain, key),
        36 => many_counters(tx, model, terrain, key),
        40 => export_and_load(tx, model, terrain, key),
        _ => dictionary(tx, model, terrain),
    }
}

fn one_bit(
    tx: &mut Transaction,
    model: &mut Model,
    terrain: &mut Terrain,
    key: &Key,
) -> Result<()> {
    let (offset, form) = (terrain.offset(), terrain.rng.u8(..4));
    trace!("one bit of {key}: {offset}, form {form}");
    match form {
        0 => assert_eq!(tx.set(key, offset)?, model.set(key, [offset]) == 1),
        1 => assert_eq!(tx.clear(key, offset)?, model.clear(key, [offset]) == 1),
        _ => assert_eq!(
            tx.put(key, offset, form == 2)?,
            model.put(key, offset, form == 2)
        ),
    }
    Ok(())
}

fn many_bits(
    tx: &mut Transaction,
    model: &mut Model,
    terrain: &mut Terrain,
    key: &Key,
) -> Result<()> {
    let (mut offsets, form) = (terrain.offsets(), terrain.rng.u8(..10));
    if form == 8 {
        // Random offsets would seldom hit a sparse key.
        let spared = terrain.rng.u32(2..200);
        offsets = model.offsets(key);
        offsets.retain(|_| !terrain.one_in(spared));
    }
    trace!(
        "{} bits of {key} from {:?}, form {form}",
        offsets.len(),
        offsets.first()
    );
    match form {
        0..5 => assert_eq!(tx.set_many(key, &offsets)?, model.set(key, offsets)),
        5 => {
            let (keys, mut appender) = ([key.clone(), terrain.key()], tx.appender());
            let mut shares = [Vec::new(), Vec::new()];
            for offset in offsets {
                let side = terrain.rng.usize(..2);
                appender.set(&keys[side], offset)?;
                shares[side].push(offset);
            }
            let each = keys.iter().zip(shares);
            let new = each.map(|(key, share)| model.set(key, share)).sum();
            if terrain.rng.bool() {
                assert_eq!(appender.finish()?, new);
            }
        }
        6 => {
            let are_new = Vec::from_iter(offsets.iter().map(|at| !model.put(key, *at, true)));
            assert_same(&tx.set_each(key, &offsets)?, &are_new, key);
        }
        7 if terrain.rng.bool() => {
            let is_named = |key: &&Key| key.space() == Space::MAIN && key.name().starts_with(b"k");
            let keys = Vec::from_iter(model.keys.keys().filter(is_named).cloned());
            let (range, mut cleared) = (terrain.range(), 0);
            for key in &keys {
                let within = model
                    .offsets(key)
                    .into_iter()
                    .filter(|it| range.contains(it));
                cleared += model.clear(key, within.chain(offsets.iter().copied()));
            }
            let listed = tx.clear_in(Space::MAIN, "k*", &offsets)?;
            assert_eq!(
                listed + tx.clear_range_in(Space::MAIN, "k*", range)?,
                cleared
            );
        }
        7 | 8 => assert_eq!(tx.clear_many(key, &offsets)?, model.clear(key, offsets)),
        _ => {
            let bits: Vec<_> = offsets
                .iter()
                .map(|offset| (*offset, !terrain.one_in(3)))
                .collect();
            let truth: Vec<_> = bits
                .iter()
                .map(|(at, value)| model.put(key, *at, *value))
                .collect();
            assert_same(&tx.put_many(key, &bits)?, &truth, key);
        }
    }
    Ok(())
}

fn range(tx: &mut Transaction, model: &mut Model, terrain: &mut Terrain, key: &Key) -> Result<()> {
    let form = terrain.rng.u8(..3);
    let range = if form == 0 {
        terrain.window()
    } else {
        terrain.range()
    };
    trace!("range {range:?} of {key}, form {form}");
    let mut held = model.offsets(key);
    held.retain(|offset| range.contains(offset));
    match form {
        0 => assert_eq!(tx.clear_range(key, range)?, model.clear(key, held)),
        1 => assert_eq!(tx.set_range(key, range.clone())?, model.set(key, range)),
        _ => {
            let changed = model.set(key, range.clone()) + model.clear(key, held);
            assert_eq!(tx.flip_range(key, range)?, changed);
        }
    }
    Ok(())
}

fn words_or_bytes(
    tx: &mut Transaction,
    model: &mut Model,
    terrain: &mut Terrain,
    key: &Key,
) -> Result<()> {
    let (offset, most) = (terrain.offset(), terrain.batch_size() / 16);
    let words = terrain.words(most.min((1 << 58) - offset / 64 - 1) + 1);
    trace!("{} words of {key} near {offset}", words.len());
    if terrain.rng.bool() {
        let ones = (0..words.len() as u64 * 64)
            .filter(|at| words[*at as usize / 64] >> (at % 64) & 1 == 1);
        let changed = model.set(key, ones.map(|at| offset / 64 * 64 + at));
        assert_eq!(tx.set_words(key, offset / 64, &words)?, changed);
        return Ok(());
    }
    let bytes: Vec<_> = words
        .iter()
        .flat_map(|word| word.to_le_bytes())
        .skip(offset as usize % 64 / 8)
        .collect();
    tx.write_bytes(key, offset / 8, &bytes)?;
    let bits = model.grow(key, offset / 8 + bytes.len() as u64).bits_mut();
    for at in 0..bytes.len() as u64 * 8 {
        match bytes[at as usize / 8] & 0x80 >> (at % 8) {
            0 => bits.remove(&(offset / 8 * 8 + at)),
            _ => bits.insert(offset / 8 * 8 + at),
        };
    }
    Ok(())
}

fn export_and_load(
    tx: &mut Transaction,
    model: &mut Model,
    terrain: &mut Terrain,
    key: &Key,
) -> Result<()> {
    let (formula, mut file) = (Formula::random(terrain), Vec::new());
    trace!("load {key} from an export of {formula:?}");
    let offsets = formula.evaluate(model);
    let count = offsets.len() as u64;
    assert_eq!(
        tx.export(formula.expr(), Format::Roaring64, &mut file)?,
        count
    );
    assert_eq!(tx.load(key, Format::Roaring64, &file[..])?, count);
    model.keys.insert(key.clone(), Entry::default());
    model.set(key, offsets);
    Ok(())
}

fn whole_key(
    tx: &mut Transaction,
    model: &mut Model,
    terrain: &mut Terrain,
    key: &Key,
) -> Result<()> {
    let (other, form) = (&terrain.key(), terrain.rng.u8(..7));
    trace!("whole key {key}, other {other}, form {form}");
    let entry = model.keys.get(key).cloned();
    let exists = entry.is_some();
    match form {
        0 => {
            assert_eq!(tx.delete(key)?, exists);
            model.keys.remove(key);
        }
        1 | 2 => {
            if form == 1 {
                assert_eq!(tx.rename(key, other)?, exists);
                model.keys.remove(key);
            } else {
                assert_eq!(tx.copy(key, other)?, exists);
            }
            model.keys.extend(entry.map(|entry| (other.clone(), entry)));
        }
        3 => {
            let len = terrain.offset() / 8;
            tx.grow(key, len)?;
            model.grow(key, len);
        }
        _ => {
            let time =
                model.now + Duration::from_secs(terrain.rng.u64(..8)) - Duration::from_secs(1);
            let expires_at = (!terrain.one_in(4)).then_some(time);
            assert_eq!(tx.expire_at(key, expires_at)?, exists);
            model.keys.extend(entry.map(|entry| {
                (
                    key.clone(),
                    Entry {
                        expires_at,
                        ..entry
                    },
                )
            }));
            model.advance_to(model.now);
        }
    }
    Ok(())
}

fn one_counter(
    tx: &mut Transaction,
    model: &mut Model,
    terrain: &mut Terrain,
    key: &Key,
) -> Result<()> {
    let counter = Counter::random(terrain);
    let (at, amount) = (counter.place(terrain), counter.amount(terrain));
    trace!("{counter:?} of {key} at {at}, amount {amount}");
    let old = model
        .keys
        .get(key)
        .map_or(0, |entry| counter.read(&entry.bits, at));
    let new = if terrain.rng.bool() {
        let new = counter.fit(amount.into());
        assert_eq!(
            tx.set_field(key, counter.field(), at, amount, counter.overflow)?,
            new.map(|_| old)
        );
        new
    } else {
        let new = counter.fit(i128::from(old) + i128::from(amount));
        assert_eq!(
            tx.increment_field(key, counter.field(), at, amount, counter.overflow)?,
            new
        );
        new
    };
    if let Some(new) = new {
        counter.write(
            model.reach(key, at + counter.last_bit()).bits_mut(),
            at,
            new,
        );
    }
    Ok(())
}

fn many_counters(
    tx: &mut Transaction,
    model: &mut Model,
    terrain: &mut Terrain,
    key: &Key,
) -> Result<()> {
    let counter = Counter::random(terrain);
    let (amount, adds) = (counter.amount(terrain), terrain.rng.bool());
    let first = if terrain.rng.bool() {
        0
    } else {
        terrain.offset()
    };
    let range = first..=first.saturating_add(terrain.batch_size() / u64::from(counter.bits) * 4);
    let who = Formula::Binary(
        '&',
        Box::new([Formula::random(terrain), Formula::Range(range)]),
    );
    trace!("{counter:?} of {key} for {who:?}, amount {amount}, adds {adds}");
    let outcome = match adds {
        true => tx.increment_fields(key, counter.field(), who.expr(), amount, counter.overflow),
        false => tx.set_fields(key, counter.field(), who.expr(), amount, counter.overflow),
    };
    let places = who.evaluate(model).into_iter().map(|index| {
        let at = index.checked_mul(counter.bits.into())?;
        at.checked_add(counter.last_bit()).map(|_| at)
    });
    let Some(places) = places.collect::<Option<Vec<_>>>() else {
        return expect_refusal(outcome);
    };
    let changed = places.into_iter().filter(|at| {
        let bits = model.reach(key, at + counter.last_bit()).bits_mut();
        let old = counter.read(bits, *at);
        let value = i128::from(amount) + if adds { old.into() } else { 0 };
        let new = counter.fit(value).unwrap_or(old);
        counter.write(bits, *at, new);
        new != old
    });
    assert_eq!(outcome?, changed.count() as u64);
    Ok(())
}

fn dictionary(tx: &mut Transaction, model: &mut Model, terrain: &mut Terrain) -> Result<()> {
    // No formula names these keys, since ids and raw offsets do not mix. `erasure.rs` combines them.
    let key = &Key::new(format!("ids:{}", terrain.rng.u8(..3)));
    let (ids, form) = (terrain.ids(), terrain.rng.u8(..7));
    trace!("dictionary, {} ids, {key}, form {form}", ids.len());
    match form {
        0 => assert_same(&tx.allot(&ids)?, &model.allot(&ids), &"allotted offsets"),
        1 | 2 => {
            let outcome = tx.set_ids(key, &ids);
            model.keys.entry(key.clone()).or_default().is_mapped = true;
            let offsets = model.allot(&ids);
            assert_eq!(outcome?, model.set(key, offsets));
        }
        5 if model.keys.contains_key(key) => {
            let offset = terrain.rng.u64(..model.allotted + 2);
            match model.ids.values().any(|own| *own == offset) {
                true => assert_eq!(tx.set_many(key, &[offset])?, model.set(key, [offset])),
                false => expect_refusal(tx.set_many(key, &[offset]))?,
            }
        }
        5 | 6 => {
            let offsets = Vec::from_iter(ids.iter().filter_map(|id| model.ids.get(id).copied()));
            assert_eq!(tx.clear_ids(key, &ids)?, model.clear(key, offsets));
        }
        _ => {
            for id in ids.iter().take(3) {
                assert_eq!(tx.forget(id)?, model.forget(id));
            }
        }
    }
    Ok(())
}

fn expect_refusal(outcome: Result<u64>) -> Result<()> {
    match outcome {
        Err(Error::Invalid { .. }) => Ok(()),
        Err(error) => Err(error),
        Ok(_) => panic!("the call should have been refused"),
    }
}
