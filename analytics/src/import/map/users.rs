//! Reads whose each row is, and which ids it links.

use super::Rules;
use super::short::Short;
use super::sieve::Sieve;
use super::times::Moment;
use crate::calendar::Day;
use crate::identity::ANONYMOUS;
use crate::import::fault::{Fault, Setting};
use crate::import::ids::Ids;
use crate::import::layout::Layout;
use crate::import::records::Records;
use crate::{IdMode, id};
use bitshelf_input::{Batch, Place, Text, Values};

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
    /// The second of a link that unites two users. Its time does not matter.
    const UNITING: u32 = u32::MAX - 1;

    fn seconds(moment: &Moment) -> [u32; 2] {
        let second = |day: Day| day.first_second() + i64::from(moment.second);
        (moment.days).map(|day| second(day).clamp(0, (Link::UNITING - 1).into()) as u32)
    }

    pub fn unites(&self) -> bool {
        self.seconds[0] == Link::UNITING
    }

    fn push(links: &mut Records, seconds: [u32; 2], prefix: &[u8], alias: &[u8], user: &[u8]) {
        links.push(|out| {
            out.extend(seconds.map(u32::to_le_bytes).as_flattened());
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
            Some((_, Values::Text(places))) => {
                self.read_texts(&mut ids, sieve, &batch.text, |row| places[row])
            }
            Some((column, Values::Coded(codes, dictionary))) if column.nulls.is_empty() => {
                let place = |row: usize| dictionary.entries[codes[row] as usize];
                self.read_texts(&mut ids, sieve, &dictionary.text, place);
            }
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

    /// Takes a shortcut for short integers, and for ids that are plainly text.
    #[inline(always)]
    fn read_texts(
        &self,
        ids: &mut Ids,
        sieve: &mut Sieve,
        text: &Text,
        place: impl Fn(usize) -> Place,
    ) {
        let (is_mapped, mut scratch) = (
            self.rules.settings.ids == IdMode::Mapped,
            Default::default(),
        );
        for row in 0..self.batch.rows {
            let (cell, length) = (text.starting_at(place(row)), place(row).range().len());
            match Short::start_of(cell, length).and_then(Short::number) {
                Some(integer) => ids.codes.push(integer),
                None if is_mapped && id::is_plain_text(&cell[..length]) => {
                    ids.push_text(cell, length, self.rules.seed);
                }
                None => self.push(ids, sieve, row, &mut scratch),
            }
        }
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
            Ok([None, None]) if self.rules.import.guests => sieve.guests.push(row),
            Ok([None, None]) => match id::trim(self.batch.cell(column, row, prefixed)) {
                [] if self.layout.preset.has_nameless_rows => {
                    sieve.nameless += u64::from(sieve.remove(row));
                }
                [] if self.layout.time.is_none() => sieve.reject(row, column, id::MISSING.into()),
                [] => sieve.reject(row, column, Fault::new(id::MISSING, Setting::Guests)),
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

    /// The links of the calls that unite two users. Such a row may have no time and no user of its
    /// own, so it is taken out before those are read. Also returns how many there were.
    pub fn take_unions(&self, sieve: &mut Sieve) -> (Records, u64) {
        let (mut links, mut rows) = (Records::default(), Vec::new());
        self.each_merge(sieve, true, |row, one, other| {
            let mut unite = |prefix, alias, user| {
                Link::push(&mut links, [Link::UNITING; 2], prefix, alias, user)
            };
            // Of two new ids the second names the user, which a device should not.
            match self.device(other) == other {
                true => unite(b"", one, other),
                false => unite(b"", other, one),
            }
            // The call does not say whether an id is anonymous, so it is that one too.
            for id in [one, other]
                .into_iter()
                .filter(|_| self.layout.anonymous.is_some())
            {
                unite(ANONYMOUS, self.device(id), id);
            }
            rows.push(row);
        });
        rows.iter().for_each(|row| _ = sieve.remove(*row));
        (links, rows.len() as u64)
    }

    /// Adds the links of all other rows.
    pub fn add_links(&self, moments: &[Moment], sieve: &Sieve, links: &mut Records) {
        let (has_anonymous, mut scratch) = (self.layout.anonymous.is_some(), Default::default());
        for row in sieve.rows().take_while(|_| has_anonymous) {
            if let Ok([Some(user), Some(anonymous)]) = self.who(row, &mut scratch) {
                Link::push(
                    links,
                    Link::seconds(&moments[row]),
                    ANONYMOUS,
                    anonymous,
                    user,
                );
            }
        }
        self.each_merge(sieve, false, |row, earlier, user| {
            // The call does not say whether the earlier id was anonymous, so both are linked.
            let (device, seconds) = (self.device(earlier), Link::seconds(&moments[row]));
            if has_anonymous {
                Link::push(links, seconds, ANONYMOUS, device, user);
            }
            if earlier != user && device == earlier {
                Link::push(links, seconds, b"", earlier, user);
            }
        });
    }

    /// An id without the mark that the vendor gives a device.
    fn device<'a>(&self, id: &'a [u8]) -> &'a [u8] {
        let prefix = self.layout.preset.device_prefix.unwrap_or_default();
        id.strip_prefix(prefix.as_bytes()).unwrap_or(id)
    }

    /// Shows `visit` each row that is a call which `unites` or not, with its earlier id and its user.
    fn each_merge(&self, sieve: &Sieve, unites: bool, mut visit: impl FnMut(usize, &[u8], &[u8])) {
        let merges = || (self.layout.merges.iter()).filter(|(merge, ..)| merge.unites == unites);
        let Some(calls) = self.layout.call.filter(|_| merges().next().is_some()) else {
            return;
        };
        let [mut call, mut a, mut b] = Default::default();
        for row in sieve.rows() {
            let call = id::trim(self.batch.cell(calls, row, &mut call));
            for &(_, earlier, user) in merges().filter(|(merge, ..)| merge.call.as_bytes() == call)
            {
                let ids = (
                    self.id(Some(earlier), row, &mut a),
                    self.id(Some(user), row, &mut b),
                );
                if let (Ok(Some(earlier)), Ok(Some(user))) = ids {
                    visit(row, earlier, user);
                }
            }
        }
    }
}
