//! Numbers the bitmaps that an import writes, so that a row can name one in four bytes.

use std::collections::HashMap;

use bitshelf::{Key, View};
use parking_lot::Mutex;

use crate::Result;
use crate::calendar::Day;
use crate::id::Reason;
use crate::store::{EventRecord, keys};

/// Fills the places of targets that a row lacks.
pub(super) const NO_TARGET: u32 = u32::MAX;

const MOST_EVENTS: usize = 100_000;
const MOST_TARGETS: usize = 2_000_000;

/// A bitmap to write. While the order of day and month is open, a row has a target under each.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Target {
    Day(u32, [Day; 2]),
    Bucket(u32, [i64; 2]),
    Segment(Key),
}

#[derive(Clone, Copy)]
pub(super) struct Event {
    pub number: u32,
    /// The seconds in a bucket, if the event keeps them.
    pub bucket_width: Option<i64>,
}

/// Shared by all threads, each of which asks once for a number and then remembers it.
pub(super) struct Targets {
    /// Workers hash the ids that the writer looks up, so all use this one.
    pub hasher: foldhash::quality::RandomState,
    /// The most targets that a row has: its day, perhaps a bucket, and its segments.
    pub per_row: usize,
    bucket_widths: HashMap<String, i64>,
    events: Mutex<Numbered<String>>,
    targets: Mutex<Numbered<Target>>,
}

struct Numbered<T> {
    items: Vec<T>,
    numbers: foldhash::HashMap<T, u32>,
    most: usize,
}

impl<T: Clone + Eq + std::hash::Hash> Numbered<T> {
    fn new(most: usize) -> Mutex<Self> {
        Mutex::new(Numbered {
            items: Vec::new(),
            numbers: Default::default(),
            most,
        })
    }

    fn number(&mut self, item: T) -> Option<u32> {
        if let Some(&number) = self.numbers.get(&item) {
            return Some(number);
        }
        let number = (self.items.len() < self.most).then_some(self.items.len() as u32)?;
        self.items.push(item.clone());
        self.numbers.insert(item, number);
        Some(number)
    }
}

impl Targets {
    pub fn new(view: &View, segments: usize) -> Result<Targets> {
        let mut bucket_widths = HashMap::new();
        for event in keys::events_with(view, keys::POLICY)? {
            if let Some(width) = EventRecord::load(view, &event)?.policy.buckets {
                bucket_widths.insert(event, width.seconds());
            }
        }
        Ok(Targets {
            hasher: Default::default(),
            per_row: 1 + usize::from(!bucket_widths.is_empty()) + segments,
            bucket_widths,
            events: Numbered::new(MOST_EVENTS),
            targets: Numbered::new(MOST_TARGETS),
        })
    }

    pub fn event(&self, name: &str) -> Result<Event, Reason> {
        let number = self.events.lock().number(name.to_owned());
        Ok(Event {
            number: number.ok_or("names more than 100,000 events; is it the right column?")?,
            bucket_width: self.bucket_widths.get(name).copied(),
        })
    }

    pub fn number(&self, target: Target) -> Result<u32, Reason> {
        let number = self.targets.lock().number(target);
        number.ok_or("needs more than 2,000,000 bitmaps; import it in parts")
    }

    pub fn count(&self) -> usize {
        self.targets.lock().items.len()
    }

    pub fn target(&self, number: usize) -> Target {
        self.targets.lock().items[number].clone()
    }

    pub fn event_name(&self, number: u32) -> String {
        self.events.lock().items[number as usize].clone()
    }

    /// The key of a target when dates are read in the order with this index.
    pub fn key(&self, target: &Target, order: usize) -> Key {
        match target {
            Target::Day(event, days) => keys::day(&self.event_name(*event), days[order]),
            Target::Bucket(event, starts) => keys::bucket(&self.event_name(*event), starts[order]),
            Target::Segment(key) => key.clone(),
        }
    }
}

impl Target {
    /// Whether the order of day and month decides its key.
    pub fn is_ambiguous(&self) -> bool {
        match self {
            Target::Day(_, [a, b]) => a != b,
            Target::Bucket(_, [a, b]) => a != b,
            Target::Segment(_) => false,
        }
    }
}
