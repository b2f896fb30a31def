//! Numbers the bitmaps that an import writes, so that a row can name one in four bytes.

use bitshelf::{Key, View};
use foldhash::HashMap;
use parking_lot::Mutex;

use crate::calendar::Day;
use crate::import::fault::{Failure, Setting};
use crate::store::{EventRecord, keys};
use crate::{Error, Result};

/// Fills the places of targets that a row lacks.
pub const NO_TARGET: u32 = u32::MAX;

const MOST_EVENTS: usize = 100_000;
/// About what a target takes in memory before it has many users.
const TARGET_BYTES: usize = 256;
const LEAST_TARGETS: usize = 100_000;

/// A bitmap to write. While the order of day and month is open, a row has a target under each.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Target {
    Day(u32, [Day; 2]),
    Bucket(u32, [i64; 2]),
    Segment(Key),
    /// The users of all rows that are kept. The writer puts them into their days.
    WithRows,
}

/// Shared by all threads, each of which asks once for a number and then remembers it.
pub struct Targets {
    /// The seconds in a bucket, by the number of each event that keeps them.
    bucket_widths: HashMap<u32, i64>,
    events: Mutex<Numbered<String>>,
    targets: Mutex<Numbered<Target>>,
}

struct Numbered<T> {
    items: Vec<T>,
    numbers: HashMap<T, u32>,
    most: usize,
}

impl<T: Clone + Eq + std::hash::Hash> Numbered<T> {
    fn new(most: usize) -> Self {
        Numbered {
            items: Vec::new(),
            numbers: HashMap::default(),
            most,
        }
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
    pub fn new(view: &View, memory: usize) -> Result<Targets> {
        let (mut events, mut bucket_widths) = (Numbered::new(MOST_EVENTS), HashMap::default());
        for event in keys::events_with(view, keys::POLICY)? {
            if let Some(width) = EventRecord::load(view, &event)?.policy.buckets {
                bucket_widths.extend(events.number(event).zip(Some(width.seconds())));
            }
        }
        let most = (memory / TARGET_BYTES).clamp(LEAST_TARGETS, 1 << 30);
        Ok(Targets {
            bucket_widths,
            events: Mutex::new(events),
            targets: Mutex::new(Numbered::new(most)),
        })
    }

    pub fn has_buckets(&self) -> bool {
        !self.bucket_widths.is_empty()
    }

    pub fn bucket_widths(&self) -> &HashMap<u32, i64> {
        &self.bucket_widths
    }

    pub fn event(&self, name: &str) -> Result<u32, Failure> {
        self.events.lock().number(name.to_owned()).ok_or_else(|| {
            let problem = "the log names more than 100,000 events; is it the right column?";
            Failure::Layout(problem.into(), Some(Setting::Event))
        })
    }

    pub fn number(&self, target: Target) -> Result<u32, Failure> {
        let mut targets = self.targets.lock();
        let (what, limit) = (
            "the number of bitmaps that one import writes with this much memory",
            targets.most as u64,
        );
        Ok(targets
            .number(target)
            .ok_or(Error::TooLarge { what, limit })?)
    }

    pub fn count(&self) -> usize {
        self.targets.lock().items.len()
    }

    /// The memory that the targets take, apart from their users.
    pub fn bytes(&self) -> usize {
        self.count() * TARGET_BYTES / 2
    }

    pub fn target(&self, number: usize) -> Target {
        self.targets.lock().items[number].clone()
    }

    pub fn event_name(&self, number: u32) -> String {
        self.events.lock().items[number as usize].clone()
    }
}
