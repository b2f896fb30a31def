//! Commands that reduce an expression to one number.

use anyhow::{Context, Result};

use super::expression::{ExprArg, warn_of_mistakes};
use super::input::{self, Range};
use crate::database::Database;
use crate::output;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print how many bits are set
    #[command(after_help = "\
Examples:
  bitshelf count login:2025-01-01
  bitshelf count 'all(login:2025-01-0[1-7]) - banned'
  bitshelf count 'atleast(3, login:2025-01-*)' --range 0..1000000")]
    Count {
        #[command(flatten)]
        of: ExprArg,
        /// Count only the offsets in this half-open range
        #[arg(long, value_name = "A..B", value_parser = input::range)]
        range: Option<Range>,
    },
    /// Store an expression's result and print its count
    #[command(after_help = "Example:\n  bitshelf op login:january 'any(login:2025-01-*)'")]
    Op {
        /// The key to replace, which may be one of the inputs
        dest: String,
        #[command(flatten)]
        of: ExprArg,
    },
    /// Print the first set or clear bit from a position
    #[command(after_help = "Example:\n  bitshelf first seats --clear --from 100")]
    First {
        #[command(flatten)]
        of: ExprArg,
        /// The first offset to look at
        #[arg(long, value_name = "OFFSET", default_value_t = 0)]
        from: u64,
        /// Look for a clear bit
        #[arg(long)]
        clear: bool,
    },
    /// Print the lowest set offset
    #[command(after_help = "Example:\n  bitshelf min 'customers - contacted'")]
    Min(ExprArg),
    /// Print the highest set offset
    #[command(after_help = "Example:\n  bitshelf max customers")]
    Max(ExprArg),
    /// Print how many set bits lie at or below an offset
    #[command(after_help = "Example:\n  bitshelf rank customers 5000")]
    Rank {
        #[command(flatten)]
        of: ExprArg,
        /// The last offset to count
        offset: u64,
    },
    /// Print the Nth lowest set offset
    #[command(after_help = "Example:\n  bitshelf select customers 999")]
    Select {
        #[command(flatten)]
        of: ExprArg,
        /// How many set bits to pass over: 0 gives the lowest
        n: u64,
    },
}

impl Command {
    pub fn run(self, database: &Database) -> Result<()> {
        const EMPTY: &str = "no bit is set";
        output::line(match self {
            Self::Count { of, range } => {
                of.read(&database.for_one_pass(), |view, expr| match range {
                    Some(range) => Ok(view.count_range(expr, range)?),
                    None => Ok(view.count(expr)?),
                })
            }
            Self::Op { dest, of } => database.transaction(|tx| {
                warn_of_mistakes(tx, &of.expr)?;
                Ok(tx.store(&dest, of.expr)?)
            }),
            Self::First { of, from, clear } => of.read(database, |view, expr| {
                let (found, state) = if clear {
                    (view.first_clear(expr, from)?, "clear")
                } else {
                    (view.first_set(expr, from)?, "set")
                };
                found.with_context(|| format!("no bit is {state} from {from} on"))
            }),
            Self::Min(of) => of.read(database, |view, expr| view.min(expr)?.context(EMPTY)),
            Self::Max(of) => of.read(database, |view, expr| view.max(expr)?.context(EMPTY)),
            Self::Rank { of, offset } => of.read(&database.for_one_pass(), |view, expr| {
                Ok(view.rank(expr, offset)?)
            }),
            Self::Select { of, n } => of.read(database, |view, expr| {
                view.select(expr, n)?
                    .with_context(|| format!("no more than {n} bits are set"))
            }),
        }?)
    }
}
