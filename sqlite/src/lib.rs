//! A bitmap index for SQLite, as a loadable extension. `docs/sqlite.md` is its manual.
//!
//! A virtual table cannot commit two stores at once, so only SQLite's file is committed. A table's
//! `changes` go into a `log` in that file, where transactions, savepoints, crashes and backups treat
//! them like any other rows. The bitshelf database in the `folder` beside it is an `index` of that
//! log, which each query first moves to the step that its own connection sees.
//!
//! `table` ties those together, `plan` and `cursor` answer a `SELECT`, and `functions` has the
//! counts. `sql` wraps SQLite's C interface, and has all of the unsafe code.

mod changes;
mod cursor;
mod error;
mod folder;
mod functions;
mod index;
mod log;
mod plan;
mod sql;
mod table;

use error::{Error, Result};

/// Adds the table and the functions to a connection.
fn register(connection: sql::Connection) -> Result<()> {
    connection.add_table::<table::Handle>(c"bitshelf", table::Registry::default())?;
    connection.add_table_function::<functions::Facets>(c"bitshelf_facets")?;
    connection.add_function(c"bitshelf_count", 2, functions::count)
}
