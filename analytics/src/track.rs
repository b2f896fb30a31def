//! Records one event.

use bitshelf::Transaction;

use crate::error::excerpt;
use crate::store::{EventRecord, Settings, keys, rollup, upkeep};
use crate::{Error, IdMode, Result, Time, id};

/// Records that `user` did `event`, and returns whether the day's bitmap lacked them.
///
/// A bad argument is refused before anything is written. The first write to a database fixes UTC
/// and mapped ids, unless a [`Setup`](crate::Setup) came first.
///
/// ```
/// use bitshelf_analytics::{Time, track};
///
/// # let dir = tempfile::tempdir()?;
/// # let db = bitshelf::Db::open(dir.path())?;
/// assert!(db.transaction(|tx| track(tx, "login", "ada@example.com", Time::Now))?);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn track(tx: &mut Transaction, event: &str, user: impl AsRef<[u8]>, at: Time) -> Result<bool> {
    let settings = Settings::load(tx)?;
    let event = id::name(id::trim(event.as_bytes()))
        .map_err(|reason| Error::Invalid(format!("the event {event:?} {reason}")))?;
    let user = id::trim(user.as_ref());
    let direct = match settings.ids {
        IdMode::Mapped => id::check_user(user).map(|()| None),
        IdMode::Direct => id::direct(user).map(Some),
    };
    let direct =
        direct.map_err(|reason| Error::Invalid(format!("{:?} {reason}", excerpt(user))))?;
    let (date, clock) = at.written(settings.now);
    let day = settings.zone.day(date, clock);
    let day = day.map_err(|reason| Error::Invalid(format!("{date} {reason}")))?;

    let key = keys::day(event, day);
    let before = tx.info(&key)?.filter(|info| info.count > 0);
    match &before {
        Some(info) => settings.check(&key, info)?,
        None => settings.check_event(tx, event)?,
    }
    let width = EventRecord::load(tx, event)?.policy.buckets;
    let bucket = width.and_then(|width| {
        let second = settings.zone.second(date, clock)?;
        Some(keys::bucket(
            event,
            settings.zone.bucket(second, width.seconds()),
        ))
    });
    if let Some(bucket) = &bucket {
        settings.claim(tx, bucket)?;
    }
    if before.is_none() {
        settings.claim(tx, &key)?;
    }
    settings.fix(tx)?;

    let offset = match direct {
        Some(offset) => offset,
        None => tx.allot(&[user])?[0],
    };
    if let Some(bucket) = bucket {
        tx.set(bucket, offset)?;
    }
    let added = tx.set(&key, offset)?;
    match before {
        // The first event of a day: earlier blocks of days may have finished since the last one.
        None => upkeep::after_write(tx, &settings, &[event])?,
        Some(before) if added && day < settings.today => {
            let after = tx.info(&key)?.map_or(before.version, |info| info.version);
            rollup::add(tx, event, (day, offset), (before.version, after))?;
        }
        Some(_) => {}
    }
    Ok(added)
}
