//! Which database first recorded a row, and how new a copy of that database's rows is.
//!
//! A merge carries each row's origin along. So when rows arrive by two ways, or again, the newer state
//! of their origin replaces the older, and nothing counts twice.

use std::collections::BTreeMap;
use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::time::UNIX_EPOCH;

use bitshelf::{Expr, Key, Lineage, Transaction, Values, View};
use serde::{Deserialize, Serialize};

use super::{keys, record, state};
use crate::Result;
use crate::calendar::{Day, Span};

pub(super) const STAMPS: &str = "stamps:";
const ORIGIN_BITS: u32 = 44;
/// The random bits below a stamp's time. They tell two histories apart on a device without a clock.
const CHANCE_BITS: u32 = 18;

/// A random number that names a database in all others. Its backups have the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Origin(u64);

/// The record of a database's own origin, from its first row on.
#[derive(Serialize, Deserialize)]
pub(crate) struct OwnOrigin {
    pub origin: Origin,
    /// Whether it has had running totals of an older format, whose origins are only partly known.
    pub is_inherited: bool,
}

fn own_key() -> Key {
    keys::hidden("own-origin", "")
}

impl Origin {
    /// How a database names itself in its own rows and stamps.
    pub const OWN: Origin = Origin(0);

    fn of(number: u64) -> Origin {
        Origin((number % (1 << ORIGIN_BITS)).max(1))
    }

    pub fn random() -> Origin {
        Origin::of(RandomState::new().hash_one(()))
    }

    /// Older formats had no origins, so the id of the database stands in.
    pub fn inherited(lineage: &Lineage) -> Origin {
        Origin::of(lineage.databases.first().map_or(0, |(id, _)| *id))
    }

    pub fn parse(text: &str) -> Option<Origin> {
        u64::from_str_radix(text, 16).ok().map(Origin::of)
    }

    pub fn load_own(view: &View) -> Result<Option<OwnOrigin>> {
        record::read_json(view, &own_key())
    }

    /// Gives the database an origin, unless it has one. It is drawn only now, so that devices which
    /// were made from one empty image get one each.
    pub fn settle_own(tx: &mut Transaction, is_inherited: bool) -> Result<()> {
        if tx.info(own_key())?.is_some() {
            return Ok(());
        }
        let is_inherited = is_inherited || super::rows::Kept::is_any_inherited(tx)?;
        let origin = match is_inherited {
            true => Origin::inherited(&tx.lineage()?),
            false => Origin::random(),
        };
        record::write_json(
            tx,
            &own_key(),
            &OwnOrigin {
                origin,
                is_inherited,
            },
        )
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x}", self.0)
    }
}

/// How new the rows of one origin on one day are. A greater stamp is newer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Stamp {
    /// It grows whenever the origin changes those rows.
    pub version: u64,
    /// Whether an import has since replaced them with its own.
    pub is_overruled: bool,
}

fn stamps_key(event: &str) -> Key {
    keys::hidden(STAMPS, event)
}

fn offset(day: Day, origin: Origin) -> u64 {
    state::offset(day) << ORIGIN_BITS | origin.0
}

impl Stamp {
    /// The stamp of what an older format stored.
    pub const INHERITED: Stamp = Stamp::at(1);

    const fn at(version: u64) -> Stamp {
        let is_overruled = false;
        Stamp {
            version,
            is_overruled,
        }
    }

    /// Notes that this database has changed its own rows. The latest stamp keeps them growing when the
    /// clock goes back, and the clock when the database has been put back from a backup.
    pub fn renew(tx: &mut Transaction, event: &str, day: Day) -> Result<()> {
        let latest = keys::hidden("latest-stamp", "");
        let before = tx
            .value(&latest, 0)?
            .map_or(Stamp::INHERITED.version, |it| it as u64);
        let now = tx.now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let millis = now.as_millis().min(1 << (61 - CHANCE_BITS)) as u64;
        let chance = RandomState::new().hash_one(()) % (1 << CHANCE_BITS);
        let version = (millis << CHANCE_BITS | chance).max(before + 1);
        tx.set_values(latest, &[(0, version as i64)])?;
        Stamp::at(version).save(tx, event, day, Origin::OWN)
    }

    pub fn load(view: &View, event: &str, day: Day, origin: Origin) -> Result<Option<Stamp>> {
        Ok(view
            .value(stamps_key(event), offset(day, origin))?
            .map(Stamp::decode))
    }

    pub fn within(view: &View, event: &str, span: Span) -> Result<BTreeMap<(Day, Origin), Stamp>> {
        let offsets = offset(span.first, Origin::OWN)..offset(span.last + 1, Origin::OWN);
        let stamps = Values::from(stamps_key(event)).only(Expr::range(offsets));
        let mut all = BTreeMap::new();
        view.for_each_value(stamps, |offsets, stamps| {
            for (offset, stamp) in offsets.iter().zip(stamps) {
                let (day, origin) = (
                    state::day_at(offset >> ORIGIN_BITS),
                    offset % (1 << ORIGIN_BITS),
                );
                all.insert((day, Origin(origin)), Stamp::decode(*stamp));
            }
            Ok::<_, bitshelf::Error>(())
        })?;
        Ok(all)
    }

    pub fn save(self, tx: &mut Transaction, event: &str, day: Day, origin: Origin) -> Result<()> {
        let value = (self.version << 1 | u64::from(self.is_overruled)) as i64;
        tx.set_values(stamps_key(event), &[(offset(day, origin), value)])?;
        Ok(())
    }

    pub fn delete_day(tx: &mut Transaction, event: &str, day: Day) -> Result<()> {
        let stamps = Stamp::within(tx, event, Span::day(day))?.into_keys();
        let offsets = Vec::from_iter(stamps.map(|(day, origin)| offset(day, origin)));
        tx.clear_values(stamps_key(event), &offsets)?;
        Ok(())
    }

    pub fn delete_all(tx: &mut Transaction, event: &str) -> Result<()> {
        tx.delete(stamps_key(event))?;
        Ok(())
    }

    fn decode(value: i64) -> Stamp {
        Stamp {
            version: value as u64 >> 1,
            is_overruled: value & 1 == 1,
        }
    }
}

/// A database that has been merged into this one, as it was then.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Source {
    pub place: String,
    pub version: u64,
    pub databases: Vec<(u64, u64)>,
    pub epochs: (u64, u32),
    /// The databases that had been merged into it.
    pub includes: Vec<u64>,
    /// The origin that its own rows have here.
    #[serde(default)]
    pub origin: Origin,
    /// Whether that is settled, which it is once the source has had rows.
    #[serde(default)]
    pub has_origin: bool,
    /// Whether it has ever been put back or rebuilt, so that its older state may be the right one.
    #[serde(default)]
    pub was_put_back: bool,
}

/// All sources, by their numbers.
pub(crate) struct Sources(pub Vec<Source>);

fn source_key(number: usize) -> Key {
    keys::hidden("origin:", number)
}

impl Source {
    pub fn lineage(&self) -> Lineage {
        Lineage {
            version: self.version,
            databases: self.databases.clone(),
            epochs: self.epochs,
        }
    }
}

impl Sources {
    pub fn load(view: &View) -> Result<Sources> {
        let mut sources: Vec<Source> = Vec::new();
        while let Some(mut source) = record::read_json::<Source>(view, &source_key(sources.len()))?
        {
            if source.origin == Origin::OWN {
                let inherited = Origin::inherited(&source.lineage());
                // Devices that were made from one image have one id.
                let is_taken = sources.iter().any(|earlier| earlier.origin == inherited);
                source.origin =
                    Origin::of(inherited.0 + u64::from(is_taken) * sources.len() as u64);
            }
            sources.push(source);
        }
        Ok(Sources(sources))
    }

    /// The numbers of the sources, without reading them.
    pub fn numbers(view: &View) -> Result<std::ops::Range<usize>> {
        let mut count = 0;
        while view.info(source_key(count))?.is_some() {
            count += 1;
        }
        Ok(0..count)
    }

    pub fn save(&self, tx: &mut Transaction, number: usize) -> Result<()> {
        record::write_json(tx, &source_key(number), &self.0[number])
    }
}
