//! Reads whose each row is, and which ids it links.

use super::Rules;
use super::short::Short;
use super::sieve::Sieve;
use super::times::Moment;
use crate::identity::ANONYMOUS;
use crate::import::batch::{Batch, Values};
use crate::import::fault::{Fault, Setting};
use crate::import::ids::Ids;
use crate::import::layout::Layout;
use crate::import::records::Records;
use crate::{IdMode, id};

const PLACEHOLDER: Fault = Fault::new(id::MISSING, Setting::AllowId);
const UNDECODED: Fault = Fault::new("is not text in the given encoding", Setting::Encoding);

pub struct Users<'a> {
    pub batch: &'a Batch<'a>,
    pub layout: &'a Layout,
    pub rules: &'a Rules<'a>,
}

/// A row's user id and anonymous id, where it has them.
type Who<'a> = [Option<&'a [u8]>; 2];

/// That an id belongs to a user, as of some time.
pub struct Link<'a> {
    /// The second since 1970 under each order of day and month.
    pub seconds: [u32; 2],
    /// The length of the alias, the alias and the user: what makes two links the same.
    pub pair: &'a [u8],
}

impl<'a> Link<'a> {
    fn push(links: &mut Records, moment: &Moment, prefix: &[u8], alias: &[u8], user: &[u8]) {
        links.push(|out| {
            for day in moment.days {
                let second = day.first_second() + i64::from(moment.second);
                out.extend((second.clamp(0, i64::from(u32::MAX - 1)) as u32).to_le_bytes());
            }
            out.extend(((prefix.len() + alias.len()) as u16).to_le_bytes());
            [prefix, alias, user]
                .iter()
                .for_each(|part| out.extend_from_slice(part));
        });
    }

    pub fn read(record: &'a [u8]) -> Link<'a> {
        let (seconds, pair) = record.split_at(8);
        let seconds = [0, 1].map(|order| u32::from_le_bytes(seconds.as_chunks().0[order]));
        Link { seconds, pair }
    }

    /// The alias and the user.
    pub fn ids(&self) -> (&'a [u8], &'a [u8]) {
        let length = u16::from_le_bytes([self.pair[0], self.pair[1]]);
        self.pair[2..].split_at(length.into())
    }
}

impl Users<'_> {
    /// The id of each row. That of a row that is out means nothing.
    pub fn read(&self, sieve: &mut Sieve) -> Ids {
        let (batch, mut ids) = (self.batch, Ids::default());
        ids.codes.reserve(batch.rows);
        let alone = self.layout.user.filter(|_| self.layout.anonymous.is_none());
        let column = alone.map(|column| &batch.columns[column]);
        match column.map(|column| (column, &column.values)) {
            Some((_, Values::Text(places))) => self.fill(&mut ids, sieve, |row| {
                let place = places[row];
                Short::start_of(batch.text.starting_at(place), place.range().len())?.number()
            }),
            Some((column, Values::Integers(values))) => self.fill(&mut ids, sieve, |row| {
                u64::try_from(values[row])
                    .ok()
                    .filter(|_| !column.is_null(row))
            }),
            Some((column, Values::Floats(values, exact))) => self.fill(&mut ids, sieve, |row| {
                let (float, integer) = (values[row], values[row] as i64);
                let is_whole = integer as f64 == float && float < *exact && !column.is_null(row);
                u64::try_from(integer).ok().filter(|_| is_whole)
            }),
            _ => self.fill(&mut ids, sieve, |_| None),
        }
        ids
    }

    /// `integer` is a shortcut for the rows whose id is plainly one.
    #[inline(always)]
    fn fill(&self, ids: &mut Ids, sieve: &mut Sieve, integer: impl Fn(usize) -> Option<u64>) {
        let mut scratch = Default::default();
        for row in 0..self.batch.rows {
            match integer(row) {
                Some(integer) => ids.codes.push(integer),
                None => self.push(ids, sieve, row, &mut scratch),
            }
        }
    }

    #[inline(never)]
    fn push(&self, ids: &mut Ids, sieve: &mut Sieve, row: usize, scratch: &mut [Vec<u8>; 3]) {
        let [cells @ .., prefixed] = scratch;
        let column = self
            .layout
            .user
            .or(self.layout.anonymous)
            .unwrap_or_default();
        match self.who(row, cells) {
            Ok([Some(user), _]) if self.rules.settings.ids == IdMode::Mapped => {
                return ids.push(user, self.rules.seed);
            }
            Ok([Some(user), _]) => match id::direct(user) {
                Ok(offset) => return ids.codes.push(offset),
                Err(reason) => sieve.reject(row, column, reason.into()),
            },
            Ok([None, Some(anonymous)]) => {
                prefixed.clear();
                prefixed.extend_from_slice(ANONYMOUS);
                prefixed.extend_from_slice(anonymous);
                return ids.push(prefixed, self.rules.seed);
            }
            Ok([None, None]) => match id::trim(self.batch.cell(column, row, prefixed)) {
                [] if self.layout.preset.has_nameless_rows => {
                    sieve.nameless += u64::from(sieve.remove(row));
                }
                [] => sieve.reject(row, column, id::MISSING.into()),
                _ => sieve.reject(row, column, PLACEHOLDER),
            },
            Err((column, fault)) => sieve.reject(row, column, fault),
        }
        ids.codes.push(0);
    }

    #[inline(always)]
    fn who<'a>(
        &'a self,
        row: usize,
        scratch: &'a mut [Vec<u8>; 2],
    ) -> Result<Who<'a>, (usize, Fault)> {
        let [a, b] = scratch;
        let user = self.id(self.layout.user, row, a)?;
        let anonymous = self.id(self.layout.anonymous, row, b)?;
        // Before someone logs in, such a vendor repeats the device in the user's column.
        if let (Some(prefix), Some(user)) = (self.layout.preset.device_prefix, user)
            && self.layout.anonymous.is_some()
        {
            let repeated = anonymous.filter(|&anonymous| anonymous == user);
            if let Some(device) = user.strip_prefix(prefix.as_bytes()).or(repeated) {
                return Ok([None, Some(device)]);
            }
        }
        Ok([user, anonymous])
    }

    /// The id in a cell, unless that is empty or holds a placeholder.
    #[inline(always)]
    fn id<'a>(
        &'a self,
        column: Option<usize>,
        row: usize,
        scratch: &'a mut Vec<u8>,
    ) -> Result<Option<&'a [u8]>, (usize, Fault)> {
        let Some(column) = column else {
            return Ok(None);
        };
        let is_binary = self.batch.columns[column].is_binary;
        let cell = self.batch.cell(column, row, scratch);
        let id = if is_binary { cell } else { id::trim(cell) };
        if id.is_empty() || (id::is_placeholder(id) && !self.rules.real_ids.contains(&id)) {
            return Ok(None);
        }
        id::check_user(id).map_err(|reason| (column, reason.into()))?;
        if !is_binary && !id.is_ascii() {
            let text = str::from_utf8(id).map_err(|_| (column, Fault::NOT_UTF8))?;
            // All that a decoder cannot read becomes this one character, which would merge users.
            if self.rules.encoding.is_some() && text.contains(char::REPLACEMENT_CHARACTER) {
                return Err((column, UNDECODED));
            }
        }
        Ok(Some(id))
    }

    pub fn links(&self, moments: &[Moment], sieve: &Sieve) -> Records {
        let (layout, mut links) = (self.layout, Records::default());
        let (mut scratch, mut call) = (Default::default(), Vec::new());
        let has_anonymous = layout.anonymous.is_some();
        for row in sieve.rows().take_while(|_| has_anonymous) {
            if let Ok([Some(user), Some(anonymous)]) = self.who(row, &mut scratch) {
                Link::push(&mut links, &moments[row], ANONYMOUS, anonymous, user);
            }
        }
        let Some(calls) = layout.call.filter(|_| !layout.merges.is_empty()) else {
            return links;
        };
        for row in sieve.rows() {
            let call = id::trim(self.batch.cell(calls, row, &mut call));
            for &(_, earlier, user) in layout
                .merges
                .iter()
                .filter(|(is, ..)| is.as_bytes() == call)
            {
                let [a, b] = &mut scratch;
                let ids = (self.id(Some(earlier), row, a), self.id(Some(user), row, b));
                let (Ok(Some(earlier)), Ok(Some(user))) = ids else {
                    continue;
                };
                // The call does not say whether the earlier id was anonymous, so both are linked.
                let prefix = layout.preset.device_prefix.unwrap_or_default().as_bytes();
                let device = earlier.strip_prefix(prefix).unwrap_or(earlier);
                if has_anonymous {
                    Link::push(&mut links, &moments[row], ANONYMOUS, device, user);
                }
                if earlier != user && device == earlier {
                    Link::push(&mut links, &moments[row], b"", earlier, user);
                }
            }
        }
        links
    }
}
