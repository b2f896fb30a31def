//! The rows of a `SELECT`, from one snapshot.

use std::ops::RangeInclusive;
use std::rc::Rc;

use bitshelf::{Expr, Key, Keys, Offsets, Snapshot, Space};

use crate::plan::{DESCENDING, KEY_IS, MATCHES, MEMBER_FROM, MEMBER_IS, MEMBER_UP_TO};
use crate::sql::{Cursor, Output, Value};
use crate::table::{KEY, MEMBER, ROW, Table};
use crate::{Error, Result, functions};

pub struct Rows {
    table: Rc<Table>,
    scan: Option<Scan>,
    member: Option<u64>,
}

struct Scan {
    snapshot: Snapshot,
    range: RangeInclusive<u64>,
    is_descending: bool,
    /// Missing for the members of an expression.
    key: Option<Key>,
    members: Members,
    later_keys: Option<Keys>,
}

enum Members {
    Single(Option<u64>),
    Many(Box<Offsets>),
}

impl Rows {
    pub fn new(table: Rc<Table>) -> Self {
        let (scan, member) = (None, None);
        Self {
            table,
            scan,
            member,
        }
    }
}

impl Cursor for Rows {
    fn start(&mut self, plan: &[u8], values: &[Value]) -> Result<()> {
        (self.scan, self.member) = (None, None);
        let snapshot = self.table.snapshot()?;
        let (mut expressions, mut key, mut first, mut last) = (Vec::new(), None, 0, i64::MAX);
        for (&letter, value) in plan.iter().zip(values) {
            if functions::offer_snapshot(value, &snapshot) || value.is_null() {
                return Ok(());
            }
            match letter {
                MATCHES => expressions.push(functions::expression(value)?),
                KEY_IS => match value.text().filter(|name| name.len() <= Key::MAX_BYTES) {
                    Some(name) => key = Some(Key::new(name)),
                    None => return Ok(()),
                },
                _ => {
                    let (low, high) = value.whole_numbers_around().unwrap_or((0, i64::MAX));
                    if matches!(letter, MEMBER_IS | MEMBER_FROM) {
                        first = first.max(low);
                    }
                    if matches!(letter, MEMBER_IS | MEMBER_UP_TO) {
                        last = last.min(high);
                    }
                }
            }
        }
        if first > last {
            return Ok(());
        }
        let mut scan = Scan {
            snapshot,
            range: first as u64..=last as u64,
            is_descending: plan.last() == Some(&DESCENDING),
            key: None,
            members: Members::Single(None),
            later_keys: None,
        };
        match (expressions.pop(), key) {
            (Some(one), _) => scan.enter(expressions.into_iter().fold(one, |a, b| a & b))?,
            (None, Some(key)) => scan.enter_key(key)?,
            (None, None) => scan.later_keys = Some(scan.snapshot.keys(Space::MAIN, "*")),
        }
        self.scan = Some(scan);
        self.advance()
    }

    fn advance(&mut self) -> Result<()> {
        self.member = self.scan.as_mut().map_or(Ok(None), Scan::next)?;
        Ok(())
    }

    fn has_ended(&self) -> bool {
        self.member.is_none()
    }

    fn read(&self, column: i32, output: Output) {
        let (member, scan) = (self.member.unwrap_or_default(), self.scan.as_ref());
        match (column, scan.and_then(|scan| scan.key.as_ref())) {
            (MEMBER, _) => output.integer(member),
            (KEY, Some(key)) => output.text(key.name()),
            (ROW, Some(key)) => output.blob(&[&member.to_be_bytes(), key.name()].concat()),
            (ROW, None) => output.integer(member),
            _ => {}
        }
    }
}

/// The key and the member in a value of the column [`ROW`].
pub fn row_named<'a>(row: &'a Value) -> Result<(&'a [u8], u64)> {
    match row.blob().and_then(<[u8]>::split_first_chunk) {
        Some((member, key)) => Ok((key, u64::from_be_bytes(*member))),
        None => Err(Error::new(
            "MATCH gives members, and not rows to change; use WHERE member IN (SELECT ...)",
        )),
    }
}

impl Scan {
    fn enter(&mut self, expr: Expr) -> Result<()> {
        let range = self.range.clone();
        let members = match self.is_descending {
            true => self.snapshot.iter_range_rev(expr, range)?,
            false => self.snapshot.iter_range(expr, range)?,
        };
        self.members = Members::Many(Box::new(members));
        Ok(())
    }

    fn enter_key(&mut self, key: Key) -> Result<()> {
        let (first, last) = (*self.range.start(), *self.range.end());
        if first == last {
            self.members = Members::Single(self.snapshot.get(&key, first)?.then_some(first));
        } else {
            self.enter(Expr::key(&key))?;
        }
        self.key = Some(key);
        Ok(())
    }

    fn next(&mut self) -> Result<Option<u64>> {
        loop {
            let member = match &mut self.members {
                Members::Single(member) => member.take(),
                Members::Many(members) => members.next().transpose()?,
            };
            if member.is_some() {
                return Ok(member);
            }
            match self.later_keys.as_mut().and_then(Keys::next).transpose()? {
                Some((key, _)) => self.enter_key(key)?,
                None => return Ok(None),
            }
        }
    }
}
