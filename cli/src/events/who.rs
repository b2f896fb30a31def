//! The flags that turn one number of a report into its users.

use std::io::Write;

use anyhow::Result;
use bitshelf::View;
use bitshelf_analytics::{Request, Users};

use super::refuse;
use super::table::{TableArgs, integer};
use crate::database::Database;
use crate::output::{self, Format, Table};

#[derive(clap::Args)]
#[group(id = "who", multiple = false, conflicts_with = "split")]
pub struct Who {
    /// Print the users' own ids instead of numbers, one a line
    #[arg(long)]
    list: bool,
    /// Store the users as a bitmap, and print their number
    #[arg(long, value_name = "KEY")]
    store: Option<String>,
}

impl Who {
    pub fn is_asked(&self) -> bool {
        self.list || self.store.is_some()
    }

    /// Lists or stores the users that the request picks, or else prints its table.
    pub fn run(&self, database: &Database, table: &TableArgs, request: &Request) -> Result<()> {
        if !self.is_asked() {
            return table.print(database, request);
        }
        refuse(request.conflict_with_users());
        let Some(key) = &self.store else {
            return database.read(|view| list(view, &request.users(view)?, table.format()));
        };
        // A report on a database that is missing must not create one.
        drop(database.open_read_only()?);
        let stored = database.transaction(|tx| Ok(request.store(tx, key)?))?;
        output::line(integer(request, &stored.rows[0], 0))
    }
}

fn list(view: &View, users: &Users, format: Format) -> Result<()> {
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
