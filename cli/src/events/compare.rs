//! `compare`.

use anyhow::Result;
use bitshelf::Expr;
use bitshelf_analytics::{self as analytics, Confidence, Period, Report, grouped};

use super::funnel::Attempts;
use super::scope;
use super::table::TableArgs;
use crate::database::Database;
use crate::output::{self, Cell, Format, Table};

/// Compare the conversion of two groups, with a confidence interval
///
/// With one event, the share of each group that did it in the range. With several, the share of
/// those who entered that funnel and have had their whole window. The interval of the difference is
/// Newcombe's hybrid score interval.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  bitshelf compare purchase --control arm:a --variant arm:b --from 2025-03-01
  bitshelf compare signup upgrade --control platform:web --variant platform:ios")]
pub struct Compare {
    #[arg(value_name = "EVENT", required = true, help = scope::EVENTS)]
    steps: Vec<String>,
    /// The group to compare with: a key or an expression
    #[arg(long, value_name = "EXPR", value_parser = expression)]
    control: String,
    /// The group that was treated differently
    #[arg(long, value_name = "EXPR", value_parser = expression)]
    variant: String,
    /// The level of the interval, in percent
    #[arg(long, value_name = "LEVEL", default_value = "95")]
    confidence: Level,
    #[command(flatten)]
    attempts: Attempts,
    #[command(flatten)]
    table: TableArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Level {
    #[value(name = "90")]
    Ninety,
    #[value(name = "95")]
    NinetyFive,
    #[value(name = "99")]
    NinetyNine,
}

fn expression(text: &str) -> bitshelf::Result<String> {
    Expr::parse(text).map(|_| text.to_owned())
}

impl Compare {
    pub fn run(self, database: &Database) -> Result<()> {
        let confidence = match self.confidence {
            Level::Ninety => Confidence::Ninety,
            Level::NinetyFive => Confidence::NinetyFive,
            Level::NinetyNine => Confidence::NinetyNine,
        };
        let report = Report::Compare {
            funnel: self.attempts.funnel(self.steps),
            control: self.control,
            variant: self.variant,
            confidence,
        };
        let request = self.table.request(report, Period::Day);
        if self.table.format() != Format::Table {
            return self.table.print(database, &request);
        }
        database.read(|view| request.for_each_row(view, |_, row| print_for_people(&row)))?;
        Ok(())
    }
}

fn print_for_people(row: &[analytics::Cell]) -> Result<()> {
    use analytics::Cell::{Integer, Share, Text};

    if let Text(segment) = &row[0] {
        output::line(output::inert(segment))?;
    }
    let [
        ..,
        Integer(control_users),
        Integer(control_converted),
        Integer(variant_users),
        Integer(variant_converted),
        Share(difference),
        Share(low),
        Share(high),
        Integer(confidence),
        _,
    ] = *row
    else {
        unreachable!("these are the columns of a comparison");
    };
    let group = |converted: u64, users: u64| {
        let percent = 100.0 * (converted as f64 / users as f64);
        let (converted, users) = (grouped(converted), grouped(users));
        Cell::from(format!("{percent:.2}% ({converted} of {users})"))
    };
    let [difference, low, high] = [difference, low, high].map(|it| format!("{:+.2}", 100.0 * it));
    let interval = format!("{low} to {high} points ({confidence}%, Newcombe)");
    let fields = vec![
        ("control", group(control_converted, control_users)),
        ("variant", group(variant_converted, variant_users)),
        ("difference", format!("{difference} points").into()),
        ("interval", interval.into()),
    ];
    Table::record(Format::Table, fields)
}
