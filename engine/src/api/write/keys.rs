//! Writing whole keys: store, delete, rename, copy and expire.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::SystemTime;

use crate::apply::Op;
use crate::base::time::to_millis;
use crate::bitmap::Span;
use crate::bitmap::entry::Slot;
use crate::query::Plan;
use crate::{Expr, Key, KeyKind, Result, Transaction, View};

/// An expression's result, computed ahead of the head. See [`View::prepare`].
pub struct Prepared {
    expr: Expr,
    plan: Plan,
    /// Missing if the result could be too large to hold in memory.
    slots: Option<Vec<Slot>>,
}

impl View {
    /// Evaluates `expr` for [`Transaction::store_prepared`], so that a long evaluation keeps no
    /// writer waiting. [`Db::store`](crate::Db::store) does both.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// # for (day, users) in [("mon", &[1, 2, 3][..]), ("tue", &[2, 3, 4]), ("wed", &[3, 9])] { db.set_many(day, users)?; }
    /// let prepared = db.snapshot()?.prepare(bitshelf::Expr::any(["mon", "tue"]))?;
    /// db.set("mon", 100)?;
    /// assert_eq!(db.transaction(|tx| tx.store_prepared("both", prepared))?, 5);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn prepare(&self, expr: impl Into<Expr>) -> Result<Prepared> {
        let expr = expr.into();
        let plan = Plan::new(self, std::slice::from_ref(&expr))?.for_storing();
        let room = self.state.settled.checkpoint.cache.budget() / 4;
        let mut slots = None;
        if plan.result_bytes() <= room {
            let slots = slots.insert(Vec::new());
            plan.build(Span::ALL, u64::MAX, |chunks| {
                slots.extend(chunks.into_iter().map(Slot::from));
                Ok(())
            })?;
        }
        Ok(Prepared { expr, plan, slots })
    }
}

impl Transaction<'_> {
    /// Replaces `dest`, which may be an input, with the result of `expr`, and returns its count.
    ///
    /// The result has no expiry. It is as long as the longest input, and inherits the inputs'
    /// [declaration](Self::declare). Beside mapped ids, a range adds only the offsets of present users.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// # for (day, users) in [("mon", &[1, 2, 3][..]), ("tue", &[2, 3, 4]), ("wed", &[3, 9])] { db.set_many(day, users)?; }
    /// assert_eq!(db.transaction(|tx| tx.store("mon", bitshelf::Expr::key("mon") | "tue"))?, 4);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn store(&mut self, dest: impl Into<Key>, expr: impl Into<Expr>) -> Result<u64> {
        self.store_in(&dest.into().writable()?, self.only_users(expr.into())?)
    }

    /// [`store`](Self::store), into any space.
    pub(crate) fn store_in(&mut self, dest: &Key, expr: Expr) -> Result<u64> {
        let plan = Plan::new(self, std::slice::from_ref(&expr))?.for_storing();
        self.admit_result(dest, &plan)?;
        self.run_as(dest, &Op::Store(Cow::Owned(expr)), |editor| {
            editor.operation(|editor| editor.store(dest, &plan))
        })
    }

    /// [`store`](Self::store), with most of the work done by [`View::prepare`]. The outcome is the
    /// same: wherever the inputs have changed since, that part is evaluated again.
    pub fn store_prepared(&mut self, dest: impl Into<Key>, prepared: Prepared) -> Result<u64> {
        // Blob ids mean the same in two views only if those share a cache.
        let is_comparable = Arc::ptr_eq(
            &prepared.plan.settled.checkpoint.cache,
            &self.state.settled.checkpoint.cache,
        );
        let is_whole = self.only_users(prepared.expr.clone())? == prepared.expr;
        let Some(slots) = prepared.slots.filter(|_| is_comparable && is_whole) else {
            return self.store(dest, prepared.expr);
        };
        let (dest, expr) = (dest.into().writable()?, prepared.expr);
        let plan = Plan::new(self, std::slice::from_ref(&expr))?.for_storing();
        self.admit_result(&dest, &plan)?;
        self.run_as(&dest, &Op::Store(Cow::Owned(expr)), |editor| {
            editor.operation(|editor| editor.store_updated(&dest, slots, &prepared.plan, &plan))
        })
    }

    fn admit_result(&mut self, dest: &Key, plan: &Plan) -> Result<()> {
        match plan.per_user() {
            // An empty key that is not declared mixes with anything.
            None if plan.is_empty() => Ok(()),
            per_user => self.admit_whole(dest, per_user),
        }
    }

    fn admit_copy(&mut self, from: &Key, to: &Key) -> Result<()> {
        self.entry(from)?.map_or(Ok(()), |source| {
            let is_bitmap = source.kind == KeyKind::Bitmap;
            self.admit_whole(to, source.per_user.filter(|_| is_bitmap))
        })
    }

    /// Removes a key at once, whatever its size, and returns whether it existed.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// # for (day, users) in [("mon", &[1, 2, 3][..]), ("tue", &[2, 3, 4]), ("wed", &[3, 9])] { db.set_many(day, users)?; }
    /// assert!(db.transaction(|tx| tx.delete("mon"))?);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn delete(&mut self, key: impl Into<Key>) -> Result<bool> {
        Ok(self.run(&key.into().writable()?, Op::Delete)? == 1)
    }

    /// Moves `from`, with its expiry, in place of `to`. Returns `false` if `from` is missing.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// # for (day, users) in [("mon", &[1, 2, 3][..]), ("tue", &[2, 3, 4]), ("wed", &[3, 9])] { db.set_many(day, users)?; }
    /// db.transaction(|tx| tx.rename("mon", "last monday"))?;
    /// assert_eq!((db.count("mon")?, db.count("last monday")?), (0, 3));
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn rename(&mut self, from: impl Into<Key>, to: impl Into<Key>) -> Result<bool> {
        let (from, to) = (from.into().writable()?, to.into().writable()?);
        self.admit_copy(&from, &to)?;
        Ok(self.run(&to, Op::RenameFrom(from))? == 1)
    }

    /// Copies `from`, with its expiry, in place of `to`. Returns `false` if `from` is missing.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// # for (day, users) in [("mon", &[1, 2, 3][..]), ("tue", &[2, 3, 4]), ("wed", &[3, 9])] { db.set_many(day, users)?; }
    /// db.transaction(|tx| tx.copy("mon", "kept"))?;
    /// assert_eq!(db.count("kept")?, 3);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn copy(&mut self, from: impl Into<Key>, to: impl Into<Key>) -> Result<bool> {
        let (from, to) = (from.into(), to.into().writable()?);
        self.admit_copy(&from, &to)?;
        Ok(self.run(&to, Op::CopyFrom(from))? == 1)
    }

    /// Sets the millisecond from which the key no longer exists, or with `None` keeps it for good.
    /// Returns `false` if it is missing. Writing bits leaves the expiry as it is.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// # for (day, users) in [("mon", &[1, 2, 3][..]), ("tue", &[2, 3, 4]), ("wed", &[3, 9])] { db.set_many(day, users)?; }
    /// let in_a_month = std::time::SystemTime::now() + std::time::Duration::from_hours(30 * 24);
    /// assert!(db.transaction(|tx| tx.expire_at("mon", Some(in_a_month)))?);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn expire_at(&mut self, key: impl Into<Key>, time: Option<SystemTime>) -> Result<bool> {
        Ok(self.run(&key.into().writable()?, Op::Expire(time.map(to_millis)))? == 1)
    }
}
