//! Packed counters: small integers laid end to end in a key, as in Redis's `BITFIELD`.

use std::str::FromStr;

use crate::api::write::Added;
use crate::apply::Op;
use crate::base::error::check_limit;
use crate::bitmap::page::Change;
use crate::{Bitmap, Error, Expr, IdMode, Key, PerUser, Result, Transaction, View};

/// The most counters that one call updates: one for each id that a dictionary can hold.
const MAX_COUNTERS: u64 = 1 << 32;
/// Flips gathered by a bulk update before they are applied.
const FLIPS_PER_STEP: usize = 1 << 17;

/// The type of a packed integer. Its most significant bit has the lowest offset, as in Redis.
///
/// ```
/// # let dir = tempfile::tempdir().unwrap();
/// # let db = bitshelf::Db::open(&dir)?;
/// use bitshelf::{Field, Overflow};
/// let streak = Field::unsigned(6)?;
/// let user = streak.offset_of(1_000_000)?;
/// db.transaction(|tx| tx.increment_field("streaks", streak, user, 70, Overflow::Saturate))?;
/// assert_eq!(db.snapshot()?.field("streaks", streak, user)?, 63);
/// # Ok::<(), bitshelf::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    bits: u32,
    signed: bool,
}

/// What to do with a value that does not fit its [`Field`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Overflow {
    /// Keep its low bits.
    #[default]
    Wrap,
    /// Use the nearest value that fits.
    Saturate,
    /// Leave the field as it is.
    Fail,
}

impl Field {
    /// A two's complement integer of 1 to 64 bits.
    pub fn signed(bits: u32) -> Result<Self> {
        let field = (1..=64)
            .contains(&bits)
            .then_some(Self { bits, signed: true });
        field.ok_or_else(|| Error::invalid(format!("a signed field has 1 to 64 bits, not {bits}")))
    }

    /// An unsigned integer of 1 to 63 bits.
    pub fn unsigned(bits: u32) -> Result<Self> {
        let field = (1..=63).contains(&bits).then_some(Self {
            bits,
            signed: false,
        });
        field.ok_or_else(|| {
            Error::invalid(format!("an unsigned field has 1 to 63 bits, not {bits}"))
        })
    }

    /// Its width.
    pub fn bits(self) -> u32 {
        self.bits
    }

    /// Whether `value` is in its range.
    pub fn holds(self, value: i64) -> bool {
        self.fit(value.into(), Overflow::Fail).is_some()
    }

    /// One such counter for each user, for [`Transaction::declare`].
    pub fn per_user(self, ids: IdMode) -> PerUser {
        let bits = self.bits as u8;
        PerUser { ids, bits }
    }

    /// The bit offset of the field with this index, when fields lie end to end.
    pub fn offset_of(self, index: u64) -> Result<u64> {
        let offset = index
            .checked_mul(self.bits.into())
            .ok_or_else(past_the_end)?;
        self.last_bit(offset).map(|_| offset)
    }

    fn last_bit(self, offset: u64) -> Result<u64> {
        offset
            .checked_add(u64::from(self.bits) - 1)
            .ok_or_else(past_the_end)
    }

    /// The value whose bits are the top bits of `word`.
    fn value_at_top(self, word: u64) -> i64 {
        let spare = 64 - self.bits;
        if self.signed {
            word as i64 >> spare
        } else {
            (word >> spare) as i64
        }
    }

    fn fit(self, value: i128, overflow: Overflow) -> Option<i64> {
        let max = (1 << (self.bits - u32::from(self.signed))) - 1;
        let min = if self.signed { -max - 1 } else { 0 };
        match overflow {
            Overflow::Wrap => Some(self.value_at_top((value as u64) << (64 - self.bits))),
            Overflow::Saturate => Some(value.clamp(min, max) as i64),
            Overflow::Fail => (min..=max).contains(&value).then_some(value as i64),
        }
    }

    fn read(self, bitmap: &mut Bitmap, offset: u64) -> Result<i64> {
        let mut words = [0; 2];
        for (word, index) in words
            .chunks_mut(1)
            .zip(offset / 64..=self.last_bit(offset)? / 64)
        {
            bitmap.read_words(index, word)?;
        }
        let bits = (u128::from(words[1]) << 64 | u128::from(words[0])) >> (offset % 64);
        Ok(self.value_at_top((bits as u64).reverse_bits()))
    }

    /// Appends, ascending, the offsets at which two values of the field differ.
    fn append_flips(self, offset: u64, old: i64, new: i64, flips: &mut Vec<u64>) {
        let mut differing = (((old ^ new) as u64) << (64 - self.bits)).reverse_bits();
        while differing != 0 {
            flips.push(offset + u64::from(differing.trailing_zeros()));
            differing &= differing - 1;
        }
    }
}

/// Reads a type as Redis spells it: `u1` to `u63`, or `i1` to `i64`.
impl FromStr for Field {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (sign, bits) = text.split_at_checked(1).unwrap_or_default();
        match (sign, bits.parse()) {
            ("u" | "U", Ok(bits)) => Self::unsigned(bits),
            ("i" | "I", Ok(bits)) => Self::signed(bits),
            _ => Err(Error::invalid(
                "a counter's type is u1 to u63, or i1 to i64",
            )),
        }
    }
}

fn past_the_end() -> Error {
    Error::invalid("the field would end past the last offset, 2^64 - 1")
}

impl View {
    /// The integer at a bit offset. Bits never written are zero. See [`Field`].
    pub fn field(&self, key: impl Into<Key>, field: Field, offset: u64) -> Result<i64> {
        field.read(&mut self.open(&key.into(), 1)?, offset)
    }
}

impl Transaction<'_> {
    /// Writes an integer, and returns the old one, or `None` if [`Overflow::Fail`] refused it.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// use bitshelf::{Field, Overflow};
    /// let level = Field::signed(8)?;
    /// assert_eq!(db.transaction(|tx| tx.set_field("levels", level, 0, 200, Overflow::Fail))?, None);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn set_field(
        &mut self,
        key: impl Into<Key>,
        field: Field,
        offset: u64,
        value: i64,
        overflow: Overflow,
    ) -> Result<Option<i64>> {
        let values = self.update_field(key.into(), field, offset, |_| {
            field.fit(value.into(), overflow)
        })?;
        Ok(values.map(|(old, _)| old))
    }

    /// Adds to an integer, and returns the new one, or `None` if [`Overflow::Fail`] refused it.
    /// See [`Field`].
    pub fn increment_field(
        &mut self,
        key: impl Into<Key>,
        field: Field,
        offset: u64,
        by: i64,
        overflow: Overflow,
    ) -> Result<Option<i64>> {
        let sum = |old| field.fit(i128::from(old) + i128::from(by), overflow);
        Ok(self
            .update_field(key.into(), field, offset, sum)?
            .map(|(_, new)| new))
    }

    /// Writes `value` to the field whose index is each offset of `who`. Returns how many changed.
    ///
    /// `who` may hold up to 2³² offsets. If it holds users, the key is
    /// [declared](Self::declare) to hold their counters. A key of other counters is refused.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// # for (day, users) in [("mon", &[1, 2, 3][..]), ("tue", &[2, 3, 4]), ("wed", &[3, 9])] { db.set_many(day, users)?; }
    /// use bitshelf::{Expr, Field, Overflow};
    /// let streak = Field::unsigned(6)?;
    /// let mut tx = db.begin()?;
    /// tx.increment_fields("streaks", streak, "mon", 1, Overflow::Saturate)?;
    /// tx.increment_fields("streaks", streak, "tue", 1, Overflow::Saturate)?;
    /// tx.set_fields("streaks", streak, Expr::key("mon") - "tue", 0, Overflow::Fail)?;
    /// assert_eq!(tx.field("streaks", streak, streak.offset_of(2)?)?, 2);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn set_fields(
        &mut self,
        key: impl Into<Key>,
        field: Field,
        who: impl Into<Expr>,
        value: i64,
        overflow: Overflow,
    ) -> Result<u64> {
        self.update_fields(key.into(), field, who.into(), |_| {
            field.fit(value.into(), overflow)
        })
    }

    /// Adds to the field whose index is each offset of `who`. Returns how many changed. See
    /// [`set_fields`](Self::set_fields).
    pub fn increment_fields(
        &mut self,
        key: impl Into<Key>,
        field: Field,
        who: impl Into<Expr>,
        by: i64,
        overflow: Overflow,
    ) -> Result<u64> {
        let sum = |old| field.fit(i128::from(old) + i128::from(by), overflow);
        self.update_fields(key.into(), field, who.into(), sum)
    }

    /// Returns the old value and the new.
    fn update_field(
        &mut self,
        key: Key,
        field: Field,
        offset: u64,
        update: impl Fn(i64) -> Option<i64>,
    ) -> Result<Option<(i64, i64)>> {
        let key = key.writable()?;
        let mut bitmap = self.open(&key, 1)?;
        let (old, byte_len) = (field.read(&mut bitmap, offset)?, bitmap.byte_len());
        drop(bitmap);
        let Some(new) = update(old) else {
            return Ok(None);
        };
        let mut flips = Vec::new();
        field.append_flips(offset, old, new, &mut flips);
        self.admit(&key, Added::These(&[field.last_bit(offset)?]))?;
        let needed = field.last_bit(offset)? / 8 + 1;
        if byte_len < needed {
            self.run(&key, Op::Grow(needed))?;
        }
        self.run(&key, Op::Bits(Change::Flip, flips.into()))?;
        Ok(Some((old, new)))
    }

    fn update_fields(
        &mut self,
        key: Key,
        field: Field,
        who: Expr,
        update: impl Fn(i64) -> Option<i64>,
    ) -> Result<u64> {
        let (key, who) = (key.writable()?, self.only_users(who)?);
        let Some(last) = self.max(&who)? else {
            return Ok(0);
        };
        let last_bit = field.last_bit(field.offset_of(last)?)?;
        if last >= MAX_COUNTERS {
            check_limit(
                "the number of counters to update",
                self.count(&who)?,
                MAX_COUNTERS,
            )?;
        }
        let held = self.entry(&key)?.filter(|entry| entry.count() > 0);
        let declared = held.and_then(|entry| entry.per_user);
        let users = self
            .per_user(&who)?
            .map(|users| field.per_user(users.ids()));
        if let Some(declared) = declared
            && (declared.bits() != field.bits || users.is_some_and(|users| users != declared))
        {
            let wanted = users.unwrap_or(field.per_user(declared.ids()));
            return Err(Error::invalid(format!(
                "{key} holds {declared}, not {wanted}"
            )));
        }
        if declared.is_some() || users.is_none() {
            self.admit(&key, Added::These(&[last_bit]))?;
            if declared.is_some_and(|it| it.ids() == IdMode::Mapped) && users.is_none() {
                // Raw offsets may be those of forgotten ids.
                let mut indices = self.iter(&who)?;
                while let Some(indices) = indices.next_batch()? {
                    let bits = Vec::from_iter(indices.iter().map(|it| it * u64::from(field.bits)));
                    self.admit(&key, Added::These(&bits))?;
                }
            }
        } else {
            self.admit_whole(&key, users)?;
            self.check_declaration(&key, users)?;
        }
        let mut indices = self.iter(who)?;
        self.as_one_call(|tx| {
            tx.run(&key, Op::Grow(last_bit / 8 + 1))?;
            if users.is_some() {
                tx.declare(&key, users)?;
            }
            let mut before = tx.open(&key, 1)?;
            let (mut flips, mut changed) = (Vec::new(), 0);
            while let Some(indices) = indices.next_batch()? {
                for offset in indices.iter().map(|index| index * u64::from(field.bits)) {
                    let old = field.read(&mut before, offset)?;
                    let new = update(old).unwrap_or(old);
                    field.append_flips(offset, old, new, &mut flips);
                    changed += u64::from(old != new);
                    if flips.len() >= FLIPS_PER_STEP {
                        tx.run(&key, Op::Bits(Change::Flip, (&flips).into()))?;
                        flips.clear();
                    }
                }
            }
            tx.run(&key, Op::Bits(Change::Flip, flips.into()))?;
            Ok(changed)
        })
    }
}
