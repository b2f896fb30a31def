//! Virtual tables as traits, and the callbacks by which SQLite reaches them.
//!
//! The SQL that a table runs can call back into that table, so it is only ever borrowed shared.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{null, null_mut};

use super::connection::drop_box;
use super::{Connection, Output, Query, Value, ffi, guarded, report, slice};
use crate::{Error, Result};

pub trait Readable: Sized {
    type Cursor: Cursor;

    fn plan(&self, query: &mut Query) -> Result<()>;
    fn open(&self) -> Self::Cursor;
}

pub trait Cursor {
    /// Moves to the first row. The plan and the values are those that [`Readable::plan`] chose.
    fn start(&mut self, plan: &[u8], values: &[Value]) -> Result<()>;
    fn advance(&mut self) -> Result<()>;
    fn has_ended(&self) -> bool;
    fn read(&self, column: c_int, output: Output);

    /// SQLite never asks this of a table `WITHOUT ROWID`.
    fn row_id(&self) -> i64 {
        0
    }
}

/// A table that always exists, and is called like a function.
pub trait TableFunction: Readable {
    fn connect(connection: Connection) -> Result<Self>;
}

/// What `CREATE VIRTUAL TABLE` says.
pub struct Declaration<'a> {
    pub schema: &'a str,
    pub name: &'a str,
    pub arguments: &'a [&'a str],
    /// Whether that statement is running now.
    pub is_new: bool,
}

pub trait Writable: Readable {
    /// What all such tables of a connection have in common.
    type Shared;

    fn is_shadow(suffix: &CStr) -> bool;
    fn connect(connection: Connection, shared: &Self::Shared, table: Declaration) -> Result<Self>;
    fn destroy(&self) -> Result<()>;
    fn rename(&self, new_name: &str) -> Result<()>;
    /// Removes the row with the primary key `old`, and adds one with the columns `new`.
    fn write(&self, old: Option<Value>, new: Option<&[Value]>) -> Result<()>;
    fn savepoint(&self) -> Result<()>;
    fn roll_back_to_savepoint(&self);
    /// The last moment at which the table can write, or make the commit fail.
    fn prepare_commit(&self) -> Result<()>;
    fn finish(&self, is_committed: bool);
}

impl Connection {
    pub fn add_table<T: Writable>(self, name: &CStr, shared: T::Shared) -> Result<()> {
        self.add_module(name, &const { writable::<T>() }, shared)
    }

    pub fn add_table_function<T: TableFunction>(self, name: &CStr) -> Result<()> {
        self.add_module(name, &const { readable::<T>(connect_function::<T>) }, ())
    }

    fn add_module<S>(self, name: &CStr, module: &'static ffi::Module, shared: S) -> Result<()> {
        let (data, destroy) = (
            Box::into_raw(Box::new((self, shared))),
            drop_box::<(Self, S)>,
        );
        // SAFETY: The connection is open. SQLite owns `data` from here on, even if this fails.
        self.check(unsafe {
            (self.api).create_module_v2(self.db, name.as_ptr(), module, data.cast(), Some(destroy))
        })
    }
}

/// SQLite has a pointer to the first field, and changes only that.
#[repr(C)]
struct TableBox<T> {
    base: ffi::Table,
    connection: Connection,
    table: T,
}

#[repr(C)]
struct CursorBox<C> {
    base: ffi::Cursor,
    api: ffi::Api,
    cursor: C,
}

const fn readable<T: Readable>(connect: ffi::Connect) -> ffi::Module {
    ffi::Module {
        version: 3,
        create: None,
        connect,
        best_index: best_index::<T>,
        disconnect: disconnect::<T>,
        destroy: None,
        open: open::<T>,
        close: close::<T::Cursor>,
        filter: filter::<T::Cursor>,
        next: next::<T::Cursor>,
        eof: eof::<T::Cursor>,
        column: column::<T::Cursor>,
        row_id: row_id::<T::Cursor>,
        update: None,
        begin: None,
        sync: None,
        commit: None,
        rollback: None,
        find_function: 0,
        rename: None,
        savepoint: None,
        release: None,
        rollback_to: None,
        shadow_name: None,
    }
}

const fn writable<T: Writable>() -> ffi::Module {
    ffi::Module {
        create: Some(connect::<T, true>),
        destroy: Some(destroy::<T>),
        update: Some(update::<T>),
        begin: Some(begin),
        sync: Some(sync::<T>),
        commit: Some(finish::<T, true>),
        rollback: Some(finish::<T, false>),
        rename: Some(rename::<T>),
        savepoint: Some(savepoint::<T>),
        rollback_to: Some(rollback_to::<T>),
        shadow_name: Some(shadow_name::<T>),
        ..readable::<T>(connect::<T, false>)
    }
}

unsafe fn on_table<T>(
    table: *mut ffi::Table,
    work: impl FnOnce(&T, Connection) -> Result<()>,
) -> c_int {
    let boxed = table.cast::<TableBox<T>>();
    // SAFETY: The callbacks of a module get only the tables that its `construct` has made.
    unsafe {
        let (connection, own) = ((*boxed).connection, &(*boxed).table);
        report(connection.api, &raw mut (*table).error, || {
            work(own, connection)
        })
    }
}

unsafe fn on_cursor<C>(
    cursor: *mut ffi::Cursor,
    work: impl FnOnce(&mut C, ffi::Api) -> Result<()>,
) -> c_int {
    // SAFETY: They get only the cursors that its `open` has made, and one call at a time has each.
    unsafe {
        let CursorBox { base, api, cursor } = &mut *cursor.cast::<CursorBox<C>>();
        report(*api, &raw mut (*base.table).error, || work(cursor, *api))
    }
}

/// Declares callbacks, each of whose bodies relies on the same facts.
macro_rules! callbacks {
    ($(fn $name:ident $([$($generics:tt)*])? ($($parameters:tt)*) $body:block)*) => {$(
        unsafe extern "C" fn $name $(<$($generics)*>)? ($($parameters)*) -> c_int {
            // SAFETY: SQLite passes valid strings, arrays and places for results. The data, tables and
            // cursors are those that the same module has given it, and each is freed once.
            unsafe { $body }
        }
    )*};
}

type Words = *const *const c_char;
type Place = *mut *mut ffi::Table;

callbacks! {
    fn connect_function[T: TableFunction](
        _: ffi::Db, data: *mut c_void, _: c_int, _: Words, place: Place, error: *mut *mut c_char
    ) {
        let (connection, ()) = *data.cast::<(Connection, ())>();
        report(connection.api, error, || {
            T::connect(connection).map(|table| place.write(construct(connection, table)))
        })
    }

    fn connect[T: Writable, const IS_NEW: bool](
        _: ffi::Db, data: *mut c_void, count: c_int, words: Words, place: Place, error: *mut *mut c_char
    ) {
        let (connection, shared) = &*data.cast::<(Connection, T::Shared)>();
        report(connection.api, error, || {
            let words = slice(words, count).iter().map(|word| utf8(CStr::from_ptr(*word)));
            let words = words.collect::<Result<Vec<_>>>()?;
            let (schema, name, arguments) = (words[1], words[2], &words[3..]);
            let declaration = Declaration { schema, name, arguments, is_new: IS_NEW };
            let table = T::connect(*connection, shared, declaration)?;
            place.write(construct(*connection, table));
            Ok(())
        })
    }

    fn disconnect[T](table: *mut ffi::Table) {
        let boxed = Box::from_raw(table.cast::<TableBox<T>>());
        boxed.connection.api.free(boxed.base.error.cast());
        discard(boxed)
    }

    fn destroy[T: Writable](table: *mut ffi::Table) {
        match on_table(table, |table: &T, _| table.destroy()) {
            ffi::OK => disconnect::<T>(table),
            code => code,
        }
    }

    fn rename[T: Writable](table: *mut ffi::Table, name: *const c_char) {
        on_table(table, |table: &T, _| table.rename(utf8(CStr::from_ptr(name))?))
    }

    fn shadow_name[T: Writable](suffix: *const c_char) {
        T::is_shadow(CStr::from_ptr(suffix)).into()
    }

    fn best_index[T: Readable](table: *mut ffi::Table, info: *mut ffi::IndexInfo) {
        on_table(table, |table: &T, Connection { api, .. }| {
            table.plan(&mut Query { api, info, callback: std::marker::PhantomData })
        })
    }

    fn open[T: Readable](table: *mut ffi::Table, place: *mut *mut ffi::Cursor) {
        on_table(table, |own: &T, Connection { api, .. }| {
            let boxed = CursorBox { base: ffi::Cursor { table }, api, cursor: own.open() };
            place.write(Box::into_raw(Box::new(boxed)).cast());
            Ok(())
        })
    }

    fn close[C](cursor: *mut ffi::Cursor) {
        discard(Box::from_raw(cursor.cast::<CursorBox<C>>()))
    }

    fn filter[C: Cursor](
        cursor: *mut ffi::Cursor, _: c_int, plan: *const c_char, count: c_int, values: *const ffi::Value
    ) {
        let plan = if plan.is_null() { c"" } else { CStr::from_ptr(plan) };
        on_cursor(cursor, |cursor: &mut C, api| {
            cursor.start(plan.to_bytes(), &Value::all(api, count, values))
        })
    }

    fn next[C: Cursor](cursor: *mut ffi::Cursor) {
        on_cursor(cursor, |cursor: &mut C, _| cursor.advance())
    }

    fn eof[C: Cursor](cursor: *mut ffi::Cursor) {
        (*cursor.cast::<CursorBox<C>>()).cursor.has_ended().into()
    }

    fn column[C: Cursor](cursor: *mut ffi::Cursor, context: ffi::Context, column: c_int) {
        on_cursor(cursor, |cursor: &mut C, api| {
            cursor.read(column, Output::new(api, context));
            Ok(())
        })
    }

    fn row_id[C: Cursor](cursor: *mut ffi::Cursor, place: *mut i64) {
        place.write((*cursor.cast::<CursorBox<C>>()).cursor.row_id());
        ffi::OK
    }

    fn update[T: Writable](table: *mut ffi::Table, count: c_int, values: *const ffi::Value, id: *mut i64) {
        on_table(table, |table: &T, connection| {
            // SQLite makes this the `last_insert_rowid()`, which a table without row ids leaves alone.
            id.write(connection.last_insert_rowid());
            let values = Value::all(connection.api, count, values);
            table.write(Some(values[0]).filter(|old| !old.is_null()), values.get(2..))
        })
    }

    fn sync[T: Writable](table: *mut ffi::Table) {
        on_table(table, |table: &T, _| table.prepare_commit())
    }

    fn finish[T: Writable, const IS_COMMITTED: bool](table: *mut ffi::Table) {
        on_table(table, |table: &T, _| {
            table.finish(IS_COMMITTED);
            Ok(())
        })
    }

    fn savepoint[T: Writable](table: *mut ffi::Table, _: c_int) {
        on_table(table, |table: &T, _| table.savepoint())
    }

    fn rollback_to[T: Writable](table: *mut ffi::Table, _: c_int) {
        on_table(table, |table: &T, _| {
            table.roll_back_to_savepoint();
            Ok(())
        })
    }
}

/// SQLite tells a table of the end of a transaction only if it has this callback.
extern "C" fn begin(_: *mut ffi::Table) -> c_int {
    ffi::OK
}

fn construct<T>(connection: Connection, table: T) -> *mut ffi::Table {
    let base = ffi::Table {
        module: null(),
        references: 0,
        error: null_mut(),
    };
    Box::into_raw(Box::new(TableBox {
        base,
        connection,
        table,
    }))
    .cast()
}

fn discard<T>(boxed: Box<T>) -> c_int {
    let dropped = guarded(|| {
        drop(boxed);
        Ok(())
    });
    dropped.map_or_else(|error| error.code, |()| ffi::OK)
}

fn utf8(name: &CStr) -> Result<&str> {
    name.to_str()
        .map_err(|_| Error::new("a bitshelf table's name must be UTF-8"))
}
