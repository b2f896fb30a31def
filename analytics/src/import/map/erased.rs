//! Finds the rows of users who were forgotten after those rows happened.

use bitshelf::View;
use foldhash::HashSet;

use super::links::Link;
use super::sieve::Sieve;
use super::times::Moment;
use crate::Result;
use crate::forgotten::Erasures;
use crate::import::ids::Ids;
use crate::import::records::Records;
use crate::time::Zone;

/// Past this many ids a worker starts afresh, since every worker holds its own set.
const MOST_REMEMBERED: usize = 1 << 19;

/// The erasures of a database that has some.
pub(in crate::import) struct Erased {
    view: View,
    erasures: Erasures,
    zone: Zone,
    /// The second of the latest on the database's clock. No later row needs a look.
    latest: i64,
}

/// Each worker thread has one, since recognising an id takes much longer than reading a row.
pub(super) struct Screen<'a> {
    erased: &'a Erased,
    never_erased: HashSet<u64>,
}

impl Erased {
    pub fn load(view: &View, zone: &Zone) -> Result<Option<Erased>> {
        let erasures = Erasures::load(view)?;
        Ok(erasures.latest(view)?.map(|latest| Erased {
            latest: zone.local_second(latest.as_second()),
            view: view.duplicate(),
            zone: zone.clone(),
            erasures,
        }))
    }

    /// The second on the database's clock at which each id was last forgotten.
    fn seconds(&self, ids: &[&[u8]]) -> Result<Vec<Option<i64>>> {
        let times = self.erasures.erased_at(&self.view, ids)?.into_iter();
        Ok(times
            .map(|at| Some(self.zone.local_second(at?.as_second())))
            .collect())
    }
}

impl<'a> Screen<'a> {
    pub fn new(erased: &'a Erased) -> Self {
        let never_erased = HashSet::default();
        Screen {
            erased,
            never_erased,
        }
    }

    /// The rows from before their user's erasure. A row of a table of users has no time, so it counts
    /// only if its user has come back.
    pub fn rows(&mut self, ids: &Ids, moments: &[Moment], sieve: &Sieve) -> Result<Vec<usize>> {
        let second = |row: usize| moments.get(row).map_or(i64::MIN, Moment::earliest_second);
        let is_unsure = |row: &usize| {
            second(*row) <= self.erased.latest
                && !self.never_erased.contains(&ids.word(ids.codes[*row]))
        };
        let mut rows = Vec::from_iter(sieve.rows().filter(is_unsure));
        rows.retain(|row| sieve.guests.binary_search(row).is_err());
        let (mut unsure, mut digits) = (Ids::default(), Vec::new());
        rows.iter()
            .for_each(|row| unsure.push_from(ids, ids.codes[*row]));
        let spelt = unsure.spell(&mut digits);
        if self.never_erased.len() > MOST_REMEMBERED {
            self.never_erased.clear();
        }
        let mut found = Vec::new();
        for ((row, id), erasure) in rows
            .into_iter()
            .zip(&spelt)
            .zip(self.erased.seconds(&spelt)?)
        {
            match erasure {
                None => _ = self.never_erased.insert(ids.word(ids.codes[row])),
                Some(_) if moments.is_empty() && self.erased.view.offset_of(id)?.is_some() => {}
                Some(erasure) => found.extend((second(row) <= erasure).then_some(row)),
            }
        }
        Ok(found)
    }

    /// Leaves out the links that would bring a forgotten id back.
    pub fn links(&self, links: Records) -> Result<Records> {
        let second = |link: &Link| i64::from(link.seconds[0].min(link.seconds[1]));
        let is_early = |record: &&[u8]| second(&Link::read(record)) <= self.erased.latest;
        let ids = links
            .iter()
            .filter(is_early)
            .flat_map(|it| <[_; 2]>::from(Link::read(it).ids()));
        let erasures = self.erased.seconds(&Vec::from_iter(ids))?;
        let (mut erasures, mut kept) = (erasures.chunks(2), Records::default());
        for record in links.iter() {
            let own = is_early(&record).then(|| erasures.next()).flatten();
            if !own
                .into_iter()
                .flatten()
                .flatten()
                .any(|at| second(&Link::read(record)) <= *at)
            {
                kept.push(|out| out.extend_from_slice(record));
            }
        }
        Ok(kept)
    }
}
