//! Erases users, whichever way their ids become offsets.

use bitshelf::{Forgotten, IdKind, PerUser, Space, Transaction, View};

use crate::import::loads::{self, FileNames};
use crate::store::{History, Settings, keys, rollup};
use crate::{Result, id};

/// Listed keys are declared this many at a time, so that millions of them take little memory.
const KEYS_PER_STEP: usize = 1024;
/// The hidden bitmaps of those who were seen on days that a keep policy has dropped.
const DROPPED: &str = "dropped:*";

/// Erases users from every event, segment and other key of ids, and from the dictionary.
///
/// It is [`Transaction::forget_many`], and also reaches day keys that an application wrote itself,
/// if their offsets can only be the users' ids. The result names the keys that it could not judge.
///
/// ```
/// use bitshelf_analytics::forget;
///
/// # let dir = tempfile::tempdir()?;
/// # let db = bitshelf::Db::open(dir.path())?;
/// db.set_many("login:2025-01-01", &[7, 42])?;
/// assert_eq!(db.transaction(|tx| forget(tx, ["42", "99"]))?.known, 1);
/// assert_eq!(db.count("login:2025-01-01")?, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn forget(
    tx: &mut Transaction,
    users: impl IntoIterator<Item: AsRef<[u8]>>,
) -> Result<Forgotten> {
    let settings = Settings::load(tx)?;
    let rolled_up = keys::events_with(tx, keys::MANIFEST)?;
    if settings.offsets_are_ids(tx)? {
        declare_direct(tx, &rolled_up)?;
    }

    // Tracking trims an id and makes `7` of `7.0`, while a key of ids takes it as it is.
    let spellings = users.into_iter().flat_map(|user| {
        let (given, trimmed) = (user.as_ref(), id::trim(user.as_ref()));
        let other = (trimmed != given).then(|| trimmed.to_vec());
        let whole = id::without_fraction(trimmed).map(<[u8]>::to_vec);
        [given.to_vec()].into_iter().chain(other).chain(whole)
    });
    let mut file_names = FileNames::load(tx)?;
    let mut forgotten = tx.forget_many(spellings.inspect(|id| file_names.note(id)))?;
    file_names.erase(tx)?;

    // This rebuilds the roll-ups of changed days, and drops the manifest of an event that is gone.
    for event in rolled_up {
        let history = History::load(tx, &event)?;
        rollup::refresh(tx, history, settings.today)?;
    }
    for event in keys::events_with(tx, keys::POLICY)? {
        History::load(tx, &event)?.clear_if_unused(tx)?;
    }
    if forgotten.keys.deleted_keys > 0 {
        loads::erase_gone_events(tx)?;
    }
    for listed in tx.keys(keys::HIDDEN, DROPPED) {
        let (key, info) = listed?;
        if info.per_user.is_none() && info.count > 0 {
            forgotten.keys.undeclared_keys += 1;
            forgotten.keys.first_undeclared.push(key);
        }
    }
    Ok(forgotten)
}

/// How this database's users get their offsets, for [declaring](Transaction::declare) a key.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let db = bitshelf::Db::open(dir.path())?;
/// db.transaction(|tx| tx.allot(&["ada"]))?;
/// assert_eq!(bitshelf_analytics::id_kind(&*db.snapshot()?)?, bitshelf::IdKind::Mapped);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn id_kind(view: &View) -> Result<IdKind> {
    Ok(match Settings::load(view)?.offsets_are_ids(view)? {
        true => IdKind::Direct,
        false => IdKind::Mapped,
    })
}

/// Declares the keys that reports read as users, but that were written without a declaration: by
/// an application, or by an earlier version.
fn declare_direct(tx: &mut Transaction, rolled_up: &[String]) -> Result<()> {
    let direct = PerUser::bit(IdKind::Direct);
    let globs = [
        (Space::MAIN, format!("?*:{}", keys::DATE_GLOB)),
        (Space::MAIN, format!("?*@{}T??:??Z", keys::DATE_GLOB)),
        (keys::HIDDEN, "rollup:*".to_owned()),
        (keys::HIDDEN, DROPPED.to_owned()),
    ];
    for (space, glob) in globs {
        let mut last = Vec::new();
        loop {
            let listing = tx.keys(space, &glob).after(&last).take(KEYS_PER_STEP);
            let listed: Vec<_> = listing.collect::<Result<_, _>>()?;
            let Some((key, _)) = listed.last() else { break };
            last = key.name().to_vec();
            for (key, _) in listed.into_iter().filter(|(_, info)| is_raw(info)) {
                tx.declare(key, direct)?;
            }
        }
    }
    for pattern in rolled_up.iter().filter(|event| event.contains('%')) {
        for day in History::load(tx, pattern)?.days {
            if is_raw(&day.info) {
                tx.declare(day.key, direct)?;
            }
        }
    }
    Ok(())
}

fn is_raw(info: &bitshelf::KeyInfo) -> bool {
    info.kind == bitshelf::KeyKind::Bitmap && info.per_user.is_none()
}
