//! The questions, put to bitshelf. Unless it is bound, each call takes its own snapshot or commits
//! its own write.

use anyhow::Result;
use bitshelf::{Db, Expr, Key, Offsets, Snapshot, Transaction};

use super::{Arguments, Call, PAGE, Question, WEEK, digest, pairs, sum};
use crate::workload::keys;

fn read<'a>(db: &'a Db, mut ask: impl FnMut(&Snapshot) -> Result<u64> + 'a) -> Call<'a> {
    Box::new(move || ask(&db.snapshot()?))
}

fn write<'a>(db: &'a Db, mut act: impl FnMut(&mut Transaction) -> Result<u64> + 'a) -> Call<'a> {
    Box::new(move || db.transaction(&mut act))
}

fn count(db: &Db, expr: Expr) -> Call<'_> {
    read(db, move |view| Ok(view.count(&expr)?))
}

fn days(count: usize) -> Vec<Expr> {
    keys(count).into_iter().map(Expr::key).collect()
}

fn page(offsets: Offsets) -> Result<u64> {
    Ok(digest(offsets.take(PAGE).collect::<Result<Vec<_>, _>>()?))
}

pub fn prepare<'a>(db: &'a Db, question: Question, with: &'a Arguments) -> Result<Call<'a>> {
    let key = keys(1).remove(0);
    let (a, b) = (days(2).remove(0), days(2).remove(1));
    let (middle, range) = (with.middle, || with.range.clone());
    let format = with.workload.kind.format();
    Ok(match question {
        Question::Count => count(db, a),
        Question::Union(inputs) => count(db, Expr::any(days(inputs))),
        Question::Intersection => count(db, Expr::all(days(WEEK))),
        Question::Pairs(inputs) => {
            let days = days(inputs);
            read(db, move |view| {
                let matrix = view.pairwise(&days)?;
                Ok(digest(pairs(inputs).map(|(a, b)| matrix[a][b])))
            })
        }
        Question::Get => read(db, move |view| {
            let mut bitmap = view.bitmap(&key)?;
            let found = with.probes.iter().map(|&it| bitmap.get(it).map(u64::from));
            Ok(found.sum::<Result<u64, _>>()?)
        }),
        Question::GetBatch => read(db, move |view| Ok(sum(&view.get_many(&key, &with.probes)?))),
        Question::Xor => count(db, a ^ b),
        Question::Difference => count(db, a - b),
        Question::Complement => count(db, Expr::range(range()) - a),
        Question::AtLeastThree => count(db, Expr::at_least(3, days(WEEK))),
        Question::ExactlyOne => count(db, Expr::exactly(1, days(WEEK))),
        Question::Histogram => {
            let days = days(WEEK);
            read(db, move |view| Ok(digest(view.histogram(&days)?)))
        }
        Question::Overlaps => read(db, move |view| Ok(view.overlaps(&a, &b)?.into())),
        Question::Subset => read(db, move |view| Ok(view.is_subset(&a, &b)?.into())),
        Question::RangeCount => read(db, move |view| Ok(view.count_range(&a, range())?)),
        Question::FirstSet => read(db, move |view| Ok(digest(view.first_set(&a, middle)?))),
        Question::FirstClear => read(db, move |view| Ok(digest(view.first_clear(&a, middle)?))),
        Question::Min => read(db, move |view| Ok(digest(view.min(&a)?))),
        Question::Max => read(db, move |view| Ok(digest(view.max(&a)?))),
        Question::Rank => read(db, move |view| Ok(view.rank(&a, middle)?)),
        Question::Select => read(db, move |view| Ok(digest(view.select(&a, with.half)?))),
        Question::List => read(db, move |view| {
            let (mut offsets, mut total) = (view.iter(&a)?, 0u64);
            while let Some(batch) = offsets.next_batch()? {
                total = total.wrapping_add(sum(batch));
            }
            Ok(total)
        }),
        Question::Page => read(db, move |view| page(view.iter_range(&a, middle..)?)),
        Question::PageBack => read(db, move |view| page(view.iter_range_rev(&a, ..=middle)?)),
        Question::Sample => read(db, move |view| Ok(view.sample(&a, PAGE, 1)?.len() as u64)),
        Question::Export => {
            let mut file = Vec::new();
            read(db, move |view| {
                file.clear();
                Ok(view.export(&a, format, &mut file)?)
            })
        }
        Question::ReadBytes => {
            let mut bytes = with.bytes.clone();
            read(db, move |view| {
                view.read_bytes(&key, with.range.start / 8, &mut bytes)?;
                Ok(bytes.len() as u64)
            })
        }
        _ => prepare_write(db, question, key, with)?,
    })
}

/// The same question, put again and again to one query that is bound to a snapshot.
pub fn prepare_bound<'a>(db: &Db, question: Question, with: &'a Arguments) -> Result<Call<'a>> {
    let (a, b) = (days(2).remove(0), days(2).remove(1));
    let mut query = db.snapshot()?.bind(match question {
        Question::Union(inputs) => Expr::any(days(inputs)),
        Question::Intersection => Expr::all(days(WEEK)),
        Question::Xor => a ^ b,
        Question::Overlaps => a & b,
        Question::Subset => a - b,
        _ => a,
    })?;
    Ok(match question {
        Question::Overlaps => Box::new(move || Ok((!query.is_empty()?).into())),
        Question::Subset => Box::new(move || Ok(query.is_empty()?.into())),
        Question::RangeCount => Box::new(move || Ok(query.count_range(with.range.clone())?)),
        Question::FirstSet => Box::new(move || Ok(digest(query.first_set(with.middle)?))),
        _ => Box::new(move || Ok(query.count()?)),
    })
}

fn prepare_write<'a>(
    db: &'a Db,
    question: Question,
    first: Key,
    with: &'a Arguments,
) -> Result<Call<'a>> {
    let (scratch, other) = (Key::new("scratch"), Key::new("other"));
    let range = || with.range.clone();
    db.transaction(|tx| tx.copy(&first, &scratch))?;
    Ok(match question {
        Question::Store => {
            let week = Expr::any(days(WEEK));
            Box::new(move || Ok(db.store(&scratch, &week)?))
        }
        Question::Copy => write(db, move |tx| Ok(tx.copy(&first, &scratch)?.into())),
        Question::Rename => write(db, move |tx| {
            tx.rename(&scratch, &other)?;
            tx.rename(&other, &scratch)?;
            Ok(0)
        }),
        Question::RangeSet => write(db, move |tx| {
            tx.set_range(&scratch, range())?;
            tx.clear_range(&scratch, range())?;
            Ok(tx.count(&scratch)?)
        }),
        Question::RangeFlip => write(db, move |tx| {
            tx.flip_range(&scratch, range())?;
            let flipped = tx.count(&scratch)?;
            tx.flip_range(&scratch, range())?;
            Ok(flipped)
        }),
        Question::Load => write(db, move |tx| {
            let file = &with.workload.sets[0][..];
            Ok(tx.load(&scratch, with.workload.kind.format(), file)?)
        }),
        Question::WriteBytes => write(db, move |tx| {
            tx.write_bytes(&scratch, with.range.start / 8, &with.bytes)?;
            Ok(tx.count(&scratch)?)
        }),
        _ => unreachable!("reads are prepared by `prepare`"),
    })
}
