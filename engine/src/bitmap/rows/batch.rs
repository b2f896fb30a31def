//! Rows as a program writes and reads them: plain vectors, by column.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::schema;
use super::texts::{TextNumbers, renumber};
use crate::base::error::check_limit;
use crate::bitmap::sorted;
use crate::{Error, Result};

/// A batch of rows, by column. All its vectors have one length: writes refuse any other batch, and
/// [`pick`](Self::pick) and [`sort`](Self::sort) may panic on one.
///
/// ```
/// use std::sync::Arc;
/// use bitshelf::{Cells, Rows};
/// let mut rows = Rows { offsets: vec![9, 7], times: vec![100, 250], ..Rows::default() };
/// let texts = Some(Arc::new(vec!["web".to_owned()]));
/// rows.columns.insert("device".into(), Cells { values: vec![0, Cells::MISSING], texts });
/// rows.sort();
/// assert_eq!(rows.offsets, [7, 9]);
/// assert_eq!(rows.columns["device"].text(1), Some("web"));
/// ```
#[derive(Clone, Debug, Default)]
pub struct Rows {
    /// Whose each row is.
    pub offsets: Vec<u64>,
    /// Any numbers, in any unit. They only order the rows of an offset.
    pub times: Vec<i64>,
    /// The other cells, by the name of their column.
    pub columns: BTreeMap<String, Cells>,
}

/// One column of [`Rows`]: integers, or texts.
#[derive(Clone, Debug)]
pub struct Cells {
    /// A value for each row, or [`MISSING`](Self::MISSING).
    pub values: Vec<i64>,
    /// If this is set, the values are indices into it. It need not be sorted, and texts that no
    /// row uses cost nothing.
    pub texts: Option<Arc<Vec<String>>>,
}

impl Cells {
    /// The value of a row that has no such cell.
    pub const MISSING: i64 = i64::MIN;

    /// The text of a row, if it has one.
    pub fn text(&self, row: usize) -> Option<&str> {
        let index = usize::try_from(*self.values.get(row)?).ok()?;
        self.texts.as_ref()?.get(index).map(String::as_str)
    }

    /// Both must be integers, or both texts.
    fn extend(&mut self, other: &Self) {
        let start = self.values.len();
        self.values.extend_from_slice(&other.values);
        let (Some(own), Some(others)) = (&mut self.texts, &other.texts) else {
            return;
        };
        if Arc::ptr_eq(own, others) {
            return;
        }
        let (old, new) = self.values.split_at_mut(start);
        let mut numbers = TextNumbers::default();
        match Arc::get_mut(own).filter(|own| own.len() <= start) {
            Some(own) => numbers = TextNumbers::after(std::mem::take(own)),
            None => renumber(old, own.len(), |index| numbers.number_of(&own[index])),
        }
        renumber(new, others.len(), |index| numbers.number_of(&others[index]));
        *own = Arc::new(numbers.into_texts());
    }
}

impl Rows {
    /// The number of rows.
    pub fn len(&self) -> usize {
        self.offsets.len()
    }

    /// Whether there is no row.
    pub fn is_empty(&self) -> bool {
        self.offsets.is_empty()
    }

    /// Appends rows. A column that one side lacks is missing there, and equal texts get equal values
    /// if they had them on each side. It refuses a column that is text on one side only.
    pub fn extend(&mut self, other: &Self) -> Result<()> {
        other.check()?;
        for (name, cells) in &other.columns {
            if let Some(own) = self.columns.get(name) {
                schema::check_same(name, own.texts.is_some(), cells.texts.is_some())?;
            }
        }
        let start = self.len();
        self.offsets.extend_from_slice(&other.offsets);
        self.times.extend_from_slice(&other.times);
        for (name, cells) in &other.columns {
            let own = self.columns.entry(name.clone()).or_insert_with(|| Cells {
                values: vec![Cells::MISSING; start],
                texts: cells.texts.clone(),
            });
            own.extend(cells);
        }
        for cells in self.columns.values_mut() {
            cells.values.resize(self.offsets.len(), Cells::MISSING);
        }
        Ok(())
    }

    /// The rows at these indices, in that order. They share their texts with these.
    #[must_use]
    pub fn pick(&self, rows: &[u32]) -> Self {
        fn pick<T: Copy>(items: &[T], rows: &[u32]) -> Vec<T> {
            rows.iter().map(|row| items[*row as usize]).collect()
        }
        let columns = self.columns.iter().map(|(name, cells)| {
            let (values, texts) = (pick(&cells.values, rows), cells.texts.clone());
            (name.clone(), Cells { values, texts })
        });
        Self {
            offsets: pick(&self.offsets, rows),
            times: pick(&self.times, rows),
            columns: columns.collect(),
        }
    }

    /// Sorts by offset and time. Rows that agree in both keep their order.
    pub fn sort(&mut self) {
        if let Some(order) = self.order() {
            *self = self.pick(&order);
        }
    }

    /// The indices that would sort the rows, unless they are sorted.
    pub(super) fn order(&self) -> Option<Vec<u32>> {
        if self.offsets.iter().zip(&self.times).is_sorted() {
            return None;
        }
        let by_offset = sorted::order(&self.offsets, |offset| *offset).into_iter();
        let mut order: Vec<_> = by_offset.map(|row| row as u32).collect();
        let offset = |row: &u32| self.offsets[*row as usize];
        for same in order.chunk_by_mut(|a, b| offset(a) == offset(b)) {
            same.sort_by_key(|row| self.times[*row as usize]);
        }
        Some(order)
    }

    /// Refuses vectors of different lengths, and values that name no text.
    pub(crate) fn check(&self) -> Result<()> {
        let len = self.len();
        check_limit("the number of rows in a batch", len, u32::MAX.into())?;
        if self.times.len() != len {
            let times = self.times.len();
            return Err(Error::invalid(format!("{len} rows have {times} times")));
        }
        for (name, Cells { values, texts }) in &self.columns {
            if values.len() != len {
                let cells = values.len();
                return Err(Error::invalid(format!(
                    "{len} rows have {cells} cells in the column {name:?}"
                )));
            }
            let Some(texts) = texts.as_ref().map(|texts| texts.len()) else {
                continue;
            };
            let is_stray =
                |value: &i64| (*value != Cells::MISSING) & (*value as u64 >= texts as u64);
            if let Some(stray) = values.iter().copied().find(is_stray) {
                return Err(Error::invalid(format!(
                    "the column {name:?} has {texts} texts, so {stray} is no index of one"
                )));
            }
        }
        Ok(())
    }
}
