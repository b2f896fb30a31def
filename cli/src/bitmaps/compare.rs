//! Commands that compare several bitmaps in one pass.

use anyhow::Result;
use bitshelf::{Expr, Key, Space, View};

use super::expression::{ExprArg, Operand, spread, warn_of_mistakes};
use crate::database::Database;
use crate::output::{self, Cell, Format, FormatArg, Table};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Count the offsets that exactly 1, 2, 3... of the inputs hold
    #[command(after_help = "Example:\n  bitshelf histogram 'login:2025-01-*'")]
    Histogram(Inputs),
    /// Count the offsets that each pair of inputs shares
    #[command(after_help = "Example:\n  bitshelf pairwise 'plan:*' 'any(login:2025-01-*)'")]
    Pairwise(Inputs),
    /// Count how many of an expression's offsets each matching key has, largest first
    #[command(
        after_help = "Example:\n  bitshelf facets 'tag:beach - tag:private' 'tag:*' --limit 10"
    )]
    Facets(Facets),
    /// Print whether A and B share an offset, true or false
    #[command(after_help = "Example:\n  bitshelf overlaps staff banned")]
    Overlaps(Pair),
    /// Print whether B holds every offset of A, true or false
    #[command(after_help = "Example:\n  bitshelf subset admins staff")]
    Subset(Pair),
}

#[derive(clap::Args)]
pub struct Inputs {
    /// Expressions and globs; each match of a glob is an input
    #[arg(value_name = "EXPR", required = true, value_parser = Operand::parse)]
    operands: Vec<Operand>,
    #[command(flatten)]
    output: FormatArg,
}

#[derive(clap::Args)]
pub struct Facets {
    #[command(flatten)]
    of: ExprArg,
    /// The keys to count, as a pattern with *, ?, [a-z] and {1..7}
    pattern: String,
    /// Print only the N largest counts
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    #[command(flatten)]
    output: FormatArg,
}

#[derive(clap::Args)]
pub struct Pair {
    /// A key or expression
    #[arg(value_parser = Expr::parse)]
    a: Expr,
    /// A key or expression
    #[arg(value_parser = Expr::parse)]
    b: Expr,
}

impl Command {
    pub fn run(self, database: &Database) -> Result<()> {
        database.for_one_pass().read(|view| match self {
            Self::Histogram(inputs) => histogram(view, inputs),
            Self::Pairwise(inputs) => pairwise(view, inputs),
            Self::Facets(facets) => facets.print(view),
            Self::Overlaps(pair) => pair.test(view, |a, b| view.overlaps(a, b)),
            Self::Subset(pair) => pair.test(view, |a, b| view.is_subset(a, b)),
        })
    }
}

impl Inputs {
    fn warn_of_mistakes(&self, view: &View) -> Result<()> {
        let mut exprs = self.operands.iter().map(|operand| &operand.expr);
        exprs.try_for_each(|expr| warn_of_mistakes(view, expr))
    }
}

impl Facets {
    fn print(self, view: &View) -> Result<()> {
        warn_of_mistakes(view, &self.of.expr)?;
        if view.keys(Space::MAIN, &self.pattern).next().is_none() {
            output::note(format_args!(
                "warning: no key matches {}",
                Key::new(&self.pattern)
            ));
        }
        let limit = self.limit.unwrap_or(usize::MAX);
        let facets = view.facets(self.of.expr, Space::MAIN, self.pattern, limit)?;
        let mut table = Table::new(self.output.format, ["key", "count"])?;
        for (key, count) in facets {
            table.row([key.name().into(), count.into()])?;
        }
        table.finish()
    }
}

impl Pair {
    fn test(self, view: &View, test: impl Fn(Expr, Expr) -> bitshelf::Result<bool>) -> Result<()> {
        warn_of_mistakes(view, &self.a)?;
        warn_of_mistakes(view, &self.b)?;
        output::line(test(self.a, self.b)?)
    }
}

fn histogram(view: &View, inputs: Inputs) -> Result<()> {
    inputs.warn_of_mistakes(view)?;
    let exprs: Vec<_> = inputs.operands.into_iter().map(|it| it.expr).collect();
    let counts = view.histogram_of_keys(&exprs)?;
    let mut table = Table::new(inputs.output.format, ["inputs", "count"])?;
    for (holders, count) in counts.into_iter().enumerate().skip(1) {
        table.row([holders.into(), count.into()])?;
    }
    table.finish()
}

/// People get a matrix. Programs get a row for each pair, so that the columns never change.
fn pairwise(view: &View, inputs: Inputs) -> Result<()> {
    inputs.warn_of_mistakes(view)?;
    let (names, exprs) = spread(view, inputs.operands)?;
    let matrix = view.pairwise(&exprs)?;
    let labels = || names.iter().map(|name| Cell::from(&name[..]));
    let mut table;
    if inputs.output.format == Format::Table {
        table = Table::new(Format::Table, [Cell::Empty].into_iter().chain(labels()))?;
        for (label, counts) in labels().zip(matrix) {
            let counts = counts.into_iter().map(Cell::from);
            table.row([label].into_iter().chain(counts))?;
        }
    } else {
        table = Table::new(inputs.output.format, ["a", "b", "count"])?;
        for (a, counts) in names.iter().zip(matrix) {
            for (b, count) in labels().zip(counts) {
                table.row([a[..].into(), b, count.into()])?;
            }
        }
    }
    table.finish()
}
