//! The flags that group days into periods.

use bitshelf_analytics::Period;
use bitshelf_analytics::jiff::civil::Weekday;

use super::table::TableArgs;
use super::who::Who;

/// The flags of every report that has a row for each period.
#[derive(clap::Args)]
pub struct PeriodicArgs {
    #[command(flatten)]
    pub weeks: Weeks,
    #[command(flatten)]
    pub table: TableArgs,
    #[command(flatten)]
    pub who: Who,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum By {
    Day,
    Week,
    Month,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum WeekdayName {
    #[value(alias = "mon")]
    Monday = 1,
    #[value(alias = "tue")]
    Tuesday,
    #[value(alias = "wed")]
    Wednesday,
    #[value(alias = "thu")]
    Thursday,
    #[value(alias = "fri")]
    Friday,
    #[value(alias = "sat")]
    Saturday,
    #[value(alias = "sun")]
    Sunday,
}

#[derive(Clone, Copy, clap::Args)]
pub struct Weeks {
    /// The day on which weeks start
    #[arg(
        long,
        value_name = "DAY",
        ignore_case = true,
        default_value = "monday",
        hide_possible_values = true
    )]
    week_start: WeekdayName,
}

impl Weeks {
    pub fn period(self, by: By) -> Period {
        match by {
            By::Day => Period::Day,
            By::Week => Period::Week(Weekday::Sunday.wrapping_add(self.week_start as i8)),
            By::Month => Period::Month,
        }
    }
}
