//! `compare`.

use anyhow::Result;
use bitshelf::Expr;
use bitshelf_analytics::{Comparison, Confidence, Conversion, grouped};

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
    #[arg(long, value_name = "EXPR", value_parser = Expr::parse)]
    control: Expr,
    /// The group that was treated differently
    #[arg(long, value_name = "EXPR", value_parser = Expr::parse)]
    variant: Expr,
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

const COLUMNS: [&str; 9] = [
    "control_users",
    "control_converted",
    "variant_users",
    "variant_converted",
    "difference",
    "low",
    "high",
    "confidence",
    "method",
];

impl Compare {
    pub fn run(self, database: &Database) -> Result<()> {
        let confidence = match self.confidence {
            Level::Ninety => Confidence::Ninety,
            Level::NinetyFive => Confidence::NinetyFive,
            Level::NinetyNine => Confidence::NinetyNine,
        };
        let compare = |reports: bitshelf_analytics::Reports| {
            let reports = reports.entry(self.attempts.entry());
            let result = reports.compare(
                &self.steps,
                self.attempts.window,
                &self.control,
                &self.variant,
            )?;
            // A segment that one of the groups has no part in is left out.
            anyhow::ensure!(
                result.is_some() || self.table.is_split(),
                "in one of the groups, nobody could have converted"
            );
            Ok(result)
        };
        if self.table.format() == Format::Table {
            return self
                .table
                .each_segment(database, &self.steps[..1], |segment, reports| {
                    let Some(result) = compare(reports)? else {
                        return Ok(());
                    };
                    if let Some(segment) = segment {
                        output::line(output::inert(segment.as_bytes()))?;
                    }
                    print_for_people(result, confidence)
                });
        }
        self.table
            .print(database, &self.steps[..1], &COLUMNS, |reports, rows| {
                let Some(result) = compare(reports)? else {
                    return Ok(());
                };
                let (
                    Comparison {
                        control, variant, ..
                    },
                    (low, high),
                ) = (result, result.interval(confidence));
                let mut row = cells![
                    control.users,
                    control.converted,
                    variant.users,
                    variant.converted
                ];
                row.extend(
                    [result.difference(), low, high]
                        .map(|share| Cell::Decimal(format!("{share:.6}"))),
                );
                row.extend(cells![confidence as u32, "newcombe"]);
                rows.add(row)
            })
    }
}

fn print_for_people(result: Comparison, confidence: Confidence) -> Result<()> {
    let group = |group: Conversion| {
        let (converted, users) = (grouped(group.converted), grouped(group.users));
        Cell::from(format!(
            "{:.2}% ({converted} of {users})",
            100.0 * group.rate()
        ))
    };
    let points = |share: f64| format!("{:+.2}", 100.0 * share);
    let (low, high) = result.interval(confidence);
    let interval = format!(
        "{} to {} points ({}%, Newcombe)",
        points(low),
        points(high),
        confidence as u32
    );
    let fields = vec![
        ("control", group(result.control)),
        ("variant", group(result.variant)),
        (
            "difference",
            format!("{} points", points(result.difference())).into(),
        ),
        ("interval", interval.into()),
    ];
    Table::record(Format::Table, fields)
}
