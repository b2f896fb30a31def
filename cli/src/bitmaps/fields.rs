//! Commands on packed counters.

use anyhow::{Context, Result, ensure};
use bitshelf::{Expr, Field};

use super::expression::warn_of_mistakes;
use crate::database::Database;
use crate::output;

pub const EXAMPLES: &str = "\
Examples:
  bitshelf field add streak u6 1 --who login:today --overflow saturate
  bitshelf field set streak u6 0 --who 'login:yesterday - login:today'
  bitshelf field get streak u6 --index 42";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print a counter
    #[command(after_help = "Example:\n  bitshelf field get streak u6 --index 42")]
    Get(Counter),
    /// Write a counter and print its old value; with --who, print how many changed
    #[command(after_help = "Example:\n  bitshelf field set streak u6 0 --index 42")]
    Set(Change),
    /// Add to a counter and print its new value; with --who, print how many changed
    #[command(after_help = "Example:\n  bitshelf field add streak u6 1 --who login:today")]
    Add(Change),
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("place").required(true))]
pub struct Counter {
    /// The key that holds the counters
    key: String,
    /// Unsigned u1 to u63, or signed i1 to i64
    #[arg(value_name = "TYPE")]
    field: Field,
    /// The Nth counter of this type, from 0
    #[arg(long, value_name = "N", group = "place")]
    index: Option<u64>,
    /// The counter that starts at this bit
    #[arg(long, value_name = "OFFSET", group = "place")]
    bit: Option<u64>,
}

#[derive(clap::Args)]
pub struct Change {
    #[command(flatten)]
    counter: Counter,
    /// The value to write, or the amount to add
    #[arg(allow_negative_numbers = true)]
    value: i64,
    /// Every counter whose index is in this expression
    #[arg(long, value_name = "EXPR", group = "place", value_parser = Expr::parse)]
    who: Option<Expr>,
    /// What to do with a result that does not fit
    #[arg(long, value_enum, ignore_case = true, default_value = "fail")]
    overflow: Overflow,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Overflow {
    /// Fail, and change no counter
    Fail,
    /// With --who, leave those counters as they are and change the others
    Skip,
    /// Stop at the type's lowest or highest value
    Saturate,
    /// Keep the low bits
    Wrap,
}

impl Command {
    pub fn run(self, database: &Database) -> Result<()> {
        match self {
            Self::Get(counter) => database.read(|view| {
                warn_of_mistakes(view, &Expr::key(&counter.key))?;
                output::line(view.field(&counter.key, counter.field, counter.first_bit()?)?)
            }),
            Self::Set(change) => change.apply(database, false),
            Self::Add(change) => change.apply(database, true),
        }
    }
}

impl Counter {
    fn first_bit(&self) -> Result<u64> {
        match self.index {
            Some(index) => Ok(self.field.offset_of(index)?),
            None => self.bit.context("give --index or --bit"),
        }
    }
}

impl Change {
    fn apply(self, database: &Database, add: bool) -> Result<()> {
        let (key, field, value) = (&self.counter.key, self.counter.field, self.value);
        let overflow = match self.overflow {
            Overflow::Fail | Overflow::Skip => bitshelf::Overflow::Fail,
            Overflow::Saturate => bitshelf::Overflow::Saturate,
            Overflow::Wrap => bitshelf::Overflow::Wrap,
        };
        if let Some(who) = self.who {
            return output::line(database.transaction(|tx| {
                warn_of_mistakes(tx, &who)?;
                // Counted first, since `who` may read the key itself.
                let all = tx.count(&who)?;
                let changed = if add {
                    tx.increment_fields(key, field, who, value, overflow)?
                } else {
                    tx.set_fields(key, field, who, value, overflow)?
                };
                let must_change = if add { value != 0 } else { !field.holds(value) };
                ensure!(
                    !must_change || changed == all || self.overflow != Overflow::Fail,
                    "the result does not fit {} of the counters, so none was changed; see --overflow",
                    all - changed
                );
                Ok(changed)
            })?);
        }
        let bit = self.counter.first_bit()?;
        output::line(database.transaction(|tx| {
            let result = if add {
                tx.increment_field(key, field, bit, value, overflow)?
            } else {
                tx.set_field(key, field, bit, value, overflow)?
            };
            result.context("the result does not fit the counter; see --overflow")
        })?)
    }
}
