//! The commands for people who come from Redis.

mod migrate;
mod remote;
mod serve;
#[cfg(unix)]
mod service;

use anyhow::Result;

use crate::database::Database;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Serve the database to Redis clients
    #[command(after_help = serve::EXAMPLES)]
    Serve(serve::Serve),
    /// Copy strings and hashes, with their expiry, from a running Redis or back to one
    #[command(after_help = migrate::EXAMPLES)]
    Migrate(migrate::Migrate),
}

impl Command {
    pub fn run(self, database: &Database) -> Result<()> {
        match self {
            Self::Serve(command) => command.run(database),
            Self::Migrate(command) => command.run(database),
        }
    }
}
