//! Commands on keys of values.

use anyhow::{Context, Result, bail};
use bitshelf::{Expr, IdMode, Key, Order, Snapshot, Transaction, Values, View};

use super::expression::warn_of_mistakes;
use super::input::{self, Batch, Bits, Ids, Input};
use crate::database::Database;
use crate::output::{self, Cell, FormatArg, Table};

pub const EXAMPLES: &str = "\
Examples:
  bitshelf values add spent:2025-01-01 42 1999
  bitshelf values sum 'spent:2025-01-*' --where plan:pro
  bitshelf count 'value(spent:2025-01-*) >= 10000'";

const NO_VALUES: &str = "there are no values";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write values in one atomic, durable write, and print how many changed
    #[command(after_help = "\
Examples:
  bitshelf values set age 42 37
  cut -f1,4 users.tsv | bitshelf values set age --ids -")]
    Set(Change),
    /// Add to values, which start from 0, and print the new one; with `-`, how many changed
    #[command(after_help = "Example:\n  bitshelf values add balance 42 -250")]
    Add(Change),
    /// Print one value
    #[command(after_help = "Example:\n  bitshelf values get balance 42")]
    Get {
        /// The key of values
        key: String,
        /// Whose value to read
        #[arg(allow_negative_numbers = true)]
        offset: String,
        /// Take a user's own id in place of the offset
        #[arg(long)]
        ids: bool,
    },
    /// Take values away, and print how many there were
    #[command(after_help = "Example:\n  bitshelf values clear balance 7 42")]
    Clear {
        /// The key of values
        key: String,
        /// Offsets and half-open ranges A..B; `-` reads them from standard input
        #[arg(value_name = "OFFSET", required = true, allow_negative_numbers = true)]
        items: Vec<String>,
        /// Take users' own ids in place of offsets; on standard input, one a line
        #[arg(long)]
        ids: bool,
    },
    /// Print the sum
    #[command(after_help = "Example:\n  bitshelf values sum 'spent:2025-01-*' --where plan:pro")]
    Sum(ChosenValues),
    /// Print the lowest value
    #[command(after_help = "Example:\n  bitshelf values min balance")]
    Min(ChosenValues),
    /// Print the highest value
    #[command(after_help = "Example:\n  bitshelf values max balance")]
    Max(ChosenValues),
    /// Print the mean, rounded to 15 decimal places if it has more
    #[command(after_help = "Example:\n  bitshelf values mean age --where login:2025-01-01")]
    Mean(ChosenValues),
    /// Print the lowest value that has at least a share of all values at or below it
    #[command(after_help = "Example:\n  bitshelf values quantile latency 0.99")]
    Quantile {
        #[command(flatten)]
        of: ChosenValues,
        /// From 0 to 1
        #[arg(value_name = "Q", allow_negative_numbers = true)]
        share: f64,
    },
    /// Print the offsets with the highest values, as `offset,value`; ties go by offset
    #[command(after_help = "Example:\n  bitshelf values top 'spent:2025-01-*' 10")]
    Top {
        #[command(flatten)]
        of: ChosenValues,
        /// How many
        n: usize,
        #[command(flatten)]
        rows: Rows,
    },
    /// Print offsets and their values, by offset or in order of value
    #[command(after_help = "\
Examples:
  bitshelf values list balance --format csv
  bitshelf values list taken --order desc --where tag:beach --limit 50 --after 1735689600,17")]
    List {
        #[command(flatten)]
        of: ChosenValues,
        #[command(flatten)]
        paging: Paging,
        #[command(flatten)]
        rows: Rows,
    },
    /// Replace a key with each offset's total over other keys, and print how many have one
    #[command(after_help = "Example:\n  bitshelf values store january 'spent:2025-01-*'")]
    Store {
        /// The key to replace
        dest: String,
        #[command(flatten)]
        of: ChosenValues,
    },
}

#[derive(clap::Args)]
pub struct Change {
    /// The key of values
    key: String,
    /// Whose value to change; `-` reads `OFFSET VALUE` lines from standard input
    #[arg(allow_negative_numbers = true)]
    offset: String,
    /// A whole number of 64 bits
    #[arg(allow_negative_numbers = true)]
    value: Option<i64>,
    /// Take users' own ids in place of offsets
    #[arg(long)]
    ids: bool,
}

#[derive(clap::Args)]
pub struct ChosenValues {
    /// A key of values, or a glob, whose values add up for each offset
    #[arg(value_name = "KEY", value_parser = Values::parse)]
    values: Values,
    /// Only these offsets
    #[arg(long = "where", value_name = "EXPR", value_parser = Expr::parse)]
    filter: Option<Expr>,
}

#[derive(clap::Args)]
pub struct Paging {
    /// Go by value; equal values go by offset
    #[arg(long, value_enum, ignore_case = true)]
    order: Option<Direction>,
    /// Stop after this many
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Go on after this row, the last of the page before
    #[arg(
        long,
        value_name = "VALUE,OFFSET",
        requires = "order",
        allow_hyphen_values = true
    )]
    #[arg(value_parser = parse_cursor)]
    after: Option<(u64, i64)>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Direction {
    Asc,
    Desc,
}

fn parse_cursor(text: &str) -> Result<(u64, i64)> {
    let (value, offset) = text.split_once(',').context("expected VALUE,OFFSET")?;
    Ok((input::offset(offset)?, value.parse()?))
}

#[derive(clap::Args)]
pub struct Rows {
    /// Print users' own ids in place of offsets
    #[arg(long)]
    ids: bool,
    #[command(flatten)]
    format: FormatArg,
}

impl Command {
    pub fn run(self, database: &Database) -> Result<()> {
        match self {
            Self::Set(change) => change.apply(database, false),
            Self::Add(change) => change.apply(database, true),
            Self::Get { key, offset, ids } => output::line(database.read(|view| {
                warn_of_mistakes(view, &Values::from(&key).within(..))?;
                let found = match ids {
                    true => known_offsets(view, &key, &[&offset])?.pop(),
                    false => Some(input::offset(&offset)?),
                };
                let value = found.map(|offset| view.value(&key, offset)).transpose()?;
                value
                    .flatten()
                    .with_context(|| format!("{offset} has no value in {key}"))
            })?),
            Self::Clear {
                key,
                items,
                ids: false,
            } => in_batches(database, Input::new(&items)?, |tx, bits| {
                clear(tx, &key, bits)
            }),
            Self::Clear {
                key,
                items,
                ids: true,
            } => in_batches(database, Input::new(&items)?, |tx, Ids(ids)| {
                let offsets = known_offsets(tx, &key, &ids)?;
                Ok(tx.clear_values(&key, &offsets)?)
            }),
            Self::Sum(of) => of.print(database, |view, values| view.sum_values(values).map(Some)),
            Self::Min(of) => of.print(database, |view, values| view.min_value(values)),
            Self::Max(of) => of.print(database, |view, values| view.max_value(values)),
            Self::Mean(of) => of.print(database, |view, values| view.mean_value(values)),
            Self::Quantile { of, share } => {
                of.print(database, |view, values| view.quantile(values, share))
            }
            Self::Top { of, n, rows } => database.for_one_pass().read(|view| {
                let values = of.checked(view)?;
                let (offsets, numbers): (Vec<_>, Vec<_>) =
                    view.top_values(&values, n)?.into_iter().unzip();
                let mut printer = rows.start(view, &values)?;
                printer.add(&offsets, &numbers)?;
                printer.table.finish()
            }),
            Self::List { of, paging, rows } => database.for_one_pass().read(|view| {
                let values = of.checked(view)?;
                let mut printer = rows.start(view, &values)?;
                paging.print(view, values, &mut printer)?;
                printer.table.finish()
            }),
            Self::Store { dest, of } => output::line(database.transaction(|tx| {
                let values = of.checked(tx)?;
                Ok(tx.store_values(dest, values)?)
            })?),
        }
    }
}

impl ChosenValues {
    fn checked(self, view: &View) -> Result<Values> {
        let values = self.filter.into_iter().fold(self.values, Values::only);
        warn_of_mistakes(view, &values.within(..))?;
        Ok(values)
    }

    fn print<T: std::fmt::Display>(
        self,
        database: &Database,
        ask: impl FnOnce(&Snapshot, Values) -> bitshelf::Result<Option<T>>,
    ) -> Result<()> {
        let answer = database
            .for_one_pass()
            .read(|view| Ok(ask(view, self.checked(view)?)?))?;
        output::line(answer.context(NO_VALUES)?)
    }
}

impl Paging {
    fn print(self, view: &View, mut values: Values, printer: &mut Printer) -> Result<()> {
        let order = match self.order {
            Some(Direction::Asc) => Order::Ascending,
            Some(Direction::Desc) => Order::Descending,
            None => {
                if let Some(limit) = self.limit
                    && let Some(end) = view.select(values.within(..), limit as u64)?
                {
                    values = values.only(Expr::range(..end));
                }
                return view
                    .for_each_value(values, |offsets, numbers| printer.add(offsets, numbers));
            }
        };
        let (mut after, mut wanted) = (self.after, self.limit.unwrap_or(usize::MAX));
        while wanted > 0 {
            let len = wanted.min(View::MAX_PAGE_LEN);
            let page = view.page_of_values(&values, order, after, len)?;
            (after, wanted) = (
                page.last().copied(),
                if page.len() < len { 0 } else { wanted - len },
            );
            let (offsets, numbers): (Vec<_>, Vec<_>) = page.into_iter().unzip();
            printer.add(&offsets, &numbers)?;
        }
        Ok(())
    }
}

impl Rows {
    fn start<'a>(&self, view: &'a View, values: &Values) -> Result<Printer<'a>> {
        let ids = (self.ids.then(|| view.id_mode_of(values.within(..)))).transpose()?;
        let owner = if self.ids { "id" } else { "offset" };
        let table = Table::new(self.format.format, [owner, "value"])?;
        Ok(Printer { view, ids, table })
    }
}

/// Streams values, each after its offset or its user's id.
struct Printer<'a> {
    view: &'a View,
    ids: Option<IdMode>,
    table: Table,
}

impl Printer<'_> {
    fn add(&mut self, offsets: &[u64], values: &[i64]) -> Result<()> {
        let mut values = values.iter().copied();
        let mut row = |owner: Cell| self.table.row([owner, values.next().into()]);
        match self.ids {
            Some(ids @ IdMode::Mapped) => {
                self.view.for_each_id_at(ids, offsets, |id| row(id.into()))
            }
            _ => offsets.iter().try_for_each(|offset| row((*offset).into())),
        }
    }
}

impl Change {
    fn apply(self, database: &Database, adds: bool) -> Result<()> {
        let key = Key::new(&self.key);
        let write = |tx: &mut Transaction, rows: &[(u64, i64)]| match adds {
            true => Ok(tx.add_values(&key, rows)?),
            false => Ok(tx.set_values(&key, rows)?),
        };
        let allot = |tx: &mut Transaction, ids: &[Vec<u8>]| -> Result<Vec<u64>> {
            tx.create_values(&key)?;
            tx.use_ids(&key)?;
            Ok(tx.allot(ids)?)
        };
        let stdin = std::slice::from_ref(&self.offset);
        match (self.offset == "-", self.value) {
            (true, None) if self.ids => {
                in_batches(database, Input::new(stdin)?, |tx, IdRows(ids, values)| {
                    let rows: Vec<_> = allot(tx, &ids.0)?.into_iter().zip(values).collect();
                    write(tx, &rows)
                })
            }
            (true, None) => in_batches(database, Input::new(stdin)?, |tx, OffsetRows(rows)| {
                write(tx, &rows)
            }),
            (false, Some(value)) => {
                let offset = (!self.ids)
                    .then(|| input::offset(&self.offset))
                    .transpose()?;
                output::line(database.transaction(|tx| {
                    let offset = match offset {
                        Some(offset) => offset,
                        None => allot(tx, &[self.offset.into()])?[0],
                    };
                    Ok(match adds {
                        true => tx.add_value(&key, offset, value)?,
                        false => tx.set_values(&key, &[(offset, value)])? as i64,
                    })
                })?)
            }
            _ => bail!("give an offset and a value, or `-` alone to read them from standard input"),
        }
    }
}

/// Makes one write of all batches, and prints the sum of what `write` returns.
fn in_batches<B: Batch>(
    database: &Database,
    mut input: Input<B>,
    write: impl Fn(&mut Transaction, B) -> Result<u64>,
) -> Result<()> {
    output::line(database.transaction(|tx| {
        let mut changed = 0;
        while let Some(batch) = input.next_batch()? {
            changed += write(tx, batch)?;
        }
        Ok(changed)
    })?)
}

fn clear(tx: &mut Transaction, key: &str, bits: Bits) -> Result<u64> {
    let mut cleared = tx.clear_values(key, &bits.offsets)?;
    for range in bits.ranges {
        let mut held = tx.iter_range(Values::from(key).within(..), range)?;
        while let Some(offsets) = held.next_batch()? {
            cleared += tx.clear_values(key, offsets)?;
        }
    }
    Ok(cleared)
}

fn known_offsets(view: &View, key: &str, ids: &[impl AsRef<[u8]>]) -> Result<Vec<u64>> {
    Ok(view.offsets_in(key, ids)?.into_iter().flatten().collect())
}

/// Splits a line before its last cell. A comma is the last choice of separator, so that a decimal
/// comma is an error and not part of an id.
fn split_row(line: &[u8]) -> Result<(&[u8], i64)> {
    let last = |separator: &u8| line.iter().rposition(|byte| byte == separator);
    let Some(at) = b"\t; ,".iter().find_map(last) else {
        bail!(
            "expected an offset and a value, not `{:.60}`",
            String::from_utf8_lossy(line)
        );
    };
    let owner = line[..at].trim_ascii();
    let text = String::from_utf8_lossy(unquoted(&line[at + 1..]));
    let Ok(value) = text.parse() else {
        bail!(
            "`{text:.60}` is not a value: expected a whole number from {} to {}",
            i64::MIN,
            i64::MAX
        );
    };
    Ok((unquoted(owner.strip_suffix(b",").unwrap_or(owner)), value))
}

/// Some programs quote every cell of a CSV file.
fn unquoted(cell: &[u8]) -> &[u8] {
    match cell.trim_ascii() {
        [b'"', inner @ .., b'"'] => inner,
        plain => plain,
    }
}

#[derive(Default)]
struct OffsetRows(Vec<(u64, i64)>);

impl Batch for OffsetRows {
    fn is_separator(byte: u8) -> bool {
        Ids::is_separator(byte)
    }

    fn push(&mut self, line: &[u8]) -> Result<usize> {
        let (offset, value) = split_row(line)?;
        self.0
            .push((input::offset(&String::from_utf8_lossy(offset))?, value));
        Ok(size_of::<(u64, i64)>())
    }
}

#[derive(Default)]
struct IdRows(Ids, Vec<i64>);

impl Batch for IdRows {
    fn is_separator(byte: u8) -> bool {
        Ids::is_separator(byte)
    }

    fn push(&mut self, line: &[u8]) -> Result<usize> {
        let (id, value) = split_row(line)?;
        self.1.push(value);
        Ok(self.0.push(id)? + size_of::<i64>())
    }
}
