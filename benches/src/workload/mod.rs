//! The data that is queried: seeded, generated once and kept on disk.

mod activity;
mod generate;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use bitshelf::{Db, Format, Key};
use clap::ValueEnum;

pub use activity::Activity;

use crate::settings::Settings;

pub const USERS: u64 = 100_000_000;
pub const DAYS: usize = 30;
/// Part of the name of kept data. Raise it when a recipe changes.
const RECIPES: u32 = 1;

#[derive(Clone, Copy, PartialEq, PartialOrd, ValueEnum)]
pub enum Kind {
    /// 100 million users, 30 days, 20% active each day
    Dense,
    /// The same at 0.5%
    Sparse,
    /// Long runs, with newer ids more active
    Clustered,
    /// 3.8 million snowflake ids as offsets, 5% active each day
    Wide,
    /// 10,000 users, 365 days, 50 events
    Small,
    /// A million keys of four bits
    Keys,
    /// CRoaring's census1881
    Census,
    /// CRoaring's wikileaks-noquotes
    Wikileaks,
    /// 0.02% of 100 million
    Rare,
    /// 2.5% of 100 million
    Medium,
    /// 6.25% of 25 million, where arrays turn into bitsets
    Border,
    /// 98% of 25 million
    Full,
    /// Each day has another density, or runs
    Mixed,
    /// Runs so short that they compete with bitsets
    ShortRuns,
    /// 365 days of 5 million users
    Year,
    /// A million uniformly random 64-bit ids
    Scattered,
}

impl Kind {
    pub fn is_fresh(self) -> bool {
        self > Self::Wikileaks
    }

    pub fn is_real(self) -> bool {
        matches!(self, Self::Census | Self::Wikileaks)
    }

    pub fn is_wide(self) -> bool {
        matches!(self, Self::Wide | Self::Scattered)
    }

    pub fn format(self) -> Format {
        if self.is_wide() {
            Format::Roaring64
        } else {
            Format::Roaring32
        }
    }
}

impl std::fmt::Display for Kind {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(self.to_possible_value().unwrap_or_default().get_name())
    }
}

pub struct Workload {
    pub kind: Kind,
    /// Portable Roaring, one for each key.
    pub sets: Vec<Vec<u8>>,
}

pub fn key(index: usize) -> String {
    format!("day:{index:07}")
}

pub fn keys(count: usize) -> Vec<Key> {
    (0..count).map(|index| key(index).into()).collect()
}

impl Workload {
    pub fn get(kind: Kind, settings: &Settings) -> Result<Self> {
        let path = settings.work.join(format!("{kind}-{RECIPES}.sets"));
        if !path.exists() {
            eprintln!("generating {kind}");
            let mut bytes = Vec::new();
            for set in generate::generate(kind, settings.data.as_deref())? {
                bytes.extend((set.len() as u32).to_le_bytes());
                bytes.extend(set);
            }
            let unfinished = path.with_extension("new");
            fs::write(&unfinished, bytes)?;
            fs::rename(unfinished, &path)?;
        }
        let bytes = fs::read(&path)?;
        let (mut rest, mut sets) = (&bytes[..], Vec::new());
        while let Some((length, after)) = rest.split_first_chunk() {
            let set;
            (set, rest) = after
                .split_at_checked(u32::from_le_bytes(*length) as usize)
                .with_context(|| format!("{} is cut short; delete it", path.display()))?;
            sets.push(set.to_vec());
        }
        Ok(Self { kind, sets })
    }

    /// Writes the first `count` sets to a new database and closes it. Returns the bits set.
    pub fn write(&self, count: usize, directory: &Path) -> Result<u64> {
        let db = Db::open(directory)?;
        let mut bits = 0;
        let sets: Vec<_> = self.sets.iter().take(count).enumerate().collect();
        // A commit for each day, unless there are so many keys that syncs would dominate.
        for batch in sets.chunks(sets.len().div_ceil(100)) {
            let mut tx = db.begin()?;
            for &(index, set) in batch {
                bits += tx.load(key(index), self.kind.format(), &set[..])?;
            }
            tx.commit()?;
        }
        db.close()?;
        Ok(bits)
    }
}
