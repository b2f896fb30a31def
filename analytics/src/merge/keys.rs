//! Which keys a source has, and carrying those that are not part of an event.

use std::collections::BTreeSet;

use bitshelf::{Expr, IdMode, Key, KeyInfo, KeyKind, PerUser, Space, Transaction, View};

use super::carrier::Carrier;
use super::{MergeSummary, RawKeys, values};
use crate::store::{History, Settings, event_of, keys, record, shares};
use crate::{Error, Result};

const MOST_NAMED_KEYS: usize = 5;

/// What is in a source.
pub struct Survey {
    /// How its users get their offsets, if it has any.
    pub ids: Option<IdMode>,
    /// Its events whose offsets are those users.
    pub events: BTreeSet<String>,
    /// Whether it has keys of values that add up.
    pub adds_values: bool,
    raw_keys: u64,
    first_raw: Vec<Key>,
}

enum Class {
    /// A day or a bucket.
    OfEvent,
    /// Any other bits or values of users.
    OfUsers,
    Raw,
}

impl Survey {
    pub fn of(source: &View) -> Result<Survey> {
        let (kind, is_fixed) = (source.id_mode()?, Settings::is_fixed_in(source)?);
        let mut survey = Survey {
            ids: Some(kind),
            events: BTreeSet::new(),
            adds_values: false,
            raw_keys: 0,
            first_raw: Vec::new(),
        };
        for event in keys::events(source)? {
            let history = History::load(source, &event)?;
            let holds_users = match kind {
                IdMode::Mapped => history.is_mapped() && !history.is_mixed(),
                IdMode::Direct => is_fixed && history.span().is_some() && !history.is_mapped(),
            };
            survey.events.extend(holds_users.then_some(event));
        }
        let mut has_users = is_fixed || kind == IdMode::Mapped;
        for listed in visible_keys(source) {
            let (key, info) = listed?;
            if let Class::Raw = survey.classify(&key, &info) {
                note(key, &mut survey.raw_keys, &mut survey.first_raw);
            } else {
                has_users = true;
                survey.adds_values |= info.kind == KeyKind::Values && info.adds_up;
            }
        }
        survey.ids = has_users.then_some(kind);
        Ok(survey)
    }

    pub fn check_raw_keys(&self, choice: Option<RawKeys>) -> Result<()> {
        if self.raw_keys == 0 || choice.is_some() {
            return Ok(());
        }
        Err(Error::RawKeys {
            database: String::new(),
            count: self.raw_keys,
            first: self.first_raw.iter().map(Key::to_string).collect(),
        })
    }

    fn classify(&self, key: &Key, info: &KeyInfo) -> Class {
        let event = event_of(key.name()).filter(|_| key.space() == Space::MAIN);
        if info.kind == KeyKind::Bitmap && event.is_some_and(|it| self.events.contains(it)) {
            Class::OfEvent
        } else if info.kind != KeyKind::Rows
            && info.per_user.is_some()
            && info.per_user == self.ids.map(PerUser::bit)
        {
            Class::OfUsers
        } else {
            Class::Raw
        }
    }
}

/// The keys that have bits, or have had values of users, in the spaces that are the application's.
fn visible_keys(view: &View) -> impl Iterator<Item = bitshelf::Result<(Key, KeyInfo)>> {
    let all = (0..keys::HIDDEN.0).flat_map(|space| view.keys(Space(space), "*"));
    let matters = |info: &KeyInfo| {
        info.count > 0 || (info.kind == KeyKind::Values && info.per_user.is_some())
    };
    all.filter(move |listed| listed.as_ref().map_or(true, |(_, info)| matters(info)))
}

fn note(key: Key, count: &mut u64, first: &mut Vec<Key>) {
    *count += 1;
    if first.len() < MOST_NAMED_KEYS {
        first.push(key);
    }
}

pub fn carry(
    tx: &mut Transaction,
    carrier: &mut Carrier,
    survey: &Survey,
    raw_keys: Option<RawKeys>,
    summary: &mut MergeSummary,
) -> Result<()> {
    for name in keys::events_with(carrier.source, keys::DATED_SEGMENT)? {
        mark_dated_segment(tx, &name)?;
    }
    for listed in visible_keys(carrier.source) {
        let (key, info) = listed?;
        let before = tx.info(&key)?;
        let is_plain = info.kind == KeyKind::Bitmap && info.per_user.is_none();
        let class = survey.classify(&key, &info);
        // The key may have been deleted since, and the shares of all sources with it.
        if before.is_none() && matches!(class, Class::OfUsers) {
            shares::delete_of(tx, std::slice::from_ref(&key))?;
        }
        match class {
            Class::OfEvent => continue,
            Class::OfUsers if info.kind == KeyKind::Values => {
                values::carry(tx, carrier, &key, info.adds_up)?;
            }
            Class::OfUsers => {
                let users = carrier.translated(tx, &key, None)?;
                set_share(tx, carrier, &key, Some(&users))?;
            }
            Class::Raw if is_plain && raw_keys == Some(RawKeys::Or) => {
                if let Some(held) = before.and_then(|it| it.per_user).filter(is_not_raw) {
                    let problem = format!("its key {key} holds raw offsets, and ours {held}");
                    return Err(Error::Mismatch(problem));
                }
                carrier.raw_bits(tx, &key)?;
            }
            Class::Raw => {
                note(key, &mut summary.skipped_keys, &mut summary.first_skipped);
                continue;
            }
        }
        // A key lasts as long as it does in any of the databases.
        let own_expiry = before.map_or(info.expires_at, |before| before.expires_at);
        tx.expire_at(&key, own_expiry.zip(info.expires_at).map(|(a, b)| a.max(b)))?;
    }
    withdraw_old_values(tx, carrier)
}

/// Direct ids are offsets.
fn is_not_raw(held: &PerUser) -> bool {
    *held != PerUser::bit(IdMode::Direct)
}

/// Makes `users`, a scratch key, the source's share of a bitmap, and takes out whoever was only in its
/// old share.
fn set_share(
    tx: &mut Transaction,
    carrier: &Carrier,
    key: &Key,
    users: Option<&Key>,
) -> Result<()> {
    let (share, present) = (shares::of_source(carrier.number, key), Expr::any(users));
    if !shares::is_shared(tx, key)? {
        shares::add_own(tx, key, key.into())?;
    }
    let mut gone = Expr::key(&share) - &present;
    if tx.min(&gone)?.is_some() {
        gone = gone
            - Expr::any(
                shares::all(tx, key)?
                    .into_iter()
                    .filter(|other| *other != share),
            );
    }
    carrier.settings.declare(tx, key)?;
    keys::store_or_delete(tx, key, (Expr::key(key) - gone) | &present)?;
    keys::store_or_delete(tx, &share, present)?;
    users
        .into_iter()
        .try_for_each(|users| Ok(tx.delete(users).map(drop)?))
}

/// Takes out the source's shares in the values of attributes that none of its users has any more. Any
/// other key that it has deleted stays here.
fn withdraw_old_values(tx: &mut Transaction, carrier: &Carrier) -> Result<()> {
    // A source that was put back may be from before its first table of users.
    let mut columns = BTreeSet::from_iter(keys::events_with(tx, keys::ATTRIBUTE)?);
    columns.extend(keys::events_with(carrier.source, keys::ATTRIBUTE)?);
    for column in columns {
        let prefix = shares::prefix(carrier.number) + "0:";
        for listed in tx.keys(
            keys::HIDDEN,
            keys::escaped(&format!("{prefix}{column}:")) + "*",
        ) {
            let (share, info) = listed?;
            let key = Key::new(&share.name()[prefix.len()..]);
            let is_day = keys::event_and_day(&key).is_some() && !keys::is_segment(tx, &column)?;
            if info.kind == KeyKind::Bitmap && !is_day && carrier.source.info(&key)?.is_none() {
                set_share(tx, carrier, &key, None)?;
            }
        }
        record::write_bytes(tx, &keys::hidden(keys::ATTRIBUTE, column), &[])?;
    }
    Ok(())
}

/// Records that the keys `NAME:YYYY-MM-DD` are the values of a segment.
pub fn mark_dated_segment(tx: &mut Transaction, name: &str) -> Result<()> {
    if keys::is_segment(tx, name)? {
        return Ok(());
    }
    if History::load(tx, name)?.exists() {
        return Err(Error::Mismatch(format!(
            "{name:?} is an event here, whose days a segment of dates with that name would change"
        )));
    }
    record::write_bytes(tx, &keys::hidden(keys::DATED_SEGMENT, name), &[])
}
