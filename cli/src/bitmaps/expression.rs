//! Expressions as arguments.

use anyhow::Result;
use bitshelf::{Expr, Snapshot, View};

use crate::database::Database;
use crate::output;

const HELP: &str = "\
A key, or an expression such as 'all(login:2025-01-0[1-7]) - banned'

From tightest to loosest, the operators are ` - ` (with spaces), `&`, `^` and `|`. any(...), \
all(...), atleast(N, ...) and exactly(N, ...) take expressions and globs, in which {1..7} and \
{2025-01-28..2025-02-03} name each key in turn. Double quotes hold a name with spaces or operators \
in it, as in any(\"Order Completed:\"*). A missing key is the empty set.";

/// An expression as a positional argument, for commands to flatten into theirs.
#[derive(clap::Args)]
pub struct ExprArg {
    /// A key, or an expression such as 'a & b'
    #[arg(value_parser = Expr::parse, long_help = HELP)]
    pub expr: Expr,
}

impl ExprArg {
    /// Runs `work` on one snapshot, after warning of likely mistakes.
    pub fn read<T>(
        &self,
        database: &Database,
        work: impl FnOnce(&Snapshot, &Expr) -> Result<T>,
    ) -> Result<T> {
        database.read(|view| {
            warn_of_mistakes(view, &self.expr)?;
            work(view, &self.expr)
        })
    }
}

/// Names missing keys and globs without a match, which are empty sets and often typing mistakes.
pub fn warn_of_mistakes(view: &View, expr: &Expr) -> Result<()> {
    for name in view.unmatched(expr)? {
        output::note(format_args!("warning: no key matches {name}"));
    }
    Ok(())
}

/// One of several inputs on the command line.
#[derive(Clone)]
pub struct Operand {
    text: String,
    pub expr: Expr,
}

impl Operand {
    pub fn parse(text: &str) -> bitshelf::Result<Self> {
        let (text, expr) = (text.to_owned(), Expr::parse_input(text)?);
        Ok(Self { text, expr })
    }
}

/// The name and expression of each input, with every key of a glob as an input of its own.
pub fn spread(view: &View, operands: Vec<Operand>) -> Result<(Vec<Vec<u8>>, Vec<Expr>)> {
    let mut inputs = Vec::new();
    for Operand { text, expr } in operands {
        match view.keys_of(&expr)? {
            Some(keys) => inputs.extend(keys.iter().map(|key| (key.name().to_vec(), key.into()))),
            None => inputs.push((text.into_bytes(), expr)),
        }
    }
    Ok(inputs.into_iter().unzip())
}
