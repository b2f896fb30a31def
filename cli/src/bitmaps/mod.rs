//! The commands on bitmaps, keys and the database as a whole.

mod bits;
mod bytes;
mod compare;
mod erasure;
pub mod expression;
mod fields;
mod files;
mod ids;
mod input;
mod keys;
mod listing;
mod own_layout;
mod query;
mod upkeep;
mod values;

use anyhow::Result;

use crate::database::Database;

#[derive(clap::Subcommand)]
pub enum Command {
    #[command(flatten)]
    Bits(bits::Command),
    #[command(flatten)]
    Query(query::Command),
    #[command(flatten)]
    Listing(listing::Command),
    #[command(flatten)]
    Compare(compare::Command),
    /// Read and write packed counters, as Redis's BITFIELD does
    #[command(subcommand, after_help = fields::EXAMPLES)]
    Field(fields::Command),
    /// Keep an integer for each offset, and sum, rank and compare them
    #[command(subcommand, after_help = values::EXAMPLES)]
    Values(values::Command),
    /// Read and write a key as bytes, in Redis's bit order
    #[command(subcommand, after_help = bytes::EXAMPLES)]
    Bytes(bytes::Command),
    #[command(flatten)]
    Ids(ids::Command),
    #[command(flatten)]
    Keys(keys::Command),
    #[command(flatten)]
    Files(files::Command),
    #[command(flatten)]
    Upkeep(upkeep::Command),
}

impl Command {
    pub fn run(self, database: &Database) -> Result<()> {
        match self {
            Self::Bits(command) => command.run(database),
            Self::Query(command) => command.run(database),
            Self::Listing(command) => command.run(database),
            Self::Compare(command) => command.run(database),
            Self::Field(command) => command.run(database),
            Self::Values(command) => command.run(database),
            Self::Bytes(command) => command.run(database),
            Self::Ids(command) => command.run(database),
            Self::Keys(command) => command.run(database),
            Self::Files(command) => command.run(database),
            Self::Upkeep(command) => command.run(database),
        }
    }
}
