//! Turns the rows of a batch into words: their times, and the cells of the columns that are kept.

use std::sync::Arc;

use bitshelf::Cells;
use bitshelf_input::Batch;
use xxhash_rust::xxh3::xxh3_64;

use super::plan::{Keeps, Pile, Plan, Shape};
use crate::calendar::Day;
use crate::id;
use crate::import::fault::Failure;
use crate::import::ids::{Ids, mix};
use crate::import::layout::Layout;
use crate::import::map::{Marks, Moment, NO_TARGET, Names, Packed, Rules, Sample, Sieve, amounts};
use crate::store::rows::{NO_TIME, Who};
use crate::time::MICROS_PER_SECOND;

/// The low bits of a packed time. They hold the seconds by which the other order of day and month
/// would move it within its day, as a clock change does.
const SHIFT_BITS: u32 = 20;

/// Each worker thread has one, which remembers what it has looked up.
pub(in crate::import) struct CellMapper<'a> {
    plan: &'a Plan,
    layout: &'a Layout,
    rules: &'a Rules<'a>,
    file: usize,
    shape: Arc<Shape>,
    /// By column, like `cells`.
    names: Vec<Names>,
    /// By the number of an event: which of its rows it keeps, and which columns.
    events: Vec<Option<(Keeps, Vec<bool>)>>,
    /// By target, and then by whether the rows are guests' and have a bare date.
    piles: Vec<[u32; 4]>,
    /// Of the batch that was read last.
    cells: Vec<Column>,
}

enum Column {
    /// Each row's place among the texts of its property, or [`NO_TARGET`] for none.
    Texts(Vec<u32>),
    Amounts(Vec<Packed>),
}

/// A row's instant under each order of day and month, as one word.
fn pack_time(days: [Day; 2], instants: [i64; 2]) -> u64 {
    if instants[0] == NO_TIME {
        return NO_TIME as u64;
    }
    let [a, b] =
        [0, 1].map(|order| instants[order] - days[order].first_second() * MICROS_PER_SECOND);
    let shift = if a == b {
        0
    } else {
        (b - a) / MICROS_PER_SECOND
    };
    (a << SHIFT_BITS | (shift & ((1 << SHIFT_BITS) - 1))) as u64
}

/// The instant of a row of `day`, once the `order` of day and month is settled.
#[inline(always)]
pub(super) fn unpack_time(packed: u64, day: Day, order: usize) -> i64 {
    if packed as i64 == NO_TIME {
        return NO_TIME;
    }
    let shift = (packed << (64 - SHIFT_BITS)) as i64 >> (64 - SHIFT_BITS);
    (packed as i64 >> SHIFT_BITS) + (day.first_second() + shift * order as i64) * MICROS_PER_SECOND
}

impl<'a> CellMapper<'a> {
    pub fn new(plan: &'a Plan, layout: &'a Layout, rules: &'a Rules<'a>) -> Self {
        let (file, shape) = plan.open_file(layout);
        CellMapper {
            names: shape.columns.iter().map(|_| Names::default()).collect(),
            events: Vec::new(),
            piles: Vec::new(),
            cells: Vec::new(),
            plan,
            layout,
            rules,
            file,
            shape,
        }
    }

    /// Reads the kept columns of a batch whose rows have these events. Rows may fail here.
    pub fn read(
        &mut self,
        batch: &Batch,
        events: &[u32],
        sieve: &mut Sieve,
    ) -> Result<(), Failure> {
        for row in sieve.rows().filter(|row| events[*row] != NO_TARGET) {
            if self
                .events
                .get(events[row] as usize)
                .is_none_or(Option::is_none)
            {
                self.meet_event(events[row])?;
            }
        }
        self.cells.clear();
        for (index, (column, kept)) in self.shape.columns.iter().zip(&self.layout.kept).enumerate()
        {
            if !column.is_amount {
                let place = |text: &str| match id::property(text.as_bytes()).as_deref() {
                    Ok("") | Err(_) => Ok(NO_TARGET),
                    Ok(text) => self.plan.text_place(&column.name, text),
                };
                let places = self.names[index].read(batch, kept.column, sieve, place)?;
                self.cells.push(Column::Texts(places));
                continue;
            }
            // A column that only other events remember may hold anything in this one's rows.
            let is_kept = |row: usize| {
                let event = self
                    .events
                    .get(events[row] as usize)
                    .and_then(Option::as_ref);
                column.is_asked || event.is_some_and(|(_, columns)| columns[index])
            };
            let (mark, mut marks) = (self.rules.import.decimal_mark, Marks::default());
            let read = amounts(
                batch,
                (self.layout, kept.column),
                (mark, &mut marks),
                sieve,
                is_kept,
            );
            self.cells.push(Column::Amounts(read));
            let found = &mut self.plan.found.lock().marks;
            found.entry(column.name.clone()).or_default().merge(marks);
        }
        Ok(())
    }

    #[cold]
    fn meet_event(&mut self, number: u32) -> Result<(), Failure> {
        let (name, number) = (self.rules.targets.event_name(number), number as usize);
        let columns = self
            .shape
            .columns
            .iter()
            .map(|it| self.plan.is_kept(&name, it));
        self.events.resize(self.events.len().max(number + 1), None);
        self.events[number] = Some((self.plan.keeps(&name)?, columns.collect()));
        Ok(())
    }

    /// Notes what the batch says about its columns. `days` are the targets of its rows.
    pub fn note_columns(&self, ids: &Ids, days: &[u32]) {
        let (mut notes, rows) = (Vec::new(), || {
            (0..days.len()).filter(|row| days[*row] != NO_TARGET)
        });
        for cells in &self.cells {
            notes.push(match cells {
                Column::Texts(places) => {
                    (rows().any(|row| places[row] != NO_TARGET).then_some(0), 0)
                }
                Column::Amounts(amounts) => {
                    let present = rows().filter_map(|row| Some((row, amounts[row].unpack()?)));
                    present.fold((None, 0u64), |(most, digest), (row, (_, places))| {
                        let hash = mix(ids.word(ids.codes[row]), amounts[row].hash());
                        (most.max(Some(places)), digest.wrapping_add(hash))
                    })
                }
            });
        }
        let found = &mut *self.plan.found.lock();
        for (index, (column, (places, digest))) in self.shape.columns.iter().zip(notes).enumerate()
        {
            let file = &mut found.files[self.file];
            file.has_values[index] |= places.is_some();
            file.digests[index] = file.digests[index].wrapping_add(digest);
            if let Some(places) = places.filter(|_| column.is_amount) {
                let most = found.most_places.entry(column.name.clone()).or_default();
                *most = places.max(*most);
            }
        }
    }

    /// The pile of each row that is kept, and [`NO_TARGET`] for the others.
    pub fn piles(
        &mut self,
        (events, days): (&[u32], &[u32]),
        instants: &[[i64; 2]],
        sieve: &Sieve,
    ) -> Vec<u32> {
        let mut piles = vec![NO_TARGET; days.len()];
        for row in sieve.rows().filter(|row| days[*row] != NO_TARGET) {
            piles[row] = self.pile(events[row], days[row], Who::Users, instants[row][0]);
        }
        for &row in sieve
            .guests
            .iter()
            .filter(|row| piles[**row] != NO_TARGET)
            .collect::<Vec<_>>()
        {
            piles[row] = self.pile(events[row], days[row], Who::Guests, instants[row][0]);
        }
        piles
    }

    #[inline(always)]
    fn pile(&mut self, event: u32, target: u32, who: Who, instant: i64) -> u32 {
        let (at, is_untimed) = (target as usize, instant == NO_TIME);
        let place = who as usize * 2 + usize::from(is_untimed);
        if let Some(known) = self
            .piles
            .get(at)
            .map(|it| it[place])
            .filter(|it| *it != NO_TARGET)
        {
            return known;
        }
        let keeps = self.events[event as usize]
            .as_ref()
            .map(|(keeps, _)| *keeps);
        if !keeps.is_some_and(|keeps| {
            if is_untimed {
                keeps.untimed
            } else {
                keeps.timed
            }
        }) {
            return NO_TARGET;
        }
        let file = self.file;
        self.piles
            .resize(self.piles.len().max(at + 1), [NO_TARGET; 4]);
        self.piles[at][place] = self.plan.pile_number(Pile {
            file,
            target,
            who,
            is_untimed,
        });
        self.piles[at][place]
    }

    /// Adds what is kept of a row to its sample.
    pub fn describe(&self, batch: &Batch, row: usize, sample: &mut Sample) {
        let Some((_, is_kept)) = &self.events[sample.event as usize] else {
            return;
        };
        let columns = self.layout.kept.iter().zip(&self.cells).zip(is_kept);
        for ((kept, cells), _) in columns.filter(|(_, is_kept)| **is_kept) {
            let (name, mut scratch) = (kept.name.clone(), Vec::new());
            match cells {
                Column::Amounts(amounts) => sample
                    .amounts
                    .extend(amounts[row].amount().map(|it| (name, it))),
                Column::Texts(_) => {
                    match id::property(batch.cell(kept.column, row, &mut scratch)).as_deref() {
                        Ok("") | Err(_) => {}
                        Ok(value) => sample.properties.push((name, value.to_owned())),
                    }
                }
            }
        }
    }

    /// The words of the batch's rows after their users, by column.
    pub fn words(
        &mut self,
        batch: &Batch,
        moments: &[Moment],
        instants: &[[i64; 2]],
    ) -> Vec<Vec<u32>> {
        fn halves(words: impl Iterator<Item = u64>) -> [Vec<u32>; 2] {
            let (low, high) = words.map(|word| (word as u32, (word >> 32) as u32)).unzip();
            [low, high]
        }
        let times = moments.iter().zip(instants);
        let mut words = Vec::from(halves(
            times.map(|(moment, instants)| pack_time(moment.days, *instants)),
        ));
        for cells in self.cells.drain(..) {
            match cells {
                Column::Texts(places) => words.push(places),
                Column::Amounts(amounts) => words.extend(halves(amounts.iter().map(|it| it.0))),
            }
        }
        if let Some(column) = self.layout.event_id {
            let mut scratch = Vec::new();
            words.extend(halves((0..batch.rows).map(|row| {
                match id::trim(batch.cell(column, row, &mut scratch)) {
                    id if id.is_empty() || id::is_placeholder(id) => Cells::MISSING as u64,
                    // The hash has no seed, so that it is the same in every database.
                    id => xxh3_64(bitshelf::plain_id(id)) >> 1,
                }
            })));
        }
        if self.shape.record_kind.is_some() {
            let hash = |row| {
                batch
                    .hashes
                    .get(row)
                    .map_or(Cells::MISSING as u64, |hash| hash >> 1)
            };
            words.extend(halves((0..batch.rows).map(hash)));
        }
        words
    }
}
