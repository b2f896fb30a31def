//! `events`.

use anyhow::Result;
use bitshelf_analytics::{Period, Report};

use super::table::TableArgs;
use crate::database::Database;

/// List the events, with their days and users
#[derive(clap::Args)]
#[command(after_help = "Example:\n  bitshelf events --from 2025-01-01")]
pub struct Events {
    #[command(flatten)]
    table: TableArgs,
}

impl Events {
    pub fn run(self, database: &Database) -> Result<()> {
        let request = self.table.request(Report::Events, Period::Day);
        self.table.print(database, &request)
    }
}
