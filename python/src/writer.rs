//! The calls that write.

use std::collections::HashMap;

use arrow_array::{BooleanArray, UInt64Array};
use bitshelf::{Field, Overflow, Space, Transaction};
use bitshelf_analytics::options::Dialect;
use bitshelf_analytics::{self as analytics, Error, EventDetails, PolicyChange, Result};
use bitshelf_binding::{Keywords, keys};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arguments::{
    Expiry, Expression, Id, Ids, Integer, Integers, Name, Offset, Offsets, Text, Totals, Unordered,
};
use crate::arrays::Array;
use crate::errors::{self, Outcome, invalid};
use crate::handle::{Handle, Pace};
use crate::reports::{columns, table};
use crate::view::{View, narrow};

/// The calls that write. On a database each is atomic, and durable when it returns. Offsets and ids
/// in bulk may be NumPy or Arrow arrays, pandas or Polars series, or any iterable.
#[pyclass(frozen, subclass, extends = View, module = "bitshelf._native")]
pub struct Writer {
    handle: Py<Handle>,
}

impl Writer {
    fn write<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut Transaction) -> Result<T> + Send,
    ) -> Outcome<T> {
        self.handle.get().write(py, Pace::Long, work)
    }

    /// [`write`](Self::write), for work that forgets or joins these ids.
    fn write_for<T: Send>(
        &self,
        py: Python<'_>,
        ids: &[impl AsRef<[u8]> + Sync],
        work: impl FnOnce(&mut Transaction) -> Result<T> + Send,
    ) -> Outcome<T> {
        match self.handle.get() {
            handle if handle.is_database() => {
                handle.change_database(py, |db| db.transaction_for(ids, work))
            }
            _ => self.write(py, work),
        }
    }

    #[inline]
    fn poke<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut Transaction) -> Result<T> + Send,
    ) -> Outcome<T> {
        self.handle.get().write(py, Pace::Brief, work)
    }
}

#[pymethods]
impl Writer {
    #[new]
    fn new(py: Python<'_>, handle: Py<Handle>) -> PyClassInitializer<Writer> {
        let view = View {
            handle: handle.clone_ref(py),
        };
        PyClassInitializer::from(view).add_subclass(Writer { handle })
    }

    /// Sets a bit, and returns whether it was clear.
    ///
    /// >>> db.set("paid", 7)
    /// True
    fn set(&self, py: Python<'_>, key: Name, offset: Offset) -> Outcome<bool> {
        self.poke(py, |tx| Ok(tx.set(key.0, offset.0)?))
    }

    /// Clears a bit, and returns whether it was set.
    fn clear(&self, py: Python<'_>, key: Name, offset: Offset) -> Outcome<bool> {
        self.poke(py, |tx| Ok(tx.clear(key.0, offset.0)?))
    }

    /// Sets bits given in any order, and returns how many were clear.
    ///
    /// >>> db.set_many("login:2025-01-01", [3, 4, 5])
    /// 2
    fn set_many(&self, py: Python<'_>, key: Name, offsets: Unordered) -> Outcome<u64> {
        self.write(py, |tx| Ok(offsets.0.set(tx, &key.0)?))
    }

    /// Sets bits given in any order, and says for each whether it was new.
    ///
    /// >>> db.set_each("login:2025-01-01", [3, 4, 4])
    /// Array([False, True, False])
    fn set_each(&self, py: Python<'_>, key: Name, offsets: Offsets) -> Outcome<Array> {
        let are_new = self.write(py, |tx| Ok(tx.set_each(key.0, &offsets.0)?))?;
        Ok(Array::of(BooleanArray::from(are_new)))
    }

    /// Clears offsets in every bitmap and key of values that matches a pattern, and returns how many bits
    /// and values went.
    ///
    /// >>> db.clear_in("login:*", [2])
    /// 2
    fn clear_in(&self, py: Python<'_>, pattern: Text, offsets: Offsets) -> Outcome<u64> {
        self.write(py, |tx| {
            Ok(tx.clear_in(Space::MAIN, pattern.0, &offsets.0)?)
        })
    }

    /// Clears bits given in any order, and returns how many were set.
    fn clear_many(&self, py: Python<'_>, key: Name, offsets: Offsets) -> Outcome<u64> {
        self.write(py, |tx| Ok(tx.clear_many(key.0, &offsets.0)?))
    }

    /// Sets the bits from `start` up to but not including `stop`, and returns how many were clear.
    ///
    /// >>> db.set_range("seats", 0, 300)
    /// 300
    fn set_range(&self, py: Python<'_>, key: Name, start: Offset, stop: Offset) -> Outcome<u64> {
        self.write(py, |tx| Ok(tx.set_range(key.0, start.0..stop.0)?))
    }

    /// Clears a range of bits, and returns how many were set.
    fn clear_range(&self, py: Python<'_>, key: Name, start: Offset, stop: Offset) -> Outcome<u64> {
        self.write(py, |tx| Ok(tx.clear_range(key.0, start.0..stop.0)?))
    }

    /// Inverts a range of bits, and returns their number.
    fn flip_range(&self, py: Python<'_>, key: Name, start: Offset, stop: Offset) -> Outcome<u64> {
        self.write(py, |tx| Ok(tx.flip_range(key.0, start.0..stop.0)?))
    }

    /// Replaces a key with the result of an expression, and returns its count.
    ///
    /// >>> db.store("regulars", "all(login:*)")
    /// 2
    fn store(&self, py: Python<'_>, key: Name, expr: Expression) -> Outcome<u64> {
        self.write(py, |tx| Ok(tx.store(key.0, expr.0)?))
    }

    /// Replaces a key with a file of `roaring32`, `roaring64` or `redis`, and returns its count.
    ///
    /// >>> db.load("copy", db.export("login:2025-01-01"))
    /// 3
    #[pyo3(signature = (key, file, format="roaring32"))]
    fn load(&self, py: Python<'_>, key: Name, file: &[u8], format: &str) -> Outcome<u64> {
        let format = format.parse::<bitshelf::Format>()?;
        self.write(py, |tx| Ok(tx.load(key.0, format, file)?))
    }

    /// Removes keys, and returns how many there were.
    #[pyo3(signature = (*keys))]
    fn delete(&self, py: Python<'_>, keys: Vec<Name>) -> Outcome<u64> {
        let keys = Vec::from_iter(keys.into_iter().map(|key| key.0));
        self.write(py, |tx| analytics::delete_keys(tx, &keys))
    }

    /// Moves a key in place of another, and returns whether it existed.
    fn rename(&self, py: Python<'_>, key: Name, to: Name) -> Outcome<bool> {
        self.write(py, |tx| Ok(tx.rename(key.0, to.0)?))
    }

    /// Copies a key in place of another, and returns whether it existed.
    fn copy(&self, py: Python<'_>, key: Name, to: Name) -> Outcome<bool> {
        self.write(py, |tx| Ok(tx.copy(key.0, to.0)?))
    }

    /// Has a key vanish after a `timedelta`, at a `datetime` that has a zone, or with `None` never.
    /// Returns whether it exists.
    ///
    /// >>> db.expire("staff", datetime.timedelta(days=30))
    /// True
    fn expire(&self, py: Python<'_>, key: Name, when: Option<Expiry>) -> Outcome<bool> {
        self.write(py, |tx| {
            let too_far = || Error::Invalid("that time is too far away".into());
            let time = match when {
                Some(Expiry::After(wait)) => Some(tx.now().checked_add(wait).ok_or_else(too_far)?),
                Some(Expiry::At(time)) => Some(time),
                None => None,
            };
            keys::expire_at(tx, &key.0, time)
        })
    }

    /// Adds users to a key by their own ids, and returns how many were new to it.
    ///
    /// >>> db.set_ids("staff", ["bo", "cy", 42])
    /// 2
    fn set_ids(&self, py: Python<'_>, key: Name, ids: Ids) -> Outcome<u64> {
        self.write(py, |tx| Ok(tx.set_ids(key.0, &ids.each())?))
    }

    /// Takes users out of a key, and returns how many it held.
    fn clear_ids(&self, py: Python<'_>, key: Name, ids: Ids) -> Outcome<u64> {
        self.write(py, |tx| Ok(tx.clear_ids(key.0, &ids.each())?))
    }

    /// The offset of each id. One that was never seen gets the next free offset.
    ///
    /// >>> db.allot(["cy", "ada"])
    /// Array([2, 0])
    fn allot(&self, py: Python<'_>, ids: Ids) -> Outcome<Array> {
        let offsets = self.write(py, |tx| Ok(tx.allot(&ids.each())?))?;
        Ok(Array::of(UInt64Array::from(offsets)))
    }

    /// Says that a key's offsets are those of the database's users, so that it combines with their
    /// events and `forget` reaches it. With a `type`, each user has such a counter in it.
    /// `ids` says whether the offsets are `mapped` or `direct` ids, where that is not the database's way
    /// or cannot be told.
    #[pyo3(signature = (key, r#type=None, *, ids=None))]
    fn declare(
        &self,
        py: Python<'_>,
        key: Name,
        r#type: Option<&str>,
        ids: Option<&str>,
    ) -> Outcome<()> {
        let counter = r#type.map(str::parse).transpose()?;
        let ids = ids.map(str::parse).transpose()?;
        self.write(py, |tx| {
            Ok(tx.declare_users(key.0, counter, ids).map(drop)?)
        })
    }

    /// Counts all that each anonymous id did, and will do, for the user at the same place. Returns
    /// how many ids were newly joined.
    fn alias(&self, py: Python<'_>, anonymous_ids: Ids, users: Ids) -> Outcome<u64> {
        let (anonymous_ids, users) = (anonymous_ids.each(), users.each());
        if anonymous_ids.len() != users.len() {
            return Err(invalid("there must be as many anonymous ids as users"));
        }
        let pairs = Vec::from_iter(anonymous_ids.into_iter().zip(users));
        self.write_for(py, &analytics::ids_to_alias(&pairs), |tx| {
            Ok(analytics::alias(tx, &pairs)?.joined)
        })
    }

    /// Erases users from every key of ids, and returns how many were known. Called on a database,
    /// it also leaves nothing of them in its files; after a transaction, within the hour or on closing.
    /// A salted hash of each id keeps imports from bringing the user back, unless `without_trace`.
    ///
    /// >>> db.delete("login:2025-01-01", "login:2025-01-02", "score"), db.forget(["ada"])
    /// (3, 1)
    #[pyo3(signature = (ids, *, without_trace=false))]
    fn forget(&self, py: Python<'_>, ids: Ids, without_trace: bool) -> Outcome<u64> {
        let ids = ids.each();
        let forgotten = self.write_for(py, &ids, |tx| keys::forget(tx, &ids, without_trace))?;
        if self.handle.get().is_database() {
            self.handle
                .get()
                .change_database(py, |db| Ok(db.purge()?))?;
        }
        if let [first, ..] = &forgotten.keys.first_undeclared[..] {
            let count = forgotten.keys.undeclared_keys;
            let message = format!(
                "{count} of the keys, such as {first}, are not declared to hold users and were left \
                 as they are; if they do hold users, declare them and forget again"
            );
            errors::warn(py, &message, 1)?;
        }
        Ok(forgotten.known)
    }

    /// Gives an offset a value, and returns the one that it had.
    fn set_value(
        &self,
        py: Python<'_>,
        key: Name,
        offset: Offset,
        value: Integer<i64>,
    ) -> Outcome<Option<i64>> {
        self.poke(py, |tx| Ok(tx.set_value(key.0, offset.0, value.0)?))
    }

    /// Adds to an offset's value, which starts from 0, and returns the new one.
    ///
    /// >>> db.add_value("score", 2, 5)
    /// 35
    fn add_value(
        &self,
        py: Python<'_>,
        key: Name,
        offset: Offset,
        amount: Integer<i64>,
    ) -> Outcome<i64> {
        self.poke(py, |tx| Ok(tx.add_value(key.0, offset.0, amount.0)?))
    }

    /// Gives each offset the value at the same place, and returns how many changed.
    ///
    /// >>> db.set_values("score", [1, 9], [10, -4])
    /// 1
    fn set_values(
        &self,
        py: Python<'_>,
        key: Name,
        offsets: Offsets,
        values: Integers<i64>,
    ) -> Outcome<u64> {
        self.write(py, |tx| {
            let rows = paired(&offsets.0, &values.0)?;
            Ok(tx.set_values(key.0, &rows)?)
        })
    }

    /// Adds to each offset's value the amount at the same place, and returns how many changed.
    fn add_values(
        &self,
        py: Python<'_>,
        key: Name,
        offsets: Offsets,
        amounts: Integers<i64>,
    ) -> Outcome<u64> {
        self.write(py, |tx| {
            let rows = paired(&offsets.0, &amounts.0)?;
            Ok(tx.add_values(key.0, &rows)?)
        })
    }

    /// Takes away the values of offsets, and returns how many had one.
    fn clear_values(&self, py: Python<'_>, key: Name, offsets: Offsets) -> Outcome<u64> {
        self.write(py, |tx| Ok(tx.clear_values(key.0, &offsets.0)?))
    }

    /// Replaces a key with the totals of `keys`, and returns their number.
    #[pyo3(signature = (key, keys, *, r#where=None))]
    fn store_values(
        &self,
        py: Python<'_>,
        key: Name,
        keys: Totals,
        r#where: Option<Expression>,
    ) -> Outcome<u64> {
        self.write(py, |tx| Ok(tx.store_values(key.0, narrow(keys, r#where))?))
    }

    /// Writes the packed counter with this index, and returns the old one. A value that does not fit
    /// is refused, unless `overflow` is `wrap` or `saturate`.
    #[pyo3(signature = (key, r#type, index, value, *, overflow=None))]
    fn set_field(
        &self,
        py: Python<'_>,
        key: Name,
        r#type: &str,
        index: Offset,
        value: Integer<i64>,
        overflow: Option<&str>,
    ) -> Outcome<i64> {
        let (field, at, overflow) = counter(r#type, index, overflow)?;
        let old = self.poke(py, |tx| {
            Ok(tx.set_field(key.0, field, at, value.0, overflow)?)
        })?;
        old.ok_or_else(|| invalid(format!("the value does not fit in {type}")))
    }

    /// Adds to the packed counter with this index, and returns the new one.
    ///
    /// >>> db.add_field("streak", "u4", 7, 99, overflow="saturate")
    /// 15
    #[pyo3(signature = (key, r#type, index, amount, *, overflow=None))]
    fn add_field(
        &self,
        py: Python<'_>,
        key: Name,
        r#type: &str,
        index: Offset,
        amount: Integer<i64>,
        overflow: Option<&str>,
    ) -> Outcome<i64> {
        let (field, at, overflow) = counter(r#type, index, overflow)?;
        let new = self.poke(py, |tx| {
            Ok(tx.increment_field(key.0, field, at, amount.0, overflow)?)
        })?;
        new.ok_or_else(|| invalid(format!("the result does not fit in {type}")))
    }

    /// Overwrites a key's bytes from `start` on, in Redis's order of bits.
    fn write_bytes(&self, py: Python<'_>, key: Name, start: Offset, data: &[u8]) -> Outcome<()> {
        self.write(py, |tx| Ok(tx.write_bytes(key.0, start.0, data)?))
    }

    /// Gives fields of a hash their values, and returns how many were new.
    ///
    /// >>> db.hash_set("names", {"7": "Ada"}), db.hash_get("names", "7")
    /// (1, b'Ada')
    fn hash_set(&self, py: Python<'_>, key: Name, fields: &Bound<'_, PyDict>) -> Outcome<usize> {
        let pairs: Vec<(Text, Text)> = fields.items().extract()?;
        let pairs = Vec::from_iter(pairs.into_iter().map(|(field, value)| (field.0, value.0)));
        let are_new = self.write(py, |tx| Ok(tx.hash_set(key.0, &pairs)?))?;
        Ok(are_new.into_iter().filter(|is_new| *is_new).count())
    }

    /// Removes fields from a hash, and returns how many it had.
    fn hash_remove(&self, py: Python<'_>, key: Name, fields: Ids) -> Outcome<u64> {
        self.write(py, |tx| Ok(tx.hash_remove(key.0, &fields.each())?))
    }

    /// Records events, each as its name, its user and its keywords. The keywords of many are the same.
    fn _track(&self, py: Python<'_>, events: Vec<(String, Id, String)>) -> Outcome<Array> {
        self.write(py, |tx| {
            let mut details = HashMap::new();
            for (.., keywords) in &events {
                if !details.contains_key(keywords) {
                    let read = Keywords::read_as(keywords, &EventDetails::OPTIONS, Dialect::Python);
                    details.insert(keywords, read?);
                }
            }
            let each = events
                .iter()
                .map(|(name, user, it)| details[it].event(name, &user.0));
            let are_first = analytics::track_all(tx, &Vec::from_iter(each))?;
            Ok(Array::of(BooleanArray::from(are_first)))
        })
    }

    fn _keep(&self, py: Python<'_>, event: &str, keywords: &str) -> Outcome<Py<PyAny>> {
        let change = Keywords::read_as(keywords, &PolicyChange::OPTIONS, Dialect::Python)?;
        let policy = self.write(py, |tx| change.apply(tx, event))?;
        table(py, columns(&policy.table(event)), None)
    }
}

/// A counter's type, its first bit, and what to do if a value does not fit.
fn counter(r#type: &str, index: Offset, overflow: Option<&str>) -> Outcome<(Field, u64, Overflow)> {
    let overflow = match overflow {
        None => Overflow::Fail,
        Some("wrap") => Overflow::Wrap,
        Some("saturate") => Overflow::Saturate,
        Some(_) => return Err(invalid("overflow is wrap or saturate")),
    };
    let field: Field = r#type.parse()?;
    Ok((field, field.offset_of(index.0)?, overflow))
}

/// Each offset with the value at the same place.
fn paired(offsets: &[u64], values: &[i64]) -> Result<Vec<(u64, i64)>> {
    if offsets.len() != values.len() {
        let (offsets, values) = (offsets.len(), values.len());
        let problem = format!("there are {offsets} offsets, but {values} values");
        return Err(Error::Invalid(problem));
    }
    Ok(offsets
        .iter()
        .copied()
        .zip(values.iter().copied())
        .collect())
}
