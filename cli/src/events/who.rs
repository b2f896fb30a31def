//! Lists or stores the users behind one number of a report.

use std::io::Write;

use anyhow::Result;
use bitshelf::View;
use bitshelf_analytics::Request;

use super::table::integer;
use crate::database::Database;
use crate::output::{self, Format, Table};

pub fn store(database: &Database, request: &Request, key: &str) -> Result<()> {
    let stored = database.transaction(|tx| Ok(request.store(tx, key)?))?;
    output::line(integer(request, &stored.rows[0], 0))
}

pub fn list(view: &View, request: &Request, format: Format) -> Result<()> {
    let users = request.users(view)?;
    if format != Format::Table {
        let mut table = Table::new(format, ["user"])?;
        users.for_each_id(view, |id| table.row([id.into()]))?;
        return table.finish();
    }
    let mut out = output::stdout();
    users.for_each_id(view, |id| {
        anyhow::Ok(writeln!(out, "{}", output::inert(id))?)
    })?;
    Ok(out.flush()?)
}
