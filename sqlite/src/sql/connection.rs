//! Running SQL on the connection that has loaded the extension.

use std::ffi::{CStr, CString, c_int, c_void};
use std::path::PathBuf;
use std::ptr::null_mut;

use super::value::POINTER_KIND;
use super::{Given, Output, Value, ffi, guarded, slice};
use crate::{Error, Result};

/// Whatever holds one is dropped before SQLite closes the connection.
#[derive(Clone, Copy)]
pub struct Connection {
    pub(super) api: ffi::Api,
    pub(super) db: ffi::Db,
}

type Function = fn(Connection, &[Value], Output) -> Result<()>;

/// A name as SQL takes it, whatever its characters.
pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

impl Connection {
    pub(super) unsafe fn new(api: ffi::Api, db: ffi::Db) -> Self {
        Self { api, db }
    }

    pub fn prepare(self, sql: &str) -> Result<Statement> {
        let (mut raw, len) = (
            ffi::Statement(null_mut()),
            sql.len().try_into().unwrap_or(c_int::MAX),
        );
        // SAFETY: The connection is open, and the text has at least that length.
        self.check(unsafe {
            (self.api).prepare_v2(self.db, sql.as_ptr(), len, &mut raw, null_mut())
        })?;
        Ok(Statement {
            connection: self,
            raw,
        })
    }

    /// Runs a statement, and leaves `last_insert_rowid()` as the application has it.
    pub fn execute(self, sql: &str, values: &[Given]) -> Result<()> {
        let before = self.last_insert_rowid();
        let outcome = self.prepare(sql)?.each_row(values, |_| Ok(()));
        // SAFETY: The connection is open.
        unsafe { self.api.set_last_insert_rowid(self.db, before) };
        outcome
    }

    pub(super) fn last_insert_rowid(self) -> i64 {
        // SAFETY: The connection is open.
        unsafe { self.api.last_insert_rowid(self.db) }
    }

    /// Says which columns the virtual table that is being connected has.
    pub fn declare(self, create_table: &str) -> Result<()> {
        let sql = CString::new(create_table).map_err(|error| Error::new(error.to_string()))?;
        // SAFETY: The connection is open. SQLite refuses these calls outside a table's constructor.
        unsafe {
            self.check(self.api.declare_vtab(self.db, sql.as_ptr()))?;
            self.check(
                self.api
                    .vtab_config(self.db, ffi::TABLE_SUPPORTS_CONSTRAINTS),
            )?;
            self.check(self.api.vtab_config(self.db, ffi::TABLE_IS_INNOCUOUS))
        }
    }

    /// Missing for a database in memory, a temporary one, and one that is in no file of the system.
    pub fn file_of(self, schema: &str) -> Option<PathBuf> {
        let schema = CString::new(schema).ok()?;
        // SAFETY: The connection is open, and the name is copied before anything can detach it.
        let name =
            unsafe { CStr::from_ptr(self.api.db_filename(self.db, schema.as_ptr()).as_ref()?) };
        Some(PathBuf::from(name.to_str().ok()?)).filter(|path| path.is_absolute() && path.is_file())
    }

    pub fn add_function(self, name: &CStr, arguments: c_int, function: Function) -> Result<()> {
        unsafe extern "C" fn call(context: ffi::Context, count: c_int, values: *const ffi::Value) {
            // SAFETY: This is the callback that `context` and `values` are for, and the function's
            // data is the box below.
            unsafe {
                let data = ffi::Api::of_process().user_data(context);
                let (connection, function) = *data.cast::<(Connection, Function)>();
                let (api, values) = (connection.api, Value::all(connection.api, count, values));
                if let Err(error) =
                    guarded(|| function(connection, &values, Output::new(api, context)))
                {
                    api.result_error(
                        context,
                        error.message.as_ptr(),
                        error.message.len() as c_int,
                    );
                    api.result_error_code(context, error.code);
                }
            }
        }
        let data = Box::into_raw(Box::new((self, function))).cast();
        let (flags, destroy) = (
            ffi::UTF8 | ffi::INNOCUOUS_FUNCTION,
            drop_box::<(Self, Function)>,
        );
        // SAFETY: The connection is open. SQLite owns `data` from here on, even if this fails.
        self.check(unsafe {
            (self.api).create_function_v2(
                self.db,
                name.as_ptr(),
                arguments,
                flags,
                data,
                call,
                0,
                0,
                Some(destroy),
            )
        })
    }

    pub(super) fn check(self, code: c_int) -> Result<()> {
        if code == ffi::OK {
            return Ok(());
        }
        // SAFETY: The connection is open, and its message is copied at once.
        let message = unsafe { CStr::from_ptr(self.api.errmsg(self.db)) };
        Err(Error::with_code(code, message.to_string_lossy()))
    }
}

pub(super) unsafe extern "C" fn drop_box<T>(data: *mut c_void) {
    // SAFETY: SQLite calls this once, with the box that it was registered with.
    drop(unsafe { Box::from_raw(data.cast::<T>()) });
}

pub struct Statement {
    connection: Connection,
    raw: ffi::Statement,
}

/// The row that a statement is at.
pub struct Row<'a>(&'a Statement);

impl Statement {
    pub fn first_row<T>(
        &mut self,
        values: &[Given],
        read: impl FnOnce(Row) -> Result<T>,
    ) -> Result<Option<T>> {
        self.run(values, |this| this.step()?.map(read).transpose())
    }

    pub fn each_row(
        &mut self,
        values: &[Given],
        mut visit: impl FnMut(Row) -> Result<()>,
    ) -> Result<()> {
        self.run(values, |this| {
            while let Some(row) = this.step()? {
                visit(row)?;
            }
            Ok(())
        })
    }

    /// The values are bound only while `work` runs.
    fn run<T>(&mut self, values: &[Given], work: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        let (api, raw) = (self.connection.api, self.raw);
        let bind = |(index, value): (c_int, &Given)| {
            // SAFETY: The statement is valid. SQLite copies bytes, and a pointer is unbound below.
            self.connection.check(unsafe {
                match value {
                    Given::Integer(number) => api.bind_int64(raw, index, *number),
                    Given::Text(text) => api.bind_text64(
                        raw,
                        index,
                        text.as_ptr(),
                        text.len() as u64,
                        ffi::COPY,
                        ffi::UTF8 as u8,
                    ),
                    Given::Blob(bytes) => {
                        api.bind_blob64(raw, index, bytes.as_ptr(), bytes.len() as u64, ffi::COPY)
                    }
                    Given::Pointer(target) => api.bind_pointer(
                        raw,
                        index,
                        std::ptr::from_ref(target).cast(),
                        POINTER_KIND.as_ptr(),
                        None,
                    ),
                }
            })
        };
        let outcome = (1..)
            .zip(values)
            .try_for_each(bind)
            .and_then(|()| work(self));
        // SAFETY: The statement is valid, and none of its rows is in use any more.
        unsafe {
            api.reset(raw);
            api.clear_bindings(raw);
        }
        outcome
    }

    fn step(&self) -> Result<Option<Row<'_>>> {
        // SAFETY: The statement is valid. Both callers are done with one row before the next.
        match unsafe { self.connection.api.step(self.raw) } {
            ffi::ROW => Ok(Some(Row(self))),
            ffi::DONE => Ok(None),
            code => self.connection.check(code).map(|()| None),
        }
    }
}

impl Drop for Statement {
    fn drop(&mut self) {
        // SAFETY: The statement is valid, and is not used again.
        unsafe { self.connection.api.finalize(self.raw) };
    }
}

impl Row<'_> {
    pub fn integer(&self, column: c_int) -> i64 {
        // SAFETY: The statement is at a row.
        unsafe { self.0.connection.api.column_int64(self.0.raw, column) }
    }

    pub fn blob(&self, column: c_int) -> &[u8] {
        let (api, raw) = (self.0.connection.api, self.0.raw);
        // SAFETY: The statement stays at this row while it is borrowed.
        unsafe { slice(api.column_blob(raw, column), api.column_bytes(raw, column)) }
    }
}
