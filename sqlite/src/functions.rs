//! `bitshelf_count(table, expression)` and `bitshelf_facets(table, expression, pattern)`.

use std::any::Any;
use std::cell::Cell;

use bitshelf::{Expr, Key, Snapshot, Space};

use crate::sql::{
    Connection, Cursor, Given, Operator, Output, Query, Readable, TableFunction, Value, quoted,
};
use crate::{Error, Result};

/// The columns of `bitshelf_facets` are `key`, `count`, and then its arguments.
const ARGUMENTS: [i32; 3] = [2, 3, 4];

pub fn expression(value: &Value) -> Result<Expr> {
    Ok(Expr::parse(text(value, "an expression")?)?)
}

fn text<'a>(value: &'a Value, what: &str) -> Result<&'a str> {
    let text = value.text().and_then(|bytes| str::from_utf8(bytes).ok());
    text.ok_or_else(|| Error::new(format!("{what} must be text")))
}

/// A function gets a table's snapshot by querying the table with a slot in place of an expression.
/// So SQLite finds the table by its usual rules, and takes the locks that a query needs.
fn snapshot_of(connection: Connection, table: &Value) -> Result<Snapshot> {
    let name = text(table, "a table's name")?;
    let prepare = |table: String| connection.prepare(&format!("SELECT 1 FROM {table}(?)"));
    let statement = prepare(quoted(name)).or_else(|error| match name.split_once('.') {
        Some((schema, table)) => prepare(format!("{}.{}", quoted(schema), quoted(table))),
        None => Err(error),
    });
    let no_table = |cause| Error::new(format!("{name} is not a bitshelf table{cause}"));
    let mut statement = statement.map_err(|error| match error.code {
        Error::GENERAL => no_table(format!(" ({})", error.message)),
        _ => error,
    })?;
    let slot = Cell::new(None::<Snapshot>);
    statement.first_row(&[Given::Pointer(&slot)], |_| Ok(()))?;
    slot.take().ok_or_else(|| no_table(String::new()))
}

/// Returns whether the value is such a slot, which then has the snapshot.
pub fn offer_snapshot(value: &Value, snapshot: &Snapshot) -> bool {
    let slot: Option<&Cell<_>> = value.pointer().and_then(<dyn Any>::downcast_ref);
    slot.map(|slot| slot.set(Some(snapshot.clone()))).is_some()
}

pub fn count(connection: Connection, arguments: &[Value], output: Output) -> Result<()> {
    if !arguments[1].is_null() {
        let snapshot = snapshot_of(connection, &arguments[0])?;
        let count = snapshot.count_range(expression(&arguments[1])?, ..=i64::MAX as u64)?;
        output.integer(count);
    }
    Ok(())
}

pub struct Facets(Connection);

impl TableFunction for Facets {
    fn connect(connection: Connection) -> Result<Self> {
        let arguments = "source HIDDEN, expression HIDDEN, pattern HIDDEN";
        let columns = format!("CREATE TABLE x(key TEXT, count INTEGER, {arguments})");
        connection.declare(&columns).map(|()| Self(connection))
    }
}

impl Readable for Facets {
    type Cursor = Counts;

    fn plan(&self, query: &mut Query) -> Result<()> {
        let terms = query.terms();
        for (index, column) in ARGUMENTS.into_iter().enumerate() {
            let on_it = terms
                .iter()
                .filter(|it| it.column == column && it.operator == Operator::Equal);
            match on_it.max_by_key(|term| term.is_usable) {
                Some(term) if term.is_usable => query.pass_value(term, index + 1, true),
                Some(_) => return query.decline(),
                None => {
                    let usage = "bitshelf_facets takes a table's name, an expression and a pattern";
                    return Err(Error::new(usage));
                }
            }
        }
        query.estimate(1000.0, 100.0);
        Ok(())
    }

    fn open(&self) -> Counts {
        Counts {
            connection: self.0,
            rows: Vec::new(),
            next: 0,
        }
    }
}

pub struct Counts {
    connection: Connection,
    rows: Vec<(Key, u64)>,
    next: usize,
}

impl Cursor for Counts {
    /// An expression that is null selects nothing.
    fn start(&mut self, _: &[u8], values: &[Value]) -> Result<()> {
        (self.rows, self.next) = (Vec::new(), 0);
        if !values[1].is_null() {
            let (within, pattern) = (expression(&values[1])?, text(&values[2], "a pattern")?);
            let snapshot = snapshot_of(self.connection, &values[0])?;
            self.rows = snapshot.facets(within, Space::MAIN, pattern, usize::MAX)?;
        }
        Ok(())
    }

    fn advance(&mut self) -> Result<()> {
        self.next += 1;
        Ok(())
    }

    fn has_ended(&self) -> bool {
        self.next >= self.rows.len()
    }

    fn read(&self, column: i32, output: Output) {
        match (column, &self.rows[self.next]) {
            (0, (key, _)) => output.text(key.name()),
            (1, (_, count)) => output.integer(*count),
            _ => {}
        }
    }

    fn row_id(&self) -> i64 {
        self.next as i64
    }
}
