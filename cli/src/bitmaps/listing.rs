//! Commands that print the members of an expression.

use std::io::{BufWriter, Write};
use std::ops::Bound;

use anyhow::Result;
use bitshelf::{Expr, IdMode, View};

use super::expression::ExprArg;
use super::input::{self, Range};
use crate::database::Database;
use crate::output::{self, Cell, Format, FormatArg, Stdout, Table};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the set offsets in order, one a line
    #[command(after_help = "\
Examples:
  bitshelf list 'customers - contacted' --ids
  bitshelf list customers --after 5000 --limit 100
  bitshelf list customers --reverse --before 5001 --limit 100")]
    List {
        #[command(flatten)]
        of: ExprArg,
        /// Only offsets above this one
        #[arg(long, value_name = "N")]
        after: Option<u64>,
        /// Only offsets below this one
        #[arg(long, value_name = "N")]
        before: Option<u64>,
        /// Stop after this many
        #[arg(long, value_name = "N")]
        limit: Option<u64>,
        /// Go from the highest offset down
        #[arg(long)]
        reverse: bool,
        #[command(flatten)]
        style: Style,
    },
    /// Print the start and the exclusive end of each stretch of set bits
    #[command(after_help = "\
Examples:
  bitshelf runs door:open
  bitshelf runs sensor:alive --gaps --range 0..1440")]
    Runs {
        #[command(flatten)]
        of: ExprArg,
        /// Print the stretches of clear bits instead
        #[arg(long)]
        gaps: bool,
        /// Look only at this half-open range
        #[arg(long, value_name = "A..B", value_parser = input::range, default_value = "0..")]
        range: Range,
        #[command(flatten)]
        output: FormatArg,
    },
    /// Print a uniform random sample of the set offsets, without repeats
    #[command(after_help = "Example:\n  bitshelf sample 'customers - staff' 10 --ids")]
    Sample {
        #[command(flatten)]
        of: ExprArg,
        /// How many to draw
        n: u64,
        /// The same seed draws the same sample from the same bits [default: random]
        #[arg(long, value_name = "N")]
        seed: Option<u64>,
        #[command(flatten)]
        style: Style,
    },
}

#[derive(clap::Args)]
pub struct Style {
    /// Print the users' own ids
    #[arg(long)]
    ids: bool,
    #[command(flatten)]
    output: FormatArg,
}

impl Command {
    pub fn run(self, database: &Database) -> Result<()> {
        match self {
            Self::List {
                of,
                after,
                before,
                limit,
                reverse,
                style,
            } => of.read(database, |view, expr| {
                let beyond = |end: Option<u64>| end.map_or(Bound::Unbounded, Bound::Excluded);
                let range = (beyond(after), beyond(before));
                let mut offsets = if reverse {
                    view.iter_range_rev(expr, range)?
                } else {
                    view.iter_range(expr, range)?
                };
                let mut printer = Printer::new(view, expr, &style)?;
                let mut wanted = limit.unwrap_or(u64::MAX);
                while wanted > 0
                    && let Some(batch) = offsets.next_batch()?
                {
                    let taken = wanted.min(batch.len() as u64);
                    printer.print(&batch[..taken as usize])?;
                    wanted -= taken;
                }
                printer.finish()
            }),
            Self::Runs {
                of,
                gaps,
                range,
                output,
            } => of.read(database, |view, expr| {
                let runs = match gaps {
                    true => view.gaps(expr, range)?,
                    false => view.runs(expr, range)?,
                };
                let mut table = Table::new(output.format, ["start", "end"])?;
                for run in runs {
                    let (start, last) = run?.into_inner();
                    table.row([start.into(), Cell::Integer(i128::from(last) + 1)])?;
                }
                table.finish()
            }),
            Self::Sample { of, n, seed, style } => of.read(database, |view, expr| {
                let seed = seed.unwrap_or_else(|| fastrand::u64(..));
                let mut printer = Printer::new(view, expr, &style)?;
                view.sample_each(expr, n, seed, |offsets| printer.print(offsets))?;
                printer.finish()
            }),
        }
    }
}

/// Streams offsets, or the ids that they stand for.
struct Printer<'a> {
    /// Absent where offsets are printed as they are, as in keys whose offsets are the users' ids.
    dictionary: Option<&'a View>,
    sink: Sink,
}

enum Sink {
    Lines(BufWriter<Stdout>),
    Table(Table),
}

impl<'a> Printer<'a> {
    fn new(view: &'a View, expr: &Expr, style: &Style) -> Result<Self> {
        let dictionary = (style.ids && view.id_mode_of(expr)? == IdMode::Mapped).then_some(view);
        let sink = match style.output.format {
            Format::Table => Sink::Lines(output::stdout()),
            format => Sink::Table(Table::new(
                format,
                [if style.ids { "id" } else { "offset" }],
            )?),
        };
        Ok(Self { dictionary, sink })
    }

    fn print(&mut self, offsets: &[u64]) -> Result<()> {
        let Some(view) = self.dictionary else {
            return self.print_offsets(offsets);
        };
        view.for_each_id_at(IdMode::Mapped, offsets, |id| match &mut self.sink {
            Sink::Lines(out) => Ok(writeln!(out, "{}", output::id_line(id))?),
            Sink::Table(table) => table.row([id.into()]),
        })
    }

    fn print_offsets(&mut self, offsets: &[u64]) -> Result<()> {
        let mut digits = itoa::Buffer::new();
        for &offset in offsets {
            match &mut self.sink {
                Sink::Lines(out) => {
                    out.write_all(digits.format(offset).as_bytes())?;
                    out.write_all(b"\n")?;
                }
                Sink::Table(table) => table.row([offset.into()])?,
            }
        }
        Ok(())
    }

    fn finish(self) -> Result<()> {
        match self.sink {
            Sink::Lines(mut out) => Ok(out.flush()?),
            Sink::Table(table) => table.finish(),
        }
    }
}
