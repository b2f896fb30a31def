//! Paging through offsets in the order of their values.

use crate::base::error::check_limit;
use crate::query::values::End;
use crate::{Result, Values, View};

/// Which values come first. Equal values always go by ascending offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// The lowest.
    Ascending,
    /// The highest.
    Descending,
}

impl View {
    /// The most rows that one page of values has.
    pub const MAX_PAGE_LEN: usize = 1_000_000;

    /// Up to `limit` offsets with their values, in the order of those. For the next page, pass the
    /// last row as `after`; it need not exist any more.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// use bitshelf::Order::Descending;
    /// db.transaction(|tx| tx.set_values("taken", &[(1, 2024), (2, 2025), (3, 2024)]))?;
    /// let view = db.snapshot()?;
    /// let first = view.page_of_values("taken", Descending, None, 2)?;
    /// assert_eq!(first, [(2, 2025), (1, 2024)]);
    /// assert_eq!(view.page_of_values("taken", Descending, Some(first[1]), 2)?, [(3, 2024)]);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn page_of_values(
        &self,
        values: impl Into<Values>,
        order: Order,
        after: Option<(u64, i64)>,
        limit: usize,
    ) -> Result<Vec<(u64, i64)>> {
        check_limit(
            "the length of a page of values",
            limit,
            Self::MAX_PAGE_LEN as u64,
        )?;
        let plan = self.plan_values(values)?;
        match order {
            _ if limit == 0 => Ok(Vec::new()),
            Order::Ascending => plan.values_after(End::Lowest, after, limit),
            Order::Descending => plan.values_after(End::Highest, after, limit),
        }
    }
}
