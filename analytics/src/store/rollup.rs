//! Stored unions of finished weeks, months and other blocks of days.
//!
//! Readers trust a roll-up only while the versions of its days are those in the manifest, so
//! nothing here is needed for a right answer, only for a quick one.

use std::collections::HashMap;

use bitshelf::{Key, Transaction, View};

use super::history::DayKey;
use super::manifest::{Input, Manifest, ROW_BYTES, Union, within};
use super::{History, keys};
use crate::Result;
use crate::calendar::{A_MONDAY, Day, Period, Span};

/// Roll-ups take at most this share, in percent, of the space of the days they merge.
const BUDGET_PERCENT: u64 = 40;
/// Opening a key takes as long as reading about this many bytes.
const OPENING_BYTES: u64 = 1000;
const FEWEST_DAYS: usize = 3;

/// The block around a day at each level, most useful first. When a union is the size of one day,
/// as with dense data, the levels cost 3.3 + 14.3 + 0.3 + 7.1 + 14.3 percent.
const LEVELS: [fn(Day) -> Span; 5] = [
    |day| Period::Month.around(day, Span::SUPPORTED),
    |day| Span::block(day, A_MONDAY, 7),
    |day| {
        Span::new(
            day.date().first_of_year().into(),
            day.date().last_of_year().into(),
        )
    },
    |day| Span::block(day, A_MONDAY, 14),
    // With weeks, Friday to Wednesday leaves at most three single days at either end of a range.
    |day| {
        let friday = Span::block(day, A_MONDAY + 4, 7).first;
        Span::new(friday, friday + 5)
    },
];

fn size(view: &View, key: &Key) -> Result<u64> {
    let size = view.size(key)?;
    Ok(size.map_or(0, |size| size.disk_bytes))
}

/// Brings an event's roll-ups up to date. It writes nothing if they are.
pub fn refresh(tx: &mut Transaction, mut history: History, today: Day) -> Result<()> {
    let event = history.event.clone();
    let old = Manifest::load(tx, &event)?;
    // Today still changes with every event.
    let is_mixed = history.is_mixed();
    history.days.retain(|day| day.day < today && !is_mixed);
    let exact: HashMap<Span, Union> = old.exact(&history.days).map(|u| (u.span, u)).collect();
    history.rollups.retain(|span| exact.contains_key(span));
    let mut new = Manifest {
        inputs: measure(tx, &history.days, &old)?,
        unions: Vec::new(),
    };
    let total = |inputs: &[Input]| inputs.iter().map(|input| input.bytes).sum::<u64>();
    let mut spans = candidates(&history.days, today);
    let manifest_bytes = ((new.inputs.len() + spans.len()) * ROW_BYTES) as u64;
    let mut budget = (total(&new.inputs) * BUDGET_PERCENT / 100).saturating_sub(manifest_bytes);
    spans.retain(|_| budget > 0);

    for span in spans {
        let key = keys::rollup(&event, span);
        let mut build = |tx: &mut Transaction| {
            history.rollups.retain(|&other| other != span);
            tx.store(&key, keys::union(history.cover_kept(span)))
        };
        let (bytes, present) = match exact.get(&span) {
            Some(union) => (union.bytes, union.stored),
            None => {
                build(tx)?;
                (size(tx, &key)?, true)
            }
        };
        // Days that share few users make a union as big as they are, which saves no reading.
        let days = within(&new.inputs, span, |input| input.day);
        let saves =
            (bytes + OPENING_BYTES) * 4 <= (total(days) + days.len() as u64 * OPENING_BYTES) * 3;
        let stored = saves && bytes <= budget;
        if stored && !present {
            build(tx)?;
        }
        history.rollups.retain(|&other| other != span);
        if stored {
            budget -= bytes;
            history.rollups.push(span);
        } else if present {
            tx.delete(&key)?;
        }
        new.unions.push(Union {
            span,
            bytes,
            stored,
        });
    }

    for union in old.unions.iter().filter(|union| union.stored) {
        if !new.unions.iter().any(|kept| kept.span == union.span) {
            tx.delete(keys::rollup(&event, union.span))?;
        }
    }
    if new != old && !(new.unions.is_empty() && old.unions.is_empty()) {
        new.save(tx, &event)?;
    }
    Ok(())
}

fn measure(view: &View, days: &[DayKey], old: &Manifest) -> Result<Vec<Input>> {
    let input = |stored: &DayKey| {
        let (day, version) = (stored.day, stored.info.version);
        let bytes = match within(&old.inputs, Span::day(day), |input| input.day) {
            [known] if known.version == version => known.bytes,
            _ => size(view, &stored.key)?,
        };
        Ok(Input {
            day,
            version,
            bytes,
        })
    };
    days.iter().map(input).collect()
}

/// The finished blocks of each level, newest first, each shrunk to the days that have users.
fn candidates(days: &[DayKey], today: Day) -> Vec<Span> {
    let mut spans = Vec::new();
    let mut seen = std::collections::HashSet::new();
    for level in LEVELS {
        for day in days.iter().rev() {
            let block = level(day.day);
            let held = within(days, block, |day| day.day);
            if block.last < today && held.len() >= FEWEST_DAYS {
                let span = Span::new(held[0].day, held[held.len() - 1].day);
                spans.extend(seen.insert(span).then_some(span));
            }
        }
    }
    spans
}

/// Carries the users of late events, just set in their day, into the roll-ups of that day.
/// `versions` are the day key's before and after.
pub fn add(
    tx: &mut Transaction,
    event: &str,
    (day, offsets): (Day, &[u64]),
    versions: (u64, u64),
) -> Result<()> {
    let manifest = Manifest::load(tx, event)?;
    let unchanged = |input: &Input| (input.day, input.version) == (day, versions.0);
    let Some(index) = manifest.inputs.iter().position(unchanged) else {
        return Ok(());
    };
    for union in manifest.unions {
        if union.stored && union.span.holds(day) {
            tx.set_many(keys::rollup(event, union.span), offsets)?;
        }
    }
    Manifest::restamp(tx, event, index, versions.1)
}
