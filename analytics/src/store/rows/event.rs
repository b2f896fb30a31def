//! Finds the stored rows of an event's days, and refuses days whose rows do not tell all that happened.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bitshelf::{Key, RowChunk, StoredRows, View};
use foldhash::HashMap;
use parking_lot::Mutex;

use super::breakdown::Breakdowns;
use super::inherited::Inherited;
use super::{Filter, Holding, Kept, Need, Picker, Who, column, offsets_picked, page_spans};
use crate::calendar::{Day, Span};
use crate::store::origins::{Origin, Stamp};
use crate::store::{DayKey, DayState, History};
use crate::{Error, Result};

/// The rows of one event in one view. It remembers what it has opened.
pub(crate) struct EventRows {
    pub view: View,
    pub event: String,
    pub kept: Option<Kept>,
    states: BTreeMap<Day, DayState>,
    /// Set until the event's first write in this format.
    inherited: Option<Inherited>,
    opened: Mutex<HashMap<Holding, Held>>,
    /// The days whose rows have been found to have the users of their bitmap.
    in_step: Mutex<BTreeSet<Day>>,
    pub(super) users_by_value: Breakdowns<Vec<u64>>,
    pub(super) totals_by_value: Breakdowns<i128>,
}

/// The rows of one [`Holding`].
#[derive(Clone)]
pub(crate) struct Held {
    pub holding: Holding,
    pub users: StoredRows,
    pub guests: StoredRows,
}

impl Held {
    pub fn of(&self, who: Who) -> &StoredRows {
        match who {
            Who::Users => &self.users,
            Who::Guests => &self.guests,
        }
    }

    fn chunks(&self) -> impl Iterator<Item = bitshelf::Result<RowChunk>> {
        (Who::BOTH.into_iter()).flat_map(|who| self.of(who).chunks(0..=u64::MAX))
    }
}

impl EventRows {
    pub fn load(view: &View, history: &History) -> Result<Arc<EventRows>> {
        let event = &history.event;
        let inherited = Inherited::load(view, event)?;
        Ok(Arc::new(EventRows {
            view: view.duplicate(),
            event: event.clone(),
            kept: Kept::load(view, event)?,
            states: match &inherited {
                Some(inherited) => inherited.states(history),
                None => DayState::all(view, event)?,
            },
            inherited,
            opened: Mutex::default(),
            in_step: Mutex::default(),
            users_by_value: Breakdowns::default(),
            totals_by_value: Breakdowns::default(),
        }))
    }

    pub fn state(&self, day: Day) -> DayState {
        self.states.get(&day).copied().unwrap_or_default()
    }

    /// How new the rows of each day and origin are.
    pub fn stamps(&self, history: &History) -> Result<BTreeMap<(Day, Origin), Stamp>> {
        match &self.inherited {
            Some(inherited) => Ok(inherited.stamps(history)),
            None => Stamp::within(&self.view, &self.event, Span::SUPPORTED),
        }
    }

    /// A picker of the rows that pass any of `filters`.
    pub fn picker(&self, filters: &[&Filter], needs: Vec<Need>) -> Result<Arc<Picker>> {
        Picker::new(&self.event, self.kept.as_ref(), filters, needs).map(Arc::new)
    }

    /// The rows of `span`, each once, or an error if they are not all there.
    pub fn of_span(&self, history: &History, span: Span, picker: &Picker) -> Result<Vec<Held>> {
        self.gather(history, span, picker, true)
    }

    /// Like [`of_span`](Self::of_span), but a dropped row may be in two of them.
    pub fn covering(&self, history: &History, span: Span, picker: &Picker) -> Result<Vec<Held>> {
        self.gather(history, span, picker, false)
    }

    fn gather(
        &self,
        history: &History,
        span: Span,
        picker: &Picker,
        once: bool,
    ) -> Result<Vec<Held>> {
        let mut holdings = Vec::new();
        if history.lost.last_in(span).is_some() {
            let archive = &history.record.archive;
            let dropped = if once {
                archive.tiles(span)
            } else {
                archive.cover(span)
            };
            holdings = dropped.ok_or_else(|| history.dropped())?;
        }
        let days = history.kept_in(span);
        let is_answered = |day: Day| self.is_whole(history, day);
        if !(days
            .iter()
            .map(|day| day.day)
            .chain(history.lost.days_in(span)))
        .all(is_answered)
        {
            return Err(picker.not_kept(self.last_lacking(history, picker)?));
        }
        for day in days {
            if !self.is_in_step(history, day)? {
                let key = day.key.to_string();
                return Err(Error::WrittenDirectly { key });
            }
            holdings.push(Holding::Day(day.day));
        }
        holdings
            .into_iter()
            .map(|it| self.open(history, it))
            .collect()
    }

    /// Fails if `picker` has met a row that lacks what it needs.
    pub fn check(&self, history: &History, picker: &Picker) -> Result<()> {
        match picker.has_met_lack() {
            true => Err(picker.not_kept(self.last_lacking(history, picker)?)),
            false => Ok(()),
        }
    }

    fn is_whole(&self, history: &History, day: Day) -> bool {
        let state = self.state(day);
        state.is_whole && (state.has_summaries || !history.lost.holds(day))
    }

    /// Whether the rows of a day have the users of its bitmap, which anyone may write to.
    pub fn is_in_step(&self, history: &History, day: &DayKey) -> Result<bool> {
        if self.state(day.day).checked == day.info.version || self.in_step.lock().contains(&day.day)
        {
            return Ok(true);
        }
        let held = self.open(history, Holding::Day(day.day))?;
        let is_in_step = have_same_users(&self.view, &held.users, &day.key)?;
        self.in_step.lock().extend(is_in_step.then_some(day.day));
        Ok(is_in_step)
    }

    pub fn open(&self, history: &History, holding: Holding) -> Result<Held> {
        if let Some(held) = self.opened.lock().get(&holding) {
            return Ok(held.clone());
        }
        let stored = |who| self.view.rows(holding.rows(&self.event, who));
        let held = Held {
            users: match &self.inherited {
                Some(inherited) => inherited.in_memory(&self.view, history, holding)?,
                None => stored(Who::Users)?,
            },
            guests: stored(Who::Guests)?,
            holding,
        };
        self.opened.lock().insert(holding, held.clone());
        Ok(held)
    }

    /// Everything that has rows, newest first, with the last day that it holds.
    fn holdings(&self, history: &History) -> Vec<(Day, Holding)> {
        let days = history
            .days
            .iter()
            .rev()
            .map(|it| (it.day, Holding::Day(it.day)));
        let dropped = history.record.archive.holdings().into_iter();
        let dropped = dropped.filter_map(|(span, it)| Some((history.lost.last_in(span)?, it)));
        let mut all = Vec::from_iter(days.chain(dropped));
        all.sort_by_key(|(day, _)| std::cmp::Reverse(*day));
        all
    }

    /// The last day that cannot answer `picker`. Whoever is refused wants to know from when all is well.
    fn last_lacking(&self, history: &History, picker: &Picker) -> Result<Option<Day>> {
        let days = history.days.iter().map(|day| day.day);
        let days = days.chain(history.lost.days_in(Span::SUPPORTED));
        let last = days.filter(|day| !self.is_whole(history, *day)).max();
        for (day, holding) in self.holdings(history) {
            if Some(day) <= last {
                break;
            }
            for chunk in self.open(history, holding)?.chunks() {
                let chunk = chunk?;
                if picker.try_pick(&chunk, chunk.all()).is_none() {
                    return Ok(Some(day));
                }
            }
        }
        Ok(last)
    }

    /// Whether some row has a value in a property.
    pub fn has_value(&self, history: &History, property: &str, value: &str) -> Result<bool> {
        let stored = column::property(property);
        for (_, holding) in self.holdings(history) {
            for chunk in self.open(history, holding)?.chunks() {
                if chunk?
                    .column(&stored)
                    .and_then(|it| it.value_of(value))
                    .is_some()
                {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// The values that rows have in a property, or more than `most` of them. No value is the empty text.
    ///
    /// They are listed nowhere else, so that a value is gone once its users have been forgotten.
    pub fn values(
        &self,
        history: &History,
        property: &str,
        most: usize,
    ) -> Result<BTreeSet<String>> {
        let (stored, mut values) = (column::property(property), BTreeSet::new());
        if !self
            .kept
            .iter()
            .any(|kept| kept.properties.contains_key(property))
        {
            return Ok(values);
        }
        for (_, holding) in self.holdings(history) {
            for chunk in self.open(history, holding)?.chunks() {
                let chunk = chunk?;
                let Some(cells) = chunk.column(&stored) else {
                    continue;
                };
                for text in cells.texts() {
                    if !values.contains(text) {
                        values.insert(text.to_owned());
                    }
                }
                if values.len() > most {
                    return Ok(values);
                }
            }
        }
        Ok(values)
    }
}

/// Whether exactly the users of a bitmap have rows.
pub(crate) fn have_same_users(view: &View, rows: &StoredRows, bitmap: &Key) -> Result<bool> {
    let Some(info) = view.info(bitmap)? else {
        return Ok(rows.is_empty());
    };
    let (spans, rows) = (page_spans([rows]), rows.clone());
    let users = view.computed_offsets(info.per_user, &spans, move |span, offsets| {
        offsets_picked(&rows, span, |_, all| all, offsets)
    })?;
    Ok(view.count(users ^ bitmap)? == 0)
}
