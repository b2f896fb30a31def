//! Maps a batch of typed columns to rows of a user and the bitmaps that the user goes into.
//!
//! Each step takes a whole column, in a loop that suits its type. A step that finds a bad cell
//! tells the [`Sieve`], and later steps pass over that row.

mod amounts;
mod days;
mod erased;
mod links;
mod marks;
mod names;
mod notes;
mod order;
mod short;
mod sieve;
mod targets;
mod times;
mod users;

use self::days::Days;
use self::erased::Screen;
use self::targets::Target::{Bucket, Segment};
use self::times::Times;
use self::users::Users;
use super::Import;
use super::fault::{Failure, Setting};
use super::ids::Ids;
use super::layout::Layout;
use super::records::Records;
use super::rows::{CellMapper, Plan};
use crate::calendar::{Day, Span};
use crate::error::excerpt;
use crate::id;
use crate::store::{Settings, keys};
use bitshelf_input::Batch;

pub(super) use amounts::{Packed, amounts};
pub(super) use days::Cover;
pub(super) use erased::Erased;
pub(super) use links::{Link, LinkKind};
pub(super) use marks::Marks;
pub(super) use names::Names;
pub(super) use notes::{EXAMPLES, Notes, Sample};
pub(super) use order::Evidence;
use short::Short;
pub(super) use sieve::Sieve;
pub(super) use targets::{NO_TARGET, Target, Targets};
pub(super) use times::Moment;

/// What holds for all files of an import.
pub(super) struct Rules<'a> {
    pub import: &'a Import,
    pub settings: &'a Settings,
    pub targets: Targets,
    /// Absent if no rows are kept.
    pub plan: Option<Plan>,
    /// Absent if nobody has been forgotten.
    pub erased: Option<Erased>,
    pub encoding: Option<&'static encoding_rs::Encoding>,
    /// The placeholders that are real ids here.
    pub real_ids: Vec<&'a [u8]>,
    /// The database's seed for fingerprints and digests.
    pub seed: u64,
    /// The number that this load gets, if it changes anything.
    pub load: u64,
}

/// Users, and the numbers of the bitmaps that they go into.
#[derive(Default)]
pub(super) struct Rows {
    pub ids: Ids,
    /// For each row `width` targets: its day, its bucket if any event keeps them, and its segments.
    /// Its pile and what is kept of it come last, if any row of its batch is kept.
    pub targets: Vec<u32>,
    pub width: usize,
    /// How many of a row's words are those last ones.
    pub kept_words: usize,
}

/// What one batch came to.
pub(super) struct Mapped {
    pub rows: Rows,
    /// The pile and the kept words of each row without a user.
    pub guests: Vec<u32>,
    /// A [`Link`] for each row that names two ids of one user.
    pub links: Records,
    pub notes: Notes,
}

/// Each worker thread has one, which remembers what it has looked up.
pub(super) struct Mapper<'a> {
    file: &'a str,
    layout: &'a Layout,
    rules: &'a Rules<'a>,
    times: Times<'a>,
    events: Names,
    days: Days,
    segments: Vec<Names>,
    cells: Option<CellMapper<'a>>,
    screen: Option<Screen<'a>>,
}

impl Rules<'_> {
    /// The last day that a row may have. Between the farthest zones, dates differ by two days.
    pub fn last_day(&self) -> Day {
        match self.import.allow_future {
            true => Span::SUPPORTED.last,
            false => Span::SUPPORTED.last.min(self.settings.today + 2),
        }
    }
}

impl Rows {
    pub fn new(width: usize, kept_words: usize) -> Rows {
        Rows {
            width,
            kept_words,
            ..Rows::default()
        }
    }

    pub fn targets_of(&self, row: usize) -> &[u32] {
        &self.targets[row * self.width..][..self.width]
    }

    #[inline(always)]
    pub fn push_from(&mut self, other: &Rows, row: usize) {
        self.ids.push_from(&other.ids, other.ids.codes[row]);
        match self.width {
            1 => self.targets.push(other.targets[row]),
            _ => self.targets.extend(other.targets_of(row)),
        }
    }

    pub fn bytes(&self) -> usize {
        self.ids.bytes() + size_of_val(&self.targets[..])
    }
}

impl<'a> Mapper<'a> {
    pub fn new(file: &'a str, layout: &'a Layout, rules: &'a Rules<'a>) -> Mapper<'a> {
        Mapper {
            file,
            layout,
            rules,
            times: Times::new(layout, rules),
            events: Names::default(),
            days: Days::new(),
            cells: (rules.plan.as_ref()).map(|plan| CellMapper::new(plan, layout, rules)),
            screen: rules.erased.as_ref().map(Screen::new),
            segments: layout.segments.iter().map(|_| Names::default()).collect(),
        }
    }

    pub fn map(&mut self, mut batch: Batch) -> Result<Mapped, Failure> {
        let (layout, rules) = (self.layout, self.rules);
        layout.complete(&mut batch);
        let (batch, mut notes) = (&batch, Notes::default());
        self.check_late_user(batch)?;
        notes.look_for_asked(batch, layout);

        let mut sieve = Sieve::new(batch.rows);
        notes.filtered = sieve.filter(batch, &layout.filters);
        let users = Users {
            batch,
            layout,
            rules,
        };
        let (mut links, unions) = users.take_unions(&mut sieve);
        let mut ids = users.read(&mut sieve);
        let (moments, instants) = match self.cells {
            Some(_) => self.times.read_exact(batch, &mut sieve, &mut notes.forms),
            None => (
                self.times.read(batch, &mut sieve, &mut notes.forms),
                Vec::new(),
            ),
        };
        let events = self.read_events(batch, &mut sieve)?;
        let segments = self.read_segments(batch, &mut sieve)?;
        if let Some(cells) = &mut self.cells {
            cells.read(batch, &events, &mut sieve)?;
        }

        // From here on no row fails.
        let mut columns = Vec::new();
        if layout.time.is_some() {
            let rows = (&ids, &events[..], &moments[..]);
            columns.push(self.days.read(rows, &sieve, rules, &mut notes.covers)?);
            if rules.targets.has_buckets() {
                columns.push(self.read_buckets(batch, &events, &sieve)?);
            }
            notes.evidence = self.times.evidence(batch, &sieve, self.file);
        }
        columns.extend(segments);
        if let Some(cells) = &self.cells {
            cells.note_columns(&ids, &columns[0]);
        }
        for row in
            (self.screen.as_mut()).map_or(Ok(Vec::new()), |it| it.rows(&ids, &moments, &sieve))?
        {
            sieve.remove(row);
            notes.forgotten += 1;
            if layout.time.is_some() && columns[0][row] != NO_TARGET {
                notes.covers.push((
                    columns[0][row],
                    Cover {
                        forgotten: 1,
                        ..Cover::default()
                    },
                ));
            }
        }
        if rules.import.dry_run {
            notes.take_samples((&ids, &events, &moments), &sieve, |row, sample| {
                self.cells
                    .iter()
                    .for_each(|cells| cells.describe(batch, row, sample));
            });
        }
        let targets = columns.len();
        if let Some(cells) = &mut self.cells {
            let piles = cells.piles((&events, &columns[0]), &instants, &sieve);
            if piles.iter().any(|pile| *pile != NO_TARGET) {
                let with_rows = self.days.number(Target::WithRows, &rules.targets)?;
                for (day, pile) in columns[0].iter_mut().zip(&piles) {
                    *day = if *pile == NO_TARGET { *day } else { with_rows };
                }
                columns.push(piles);
                columns.extend(cells.words(batch, &moments, &instants));
            }
        }
        let mut guests = Vec::new();
        for row in std::mem::take(&mut sieve.guests) {
            if sieve.remove(row) {
                notes.guests += 1;
                guests.extend(columns[targets..].iter().map(|column| column[row]));
            }
        }
        users.add_links(&moments, &sieve, &mut links);
        if let Some(screen) = &self.screen {
            links = screen.links(links)?;
        }
        sieve.keep(&mut ids.codes);
        columns.iter_mut().for_each(|column| sieve.keep(column));
        notes.rows = ids.len() as u64 + unions + notes.guests;
        notes.count_faults(batch, sieve, layout, self.file);
        let rows = Rows {
            width: columns.len(),
            kept_words: columns.len() - targets,
            targets: interleave(columns),
            ids,
        };
        Ok(Mapped {
            rows,
            guests,
            links,
            notes,
        })
    }

    fn check_late_user(&self, batch: &Batch) -> Result<(), Failure> {
        let Some((late, user)) = self.layout.late_user.zip(self.layout.user) else {
            return Ok(());
        };
        let mut scratch = Vec::new();
        match (0..batch.rows).find(|&row| !batch.cell(late, row, &mut scratch).is_empty()) {
            Some(row) => Err(Failure::Layout(
                format!(
                    "{:?} was taken for the user, but line {} also has a user id",
                    excerpt(self.layout.name(user).as_bytes()),
                    batch.line(row)
                ),
                Some(Setting::User),
            )),
            None => Ok(()),
        }
    }

    /// The number of each row's event. A call that is no activity, such as `identify`, has none.
    fn read_events(&mut self, batch: &Batch, sieve: &mut Sieve) -> Result<Vec<u32>, Failure> {
        let Some(column) = self.layout.event else {
            return Ok(Vec::new());
        };
        let targets = &self.rules.targets;
        let mut events = self
            .events
            .read(batch, column, sieve, |name| targets.event(name))?;
        if events.contains(&NO_TARGET) {
            for row in (0..batch.rows).filter(|&row| events[row] == NO_TARGET) {
                sieve.reject(row, column, "is empty".into());
            }
        }
        if let Some(call) = self.layout.call {
            let (silent, mut scratch) = (self.layout.preset.silent_calls, Vec::new());
            for (row, event) in events.iter_mut().enumerate() {
                let call = id::trim(batch.cell(call, row, &mut scratch));
                if silent.iter().any(|silent| silent.as_bytes() == call) {
                    *event = NO_TARGET;
                }
            }
        }
        Ok(events)
    }

    fn read_segments(
        &mut self,
        batch: &Batch,
        sieve: &mut Sieve,
    ) -> Result<Vec<Vec<u32>>, Failure> {
        let segments = self.layout.segments.iter().zip(&mut self.segments);
        let read = segments.map(|((name, column), names)| {
            let target = |value: &str| {
                self.rules
                    .targets
                    .number(Segment(keys::segment(name, value)))
            };
            names.read(batch, *column, sieve, target)
        });
        read.collect()
    }

    fn read_buckets(
        &mut self,
        batch: &Batch,
        events: &[u32],
        sieve: &Sieve,
    ) -> Result<Vec<u32>, Failure> {
        let (targets, zone) = (&self.rules.targets, &self.rules.settings.zone);
        let widths = targets.bucket_widths();
        let mut buckets = vec![NO_TARGET; batch.rows];
        for row in sieve.rows() {
            if let Some(&width) = widths.get(&events[row])
                && let Some(instants) = self.times.instants(batch, row)
            {
                let starts = instants.map(|second| zone.bucket(second, width));
                buckets[row] = self.days.number(Bucket(events[row], starts), targets)?;
            }
        }
        Ok(buckets)
    }
}

/// The ids, events and moments of a batch's rows.
type Columns<'a> = (&'a Ids, &'a [u32], &'a [Moment]);

fn interleave(mut columns: Vec<Vec<u32>>) -> Vec<u32> {
    if columns.len() < 2 {
        return columns.pop().unwrap_or_default();
    }
    let mut rows = vec![0; columns[0].len() * columns.len()];
    for (index, column) in columns.iter().enumerate() {
        let cells = rows
            .chunks_exact_mut(columns.len())
            .map(|row| &mut row[index]);
        cells.zip(column).for_each(|(cell, &target)| *cell = target);
    }
    rows
}
