//! Reading the source's hashes, a page of fields at a time.

use redis::Cmd;

use super::source::{Entry, RedisServer};
use crate::Error;

/// The first page is short, since nothing is known yet of how long the values are.
const FIRST_PAGE_FIELDS: usize = 32;
/// Keeps each `HSCAN` to about a millisecond of the source's time.
const PAGE_FIELDS: usize = 1000;
const PAGE_BYTES: usize = 1024 * 1024;
/// Hashes whose first pages are asked for in one round trip.
const HASHES_AT_A_TIME: usize = 64;
/// Pages are gathered up to here, since a long hash takes a large batch much sooner.
const BATCH_BYTES: usize = 8 * 1024 * 1024;
const PAIR_OVERHEAD_BYTES: usize = 64;

pub type Pair = (Vec<u8>, Vec<u8>);
/// The next cursor, and some fields with their values.
type Page = (u64, Vec<Pair>);

fn page(name: &[u8], cursor: u64, fields: usize) -> Cmd {
    let mut scan = redis::cmd("HSCAN");
    scan.arg(name).arg(cursor).arg("COUNT").arg(fields);
    scan
}

fn weight(pairs: &[Pair]) -> usize {
    let weigh = |(field, value): &Pair| field.len() + value.len() + PAIR_OVERHEAD_BYTES;
    pairs.iter().map(weigh).sum()
}

impl RedisServer {
    /// Passes all fields of every entry to `take` in batches, with the entry's index. A field may
    /// come twice.
    pub fn read_fields(
        &mut self,
        entries: &[Entry],
        mut take: impl FnMut(usize, &[Pair]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut indices = 0..;
        for entries in entries.chunks(HASHES_AT_A_TIME) {
            let mut pipeline = redis::pipe();
            for entry in entries {
                pipeline.add_command(page(&entry.name, 0, FIRST_PAGE_FIELDS));
            }
            let first_pages: Vec<Page> = pipeline.query(&mut self.connection)?;
            for ((entry, first), index) in entries.iter().zip(first_pages).zip(&mut indices) {
                self.read_on(&entry.name, first, |_, pairs| take(index, pairs))?;
            }
        }
        Ok(())
    }

    fn read_on(
        &mut self,
        name: &[u8],
        (mut cursor, mut latest): Page,
        mut take: impl FnMut(&mut Self, &[Pair]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        loop {
            let fitting = PAGE_BYTES * latest.len() / weight(&latest).max(1);
            bytes += weight(&latest);
            batch.append(&mut latest);
            if cursor == 0 || bytes >= BATCH_BYTES {
                take(self, &std::mem::take(&mut batch))?;
                bytes = 0;
            }
            if cursor == 0 {
                return Ok(());
            }
            let next = page(name, cursor, fitting.clamp(1, PAGE_FIELDS));
            (cursor, latest) = next.query(&mut self.connection)?;
        }
    }

    /// Whether a field of the hash has an expiry of its own, which a copy would not have.
    pub fn has_expiring_fields(&mut self, name: &[u8]) -> Result<bool, Error> {
        let mut found = false;
        if self.may_expire_fields {
            let first = page(name, 0, FIRST_PAGE_FIELDS).query(&mut self.connection)?;
            self.read_on(name, first, |source, pairs| {
                for pairs in pairs.chunks(PAGE_FIELDS) {
                    let fields: Vec<_> = pairs.iter().map(|(field, _)| field).collect();
                    let mut ask = redis::cmd("HPTTL");
                    ask.arg(name).arg("FIELDS").arg(fields.len()).arg(fields);
                    let times: Vec<i64> = ask.query(&mut source.connection)?;
                    found |= times.iter().any(|time| *time >= 0);
                }
                Ok(())
            })?;
        }
        Ok(found)
    }
}
