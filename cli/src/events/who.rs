//! The flags that turn one number of a report into its users.

use std::io::Write;

use anyhow::Result;
use bitshelf::View;
use bitshelf_analytics::{Reports, Users};

use super::table::TableArgs;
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

    /// Lists or stores the users that `find` picks.
    pub fn run(
        &self,
        database: &Database,
        table: &TableArgs,
        find: impl Fn(Reports) -> bitshelf_analytics::Result<Users>,
    ) -> Result<()> {
        let (scope, format) = (&table.scope, table.format());
        let Some(key) = &self.store else {
            return database.read(|view| list(view, &find(scope.reports(view)?)?, format));
        };
        // A report on a database that is missing must not create one.
        drop(database.open_read_only()?);
        output::line(database.transaction(|tx| {
            let users = find(scope.reports(tx)?)?;
            Ok(users.store(tx, key)?)
        })?)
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
