//! The rules that keep users apart from raw offsets. Every write passes them before it changes
//! anything, so a refusal leaves its transaction usable.
//!
//! 1. A key of mapped ids takes only offsets that an id has. Any other offset would count as a user
//!    who has been forgotten, or as the next one to be given an id.
//! 2. Either all days of an event are sets of mapped ids, or none is, since reports combine them.
//!
//! Neither rule concerns a database without a dictionary, where a write pays one branch for them.
//! Replay does not pass them: what was accepted once must not be refused later.

use crate::api::dictionary;
use crate::query::Plan;
use crate::query::expr::Kind;
use crate::runtime::DictionarySummary;
use crate::{Error, Expr, Glob, IdMode, Key, KeyKind, PerUser, Result, Space, Transaction, View};

/// What follows an event in the name of one of its days, and of one of its buckets. `0` is any digit.
const DAY: &[u8] = b":0000-00-00";
const BUCKET: &[u8] = b"@0000-00-00T00:00Z";

/// The bits that a write may set.
#[derive(Clone, Copy)]
pub(crate) enum Added<'a> {
    These(&'a [u64]),
    /// Those bits from `first` to `last` for which `is_set` holds. The functions are called only for
    /// a key of mapped ids.
    Between {
        first: u64,
        last: &'a dyn Fn() -> Option<u64>,
        is_set: &'a dyn Fn(u64) -> bool,
    },
}

impl View {
    /// Fails if setting this bit would be refused: because the key holds mapped ids and none has
    /// that offset, or because it would be a day of raw offsets in an event of mapped ids.
    ///
    /// Every write checks this itself. Ask first only if several writes must all be accepted or none.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// db.transaction(|tx| tx.set_ids("paid", &["ada"]))?;
    /// assert!(db.snapshot()?.check_set("paid", 0).is_ok());
    /// assert!(db.snapshot()?.check_set("paid", 1).is_err() && db.set("paid", 1).is_err());
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn check_set(&self, key: impl Into<Key>, offset: u64) -> Result<()> {
        dictionary::summary(self)?.map_or(Ok(()), |dictionary| {
            self.check_added(&key.into(), Added::These(&[offset]), dictionary)
        })
    }

    /// Fails if the key is named like a day of an event whose other days do not mix with a key that
    /// holds `per_user`. `None` stands for raw offsets and for anything that is no bitmap. See
    /// [`check_set`](Self::check_set).
    pub fn check_replace(&self, key: impl Into<Key>, per_user: Option<PerUser>) -> Result<()> {
        let key = key.into();
        let Some(event) = event_of(key.name()).filter(|_| key.space() == Space::MAIN) else {
            return Ok(());
        };
        // A database that has never tracked or imported has no events, whatever its keys are called.
        if self.entry(&event_settings())?.is_none() {
            return Ok(());
        }
        let is_mapped = per_user == Some(PerUser::MAPPED_BIT);
        if (self.entry(&key)?).is_some_and(|own| own.count() > 0 && own.is_mapped() == is_mapped) {
            return Ok(());
        }
        // The days of an event are all alike, so one of them speaks for the others.
        let digits = ":[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]";
        let days = Glob::new([&Glob::escape(event), digits.as_bytes()].concat());
        for day in self.matching(Space::MAIN, &days) {
            let day = day?;
            if day.key == key || day.kind != KeyKind::Bitmap || day.count() == 0 {
                continue;
            }
            let (theirs, ours) = match (day.is_mapped(), is_mapped) {
                (true, false) => ("mapped ids", "raw offsets"),
                (false, true) => ("raw offsets", "mapped ids"),
                _ => break,
            };
            return Err(Error::invalid(format!(
                "the event \"{}\" holds {theirs}, which {ours} in {key} would be confused with; \
                 track the user, or write to another key",
                Key::new(event)
            )));
        }
        Ok(())
    }

    /// How this database's users get their offsets: as its first event fixed it, and otherwise
    /// [mapped](IdMode::Mapped) if the dictionary has ever held an id.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// db.transaction(|tx| tx.allot(&["ada"]))?;
    /// assert_eq!(db.snapshot()?.id_mode()?, bitshelf::IdMode::Mapped);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn id_mode(&self) -> Result<IdMode> {
        const DIRECT: &[u8] = br#""ids":"direct""#;
        const LONGEST_RECORD: u64 = 4096;
        let is_direct = match self.entry(&event_settings())? {
            None => self.allotted()? == 0,
            Some(settings) => {
                let mut json = vec![0; settings.byte_len.min(LONGEST_RECORD) as usize];
                settings.read_bytes(&self.state.settled, 0, &mut json)?;
                json.windows(DIRECT.len()).any(|field| field == DIRECT)
            }
        };
        Ok(if is_direct {
            IdMode::Direct
        } else {
            IdMode::Mapped
        })
    }

    /// Limits `expr` to the offsets that users have, if it combines mapped ids with a range.
    /// The complement of some users then holds only users.
    pub(crate) fn only_users(&self, expr: Expr) -> Result<Expr> {
        if !expr.leaves().any(|leaf| matches!(leaf, Kind::Range(..))) {
            return Ok(expr);
        }
        let plan = Plan::within(self, std::slice::from_ref(&expr), (0, 0))?;
        match plan.per_user() {
            Some(PerUser::MAPPED_BIT) => Ok(expr & dictionary::all_users(self)?),
            _ => Ok(expr),
        }
    }

    fn check_added(&self, key: &Key, added: Added, dictionary: DictionarySummary) -> Result<()> {
        let entry = self.entry(key)?;
        let per_user = entry.as_ref().and_then(|entry| entry.per_user);
        if entry.as_ref().is_none_or(|entry| entry.count() == 0) {
            let is_bitmap = entry.is_some_and(|entry| entry.kind == KeyKind::Bitmap);
            self.check_replace(key, per_user.filter(|_| is_bitmap))?;
        }
        let Some(per_user) = per_user.filter(|held| held.ids() == IdMode::Mapped) else {
            return Ok(());
        };
        let bits = u64::from(per_user.bits());
        let highest = match added {
            Added::These(offsets) => offsets.iter().copied().max(),
            Added::Between { last, .. } => last(),
        };
        let mut nobody = highest.filter(|bit| *bit >= dictionary.allotted * bits);
        nobody = nobody.map(|bit| bit / bits);
        if let (None, Some(last), true) = (nobody, highest, dictionary.has_forgotten) {
            nobody = match added {
                Added::These(offsets) => {
                    dictionary::first_forgotten(self, offsets.iter().map(|bit| bit / bits))?
                }
                Added::Between { first, is_set, .. } => {
                    let own_bits =
                        |user: u64| first.max(user * bits)..(last + 1).min((user + 1) * bits);
                    let is_written = |user| own_bits(user).any(is_set);
                    dictionary::find_forgotten(self, first / bits..=last / bits, is_written)?
                }
            };
        }
        nobody.map_or(Ok(()), |offset| {
            Err(Error::invalid(format!(
                "{key} holds {per_user}, and no id has the offset {offset}; give the ids"
            )))
        })
    }
}

impl Transaction<'_> {
    /// Refuses to add bits or values to a key, if that would break a rule.
    #[inline]
    pub(crate) fn admit(&mut self, key: &Key, added: Added) -> Result<()> {
        match self.summarise_dictionary()? {
            Some(dictionary) => self.check_added(key, added, dictionary),
            None => Ok(()),
        }
    }

    /// Refuses to put a key that holds `per_user` in place of `key`, if that would break a rule.
    #[inline]
    pub(crate) fn admit_whole(&mut self, key: &Key, per_user: Option<PerUser>) -> Result<()> {
        match self.summarise_dictionary()? {
            Some(_) => self.check_replace(key, per_user),
            None => Ok(()),
        }
    }

    #[inline]
    fn summarise_dictionary(&mut self) -> Result<Option<DictionarySummary>> {
        if let Some(known) = self.dictionary {
            return Ok(known);
        }
        let summary = dictionary::summary(self)?;
        Ok(*self.dictionary.insert(summary))
    }
}

/// The record in which analytics fixes a database's zone and id mode. docs/format.md has its layout.
fn event_settings() -> Key {
    Key::in_space(Space::BOOKKEEPING, "settings")
}

/// The event that a key of this name is a day or a bucket of.
///
/// ```
/// assert_eq!(bitshelf::event_of(b"login:2025-01-01"), Some(&b"login"[..]));
/// assert_eq!(bitshelf::event_of(b"login@2025-01-01T09:00Z"), Some(&b"login"[..]));
/// ```
pub fn event_of(name: &[u8]) -> Option<&[u8]> {
    let before = |shape: &[u8]| {
        let (event, rest) = name.split_at(name.len().checked_sub(shape.len())?);
        let fits = |(byte, wanted): (&u8, &u8)| match wanted {
            b'0' => byte.is_ascii_digit(),
            _ => byte == wanted,
        };
        rest.iter().zip(shape).all(fits).then_some(event)
    };
    before(DAY).or_else(|| before(BUCKET))
}
