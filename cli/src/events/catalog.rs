//! `events`.

use anyhow::Result;

use super::keep::{POLICY_COLUMNS, policy_cells};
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
        let columns = [
            &["event", "first_day", "last_day", "days", "users"][..],
            &POLICY_COLUMNS,
        ]
        .concat();
        self.table
            .print(database, &["*"], &columns, |reports, rows| {
                for event in reports.events()? {
                    let mut row = cells![
                        event.name,
                        event.first_day,
                        event.last_day,
                        event.days,
                        event.users
                    ];
                    row.extend(policy_cells(event.policy));
                    rows.add(row)?;
                }
                Ok(())
            })
    }
}
