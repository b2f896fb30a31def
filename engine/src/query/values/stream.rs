//! The values of one key, or the totals of several, under evaluation.

use std::ops::RangeInclusive;

use smallvec::SmallVec;

use crate::bitmap::Span;
use crate::bitmap::chunk::Piece;
use crate::bitmap::page::Page;
use crate::bitmap::values::{Choice, Items, Totals};
use crate::query::cursor::Cursor;
use crate::query::node::Node;
use crate::query::stream::Stream;
use crate::query::{NO_PAGE, Plan, Reach};
use crate::{Error, Result};

/// As a set, it is the offsets of `filter` whose totals over `leaves` lie in `range`.
pub struct ValueNode {
    pub leaves: Vec<usize>,
    pub filter: Option<Node>,
    pub range: RangeInclusive<i128>,
}

/// Where its methods take a page number, `None` stands for a whole window of scattered offsets.
pub struct ValueStream {
    keys: Vec<Cursor>,
    filter: Option<Stream>,
    range: RangeInclusive<i128>,
    /// Where it can have results in the window. If nowhere, the inputs are not kept up.
    bounds: Option<Span>,
    totals: Totals,
    choice: Choice,
}

/// The totals in one place, and which of them the filter admits.
pub struct Chosen<'a> {
    pub items: Items<'a>,
    pub choice: &'a mut Choice,
    overflows: &'a [(usize, i128)],
}

impl ValueStream {
    pub fn new(node: &ValueNode) -> Box<Self> {
        Box::new(Self {
            keys: node.leaves.iter().copied().map(Cursor::new).collect(),
            filter: node.filter.as_ref().map(Stream::new),
            range: node.range.clone(),
            bounds: None,
            totals: Totals::default(),
            choice: Choice::default(),
        })
    }

    pub(in crate::query) fn enter(&mut self, plan: &Plan, page: u64) -> Reach {
        let each = self.keys.iter_mut().map(|key| key.enter(plan, page));
        let mut reach = each.fold(Reach::NOWHERE, Reach::or);
        if let Some(filter) = &mut self.filter {
            reach = reach.and(filter.enter(plan, page));
        }
        self.bounds = reach.bounds;
        reach
    }

    pub fn load(&mut self, plan: &Plan, window: Span) -> Result<bool> {
        self.bounds = self.bounds.and_then(|bounds| bounds.overlap(window));
        if self.bounds.is_none() {
            return Ok(false);
        }
        let mut paged = match &mut self.filter {
            Some(filter) => filter.load(plan, window)?,
            None => false,
        };
        for key in &mut self.keys {
            paged |= key.load(plan, window)?;
        }
        Ok(paged)
    }

    pub fn next_page(&mut self, from: u64) -> u64 {
        if self.bounds.is_none() {
            return NO_PAGE;
        }
        let own = self.keys.iter_mut().map(|key| key.seek(from)).min();
        let filter = self.filter.as_mut().map(|filter| filter.next_page(from));
        own.unwrap_or(NO_PAGE).max(filter.unwrap_or(0))
    }

    pub fn page(&mut self, number: u64) -> Option<Page<'_>> {
        match self.compared(Some(number))?.into_members() {
            Piece::Page(_, page) => Some(page).filter(|page| page.encoded_len() > 0),
            Piece::List(_) => None,
        }
    }

    pub fn count(&mut self, number: u64) -> u32 {
        let compared = self.compared(Some(number));
        compared.map_or(0, |compared| compared.choice.count() as u32)
    }

    pub fn list(&mut self) -> &[u64] {
        match self.compared(None).map(Chosen::into_members) {
            Some(Piece::List(list)) => list,
            _ => &[],
        }
    }

    /// The sum of the values that the filter admits. It needs no totals by offset.
    pub fn sum(&mut self, number: Option<u64>) -> i128 {
        let mut sum = 0;
        self.each_key(number, |items, filter, choice| {
            choice.choose(items, filter);
            sum += choice.sum(items);
        });
        sum
    }

    /// Shows `visit` the items of each key, the filter's offsets, and room for a choice.
    pub fn each_key(
        &mut self,
        number: Option<u64>,
        mut visit: impl FnMut(&Items<'_>, Option<Piece<'_>>, &mut Choice),
    ) {
        if let Some((inputs, filter)) = self
            .bounds
            .and_then(|_| inputs(&mut self.keys, &mut self.filter, number))
        {
            for items in &inputs {
                visit(items, filter, &mut self.choice);
            }
        }
    }

    /// The totals that the filter admits. One that is no `i64` is an error.
    pub fn totals(&mut self, number: Option<u64>) -> Result<Option<Chosen<'_>>> {
        let Some(chosen) = self.filtered(number) else {
            return Ok(None);
        };
        let mut overflows = chosen.overflows.iter();
        match overflows.find(|(item, _)| chosen.choice.contains(&chosen.items, *item)) {
            Some((_, total)) => Err(Error::invalid(format!(
                "an offset's values add up to {total}, which does not fit in 64 bits"
            ))),
            None => Ok(Some(chosen)),
        }
    }

    /// Replaces the contents of both lists with the [`totals`](Self::totals) and their offsets.
    pub fn unpack(
        &mut self,
        number: Option<u64>,
        offsets: &mut Vec<u64>,
        values: &mut Vec<i64>,
    ) -> Result<()> {
        offsets.clear();
        values.clear();
        // With nothing to choose, the totals of several keys need not be sliced first.
        if self.bounds.is_some()
            && self.filter.is_none()
            && let Some((inputs, _)) = inputs(&mut self.keys, &mut self.filter, number)
            && inputs.len() > 1
        {
            self.totals.add_up(number, &inputs);
            if self.totals.overflows().is_empty() {
                self.totals.unpack(offsets, values);
                return Ok(());
            }
        }
        if let Some(chosen) = self.totals(number)? {
            chosen.unpack(offsets, values);
        }
        Ok(())
    }

    fn filtered(&mut self, number: Option<u64>) -> Option<Chosen<'_>> {
        self.bounds?;
        let (inputs, filter) = inputs(&mut self.keys, &mut self.filter, number)?;
        let (items, overflows) = match &inputs[..] {
            [only] => (only.clone(), &[][..]),
            _ => {
                self.totals.add_up(number, &inputs);
                self.totals.slice();
                (self.totals.items(), self.totals.overflows())
            }
        };
        self.choice.choose(&items, filter);
        Some(Chosen {
            items,
            choice: &mut self.choice,
            overflows,
        })
    }

    fn compared(&mut self, number: Option<u64>) -> Option<Chosen<'_>> {
        let range = self.range.clone();
        let chosen = self.filtered(number)?;
        let verdicts: Vec<_> = (chosen.overflows.iter())
            .map(|(item, total)| {
                chosen.choice.contains(&chosen.items, *item) && range.contains(total)
            })
            .collect();
        chosen.choice.keep_within(&chosen.items, &range);
        for ((item, _), verdict) in chosen.overflows.iter().zip(verdicts) {
            chosen.choice.put(&chosen.items, *item, verdict);
        }
        Some(chosen)
    }
}

impl<'a> Chosen<'a> {
    fn into_members(self) -> Piece<'a> {
        self.choice.members(&self.items)
    }

    /// Replaces the contents of both lists with the chosen offsets and their totals.
    pub fn unpack(self, offsets: &mut Vec<u64>, values: &mut Vec<i64>) {
        offsets.clear();
        values.clear();
        self.choice.append_values(&self.items, values);
        if !values.is_empty() {
            self.into_members().append_between(0, u64::MAX, offsets);
        }
    }
}

type Inputs<'a> = SmallVec<[Items<'a>; 2]>;

/// The items that the keys have in one place, and the filter's offsets there, unless either has none.
fn inputs<'a>(
    keys: &'a mut [Cursor],
    filter: &'a mut Option<Stream>,
    number: Option<u64>,
) -> Option<(Inputs<'a>, Option<Piece<'a>>)> {
    let inputs: Inputs = keys
        .iter_mut()
        .filter_map(|key| key.items(number))
        .collect();
    inputs.first()?;
    let filter = match filter {
        Some(filter) => Some(filter.piece(number)?),
        None => None,
    };
    Some((inputs, filter))
}
