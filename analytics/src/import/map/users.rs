//! Reads whose each row is.

use super::Rules;
use super::short::Short;
use super::sieve::Sieve;
use crate::identity::ANONYMOUS;
use crate::import::fault::{Fault, Setting};
use crate::import::ids::Ids;
use crate::import::layout::Layout;
use crate::{IdMode, id};
use bitshelf_input::{Batch, Place, Text, Values};

const PLACEHOLDER: Fault = Fault::new(id::MISSING, Setting::AllowId);
const UNDECODED: Fault = Fault::new("is not text in the given encoding", Setting::Encoding);
const TOTALS: Fault = Fault::new(
    "looks like a row of totals, and not a user",
    Setting::AllowId,
);

/// What spreadsheets and their authors call the row below a table.
#[rustfmt::skip]
const WORDS_FOR_TOTALS: [&str; 12] = [
    "total", "totals", "grand total", "subtotal", "total result", "sum", "summe", "gesamt",
    "gesamtergebnis", "totaal", "totale", "合计",
];

pub struct Users<'a> {
    pub batch: &'a Batch<'a>,
    pub layout: &'a Layout,
    pub rules: &'a Rules<'a>,
}

/// A row's user id and anonymous id, where it has them.
type Who<'a> = [Option<&'a [u8]>; 2];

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
        if let (None, Some(column)) = (self.layout.time, self.layout.user) {
            self.reject_totals(column, sieve);
        }
        ids
    }

    /// In a log such a row has no time, but in a table of users only its name gives it away.
    fn reject_totals(&self, column: usize, sieve: &mut Sieve) {
        let mut scratch = Vec::new();
        for row in 0..self.batch.rows {
            let cell = id::trim(self.batch.cell(column, row, &mut scratch));
            let word = cell.strip_suffix(b":").unwrap_or(cell);
            if WORDS_FOR_TOTALS
                .iter()
                .any(|it| it.as_bytes().eq_ignore_ascii_case(word))
                && !self.rules.real_ids.contains(&cell)
            {
                sieve.reject(row, column, TOTALS);
            }
        }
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
    pub fn who<'a>(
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
    pub fn id<'a>(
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
}
