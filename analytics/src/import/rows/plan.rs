//! Which events of an import keep rows and with which columns, and what its workers have found of them.

use std::collections::BTreeMap;
use std::sync::Arc;

use bitshelf::{IdMode, View};
use foldhash::HashMap;
use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_64;

use crate::import::Import;
use crate::import::fault::Failure;
use crate::import::layout::{Layout, Wanted};
use crate::import::map::Marks;
use crate::store::History;
use crate::store::rows::{Kept, Who};
use crate::{Result, Setting, grouped};

/// About what a distinct text takes besides its bytes, twice over: as a key, and in the list.
const TEXT_BYTES: usize = 96;
/// The least room for the texts of all properties.
const LEAST_TEXT_BYTES: usize = 16 << 20;
/// A property with more values holds something like addresses, which may well look alike.
const FEW_VALUES: usize = 250;

pub(in crate::import) struct Plan {
    /// The columns that were asked for, and then those that any event remembers.
    pub wanted: Vec<Wanted>,
    /// Whether every column is to be kept.
    pub keeps_all: bool,
    /// What the import was asked to keep, apart from those further columns.
    pub(super) asked: Kept,
    /// What each event kept before.
    earlier: BTreeMap<String, Kept>,
    before: View,
    user_words: usize,
    most_text_bytes: usize,
    pub(super) found: Mutex<Found>,
}

#[derive(Default)]
pub(super) struct Found {
    /// The last of them may still be being read.
    pub files: Vec<FileCells>,
    ended_files: usize,
    pub piles: Vec<Pile>,
    /// The piles of the file that is being read.
    open_piles: HashMap<Pile, u32>,
    /// By property.
    pub texts: BTreeMap<String, Texts>,
    text_bytes: usize,
    /// By column of amounts.
    pub marks: BTreeMap<String, Marks>,
    pub most_places: BTreeMap<String, u8>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Pile {
    pub file: usize,
    /// The number of the target that has its event and day.
    pub target: u32,
    pub who: Who,
    pub is_untimed: bool,
}

/// The texts of one property. Number 0 is no value, and number `n` the text at `n - 1`.
#[derive(Default)]
pub(super) struct Texts {
    pub list: Vec<String>,
    numbers: HashMap<String, u32>,
}

pub(super) struct FileCells {
    pub shape: Arc<Shape>,
    /// For each of the shape's columns, whether any row has a value in it.
    pub has_values: Vec<bool>,
    /// For each of them that holds amounts, a hash of every row's user and amount.
    pub digests: Vec<u64>,
}

/// The words of one file's rows: the user, two for the time, one for each property, two for each
/// amount, and two each for the row's id and the hash of its record.
pub(super) struct Shape {
    /// One with mapped ids, and two with direct ones.
    pub user_words: usize,
    pub columns: Vec<ShapeColumn>,
    pub has_ids: bool,
    /// Names the kind of file, if records are hashed. Those of two kinds cannot be compared.
    pub record_kind: Option<u64>,
}

pub(super) struct ShapeColumn {
    pub name: String,
    pub is_amount: bool,
    /// Whether every event keeps it. Otherwise only those do that remember it.
    pub is_asked: bool,
    /// Whether the file is known to have it, as a table's header says, even if all its cells are empty.
    pub is_listed: bool,
    /// The amounts whose currency it names. An event that keeps one of those keeps it too.
    pub currency_of: Vec<String>,
}

impl Shape {
    pub fn words(&self) -> usize {
        let columns = self.columns.iter().map(|it| 1 + usize::from(it.is_amount));
        let hashes = usize::from(self.has_ids) + usize::from(self.record_kind.is_some());
        self.user_words + 2 + columns.sum::<usize>() + 2 * hashes
    }
}

/// Which rows of one event are kept.
#[derive(Clone, Copy)]
pub(super) struct Keeps {
    pub timed: bool,
    pub untimed: bool,
}

impl Plan {
    pub fn new(import: &Import, before: &View, ids: IdMode) -> Result<Plan> {
        let mut plan = Plan {
            wanted: Vec::new(),
            keeps_all: import.properties.iter().any(|it| it.trim() == "*"),
            asked: Kept::default(),
            earlier: BTreeMap::new(),
            before: before.duplicate(),
            user_words: 1 + usize::from(ids == IdMode::Direct),
            most_text_bytes: (import.memory / 2).max(LEAST_TEXT_BYTES),
            found: Mutex::default(),
        };
        plan.asked.is_counted = import.count || import.guests || import.event_id.is_some();
        // Programs used to name the properties that they filter by together, as `country+platform`.
        let properties = import.properties.iter().flat_map(|it| it.split('+'));
        let properties = properties
            .filter(|it| it.trim() != "*")
            .map(|it| (it, false));
        for (written, is_amount) in properties.chain(import.sums.iter().map(|it| (&**it, true))) {
            let (name, source) = written.split_once('=').unwrap_or((written, written));
            let (name, source) = (Kept::column_name(name)?, Kept::column_name(source)?);
            let sources = &mut plan.asked.keep(name, is_amount)?.sources;
            sources.extend((name != source).then(|| source.to_owned()));
            plan.want(name, source, is_amount, false);
        }
        for event in Kept::events(before)? {
            let kept = Kept::load(before, &event)?.unwrap_or_default();
            for is_amount in [false, true] {
                for (name, column) in kept.columns(is_amount) {
                    for source in column.sources.iter().rev().chain([name]) {
                        plan.want(name, source, is_amount, true);
                    }
                }
            }
            plan.earlier.insert(event, kept);
        }
        Ok(plan)
    }

    fn want(&mut self, name: &str, source: &str, is_sum: bool, is_optional: bool) {
        let mut same = (self.wanted.iter()).filter(|it| it.name == name && it.is_sum == is_sum);
        if !same.any(|it| it.source == source || (is_optional && !it.is_optional)) {
            let (name, source) = (name.to_owned(), source.to_owned());
            self.wanted.push(Wanted {
                name,
                source,
                is_sum,
                is_optional,
            });
        }
    }

    /// An event that has only days stays so until it is asked for more.
    pub(super) fn keeps(&self, event: &str) -> Result<Keeps> {
        let (is_asked, kept) = (
            self.keeps_all || self.asked.keeps_untimed(),
            self.earlier.get(event),
        );
        Ok(Keeps {
            timed: is_asked
                || kept.is_some()
                || History::load(&self.before, event)?.span().is_none(),
            untimed: is_asked || kept.is_some_and(Kept::keeps_untimed),
        })
    }

    pub(super) fn is_kept(&self, event: &str, column: &ShapeColumn) -> bool {
        let kept = self.earlier.get(event);
        column.is_asked
            || kept.is_some_and(|it| {
                it.columns(column.is_amount).contains_key(&column.name)
                    || column
                        .currency_of
                        .iter()
                        .any(|sum| it.amounts.contains_key(sum))
            })
    }

    /// The number and the shape of the file that is being read.
    pub(super) fn open_file(&self, layout: &Layout) -> (usize, Arc<Shape>) {
        let found = &mut *self.found.lock();
        if found.files.len() == found.ended_files {
            let column = |kept: &crate::import::layout::Kept| ShapeColumn {
                name: kept.name.clone(),
                is_amount: kept.is_sum,
                is_asked: (self.keeps_all && !kept.is_sum)
                    || self.asked.columns(kept.is_sum).contains_key(&kept.name)
                    || kept
                        .currency_of
                        .iter()
                        .any(|sum| self.asked.amounts.contains_key(sum)),
                currency_of: kept.currency_of.clone(),
                is_listed: layout.is_listed(kept.column),
            };
            let kind = format!("{} {:?}", layout.format, layout.kind.names);
            let shape = Shape {
                user_words: self.user_words,
                columns: layout.kept.iter().map(column).collect(),
                has_ids: layout.event_id.is_some(),
                record_kind: layout.hashes_records.then(|| xxh3_64(kind.as_bytes())),
            };
            found.files.push(FileCells {
                has_values: vec![false; shape.columns.len()],
                digests: vec![0; shape.columns.len()],
                shape: Arc::new(shape),
            });
        }
        (
            found.ended_files,
            found.files[found.ended_files].shape.clone(),
        )
    }

    /// Refuses a file whose amounts could be read in two ways, and notes their decimal mark in its kind.
    /// No worker may be running.
    pub fn end_file(&self, file: &str, layout: &mut Layout) -> Result<()> {
        self.open_file(layout);
        let found = &mut *self.found.lock();
        found.ended_files += 1;
        found.open_piles.clear();
        let assumed = layout.kind.mark();
        let mut check = |(column, marks): (&String, &mut Marks)| {
            if !layout.kept.iter().any(|it| it.currency_of.contains(column)) {
                marks.check_symbols(column)?;
            }
            if let Some(shown) = marks.end_file(column, assumed)? {
                layout.kind.marks[shown as usize] = true;
            }
            Ok::<_, Failure>(())
        };
        (found.marks.iter_mut().try_for_each(&mut check)).map_err(|failure| failure.in_file(file))
    }

    /// For each column of amounts in a file, a hash of its cells.
    pub fn amount_digests(&self, file: usize) -> BTreeMap<String, u64> {
        let cells = &self.found.lock().files[file];
        let each = cells.shape.columns.iter().zip(&cells.digests);
        let amounts = each.filter(|(column, _)| column.is_amount && column.is_asked);
        amounts
            .map(|(column, digest)| (column.name.clone(), *digest))
            .collect()
    }

    /// The values of the properties that have few, each as `NAME=VALUE`.
    pub fn few_values(&self) -> Vec<String> {
        let texts = &self.found.lock().texts;
        let few = texts
            .iter()
            .filter(|(_, texts)| texts.list.len() <= FEW_VALUES);
        let values = few.flat_map(|(name, texts)| {
            texts
                .list
                .iter()
                .map(move |value| format!("{name}={value}"))
        });
        values.collect()
    }

    pub(super) fn pile_number(&self, pile: Pile) -> u32 {
        let found = &mut *self.found.lock();
        *found.open_piles.entry(pile).or_insert_with(|| {
            found.piles.push(pile);
            found.piles.len() as u32 - 1
        })
    }

    /// The place of a text in the list of its property.
    pub(super) fn text_place(&self, property: &str, text: &str) -> Result<u32, Failure> {
        let found = &mut *self.found.lock();
        if !found.texts.contains_key(property) {
            found.texts.insert(property.to_owned(), Texts::default());
        }
        let texts = found.texts.get_mut(property).expect("it was just added");
        if let Some(place) = texts.numbers.get(text) {
            return Ok(*place);
        }
        found.text_bytes += TEXT_BYTES + 2 * text.len();
        if found.text_bytes > self.most_text_bytes {
            let values = grouped(texts.list.len() as u64);
            let problem = format!(
                "the property {property:?} has more than {values} values, which is all that one import \
                 holds in this much memory; import fewer files at a time"
            );
            return Err(Failure::Layout(problem, None));
        }
        texts
            .numbers
            .insert(text.to_owned(), texts.list.len() as u32);
        texts.list.push(text.to_owned());
        Ok(texts.list.len() as u32 - 1)
    }

    /// Whether a property or an amount that no row has is no mistake: other events have had it, and
    /// those of this import never. A field that has been renamed must not turn into zeros.
    pub fn may_lack(
        &self,
        name: &str,
        setting: Setting,
        is_imported: impl Fn(&str) -> bool,
    ) -> bool {
        let has_had = |kept: &Kept| {
            kept.columns(setting == Setting::Sum)
                .get(name)
                .is_some_and(|it| it.has_values)
        };
        let mut events = self
            .earlier
            .iter()
            .filter(|(_, kept)| has_had(kept))
            .peekable();
        matches!(setting, Setting::Property | Setting::Sum)
            && events.peek().is_some()
            && events.all(|(event, _)| !is_imported(event))
    }
}
